/* Decides which FDEs describe live code, and sorts them. */
#include "steps.h"

#include "base/sort.h"

constexpr uint64_t MAX_PADDING = 64;

const char unwind_wide_pointer_error[] = "its CIE pointer has 8 bytes, expected 4 in 32-bit DWARF";

static bool matches_function_symbol(const Layout *layout, Range code)
{
    const SymbolAliases aliases = layout_find_aliases(layout, code.start);
    return aliases.count && aliases.items[0].size == range_get_size(code);
}

/* Free Pascal emits these. The start and the size are then read shifted left by 32 bits. */
static bool has_wide_pointer(const Layout *layout, const Fde *fde)
{
    const uint64_t start = fde->code.start, size = range_get_size(fde->code);
    return fde->cie->section->kind == FRAME_DEBUG && start && (uint32_t)(start | size) == 0 &&
           !ranges_find(&layout->code, start) && ranges_find(&layout->code, start >> 32);
}

static void reject_wide_pointer_fdes(const Layout *layout, FrameTable *table)
{
    size_t retained_count = 0;
    vec_each (fde, &table->fdes) {
        if (!has_wide_pointer(layout, fde)) {
            table->fdes.items[retained_count++] = *fde;
            continue;
        }
        vec_push(&table->invalid_entries,
                 {.bytes = {fde->offset, frame_get_entry_end(&table->section, fde->offset)},
                  .code = range_from_size(fde->code.start >> 32, range_get_size(fde->code) >> 32),
                  .error_message = unwind_wide_pointer_error,
                  .error_offset = fde->offset});
    }
    table->fdes.count = retained_count;
    vec_sort_by(&table->invalid_entries, bytes.start);
}

static void reclassify_as_fde(InvalidFrameEntry *malformed)
{
    if (!malformed->is_cie)
        return;
    malformed->is_cie = false;
    malformed->error_message = "its CIE pointer equals the CIE id";
    malformed->error_offset = malformed->bytes.start;
}

/* The .eh_frame_hdr search table independently gives each FDE's start. It identifies the function
 * of a malformed FDE, and sets `misplaced` for an FDE whose start points into other code. */
static void cross_check_search_table(const Unwind *unwind, FrameTable *table, Bitmap *misplaced)
{
    vec_each (entry, &unwind->header.table) {
        const uint64_t offset = entry->fde - table->section.address;
        const InvalidFrameEntry *found = frame_table_find_invalid_entry(table, offset);
        if (found && found->bytes.start == offset) {
            InvalidFrameEntry *malformed =
                &table->invalid_entries.items[found - table->invalid_entries.items];
            reclassify_as_fde(malformed);
            if (malformed->code.start != entry->start || range_is_empty(malformed->code))
                malformed->code = range_from_size(entry->start, 1);
        }
        const Fde *fde = frame_table_find_fde(table, offset);
        if (!fde || fde->code.start == entry->start)
            continue;
        const Range listed = range_from_size(entry->start, range_get_size(fde->code));
        if (!range_overlaps(listed, fde->code) && matches_function_symbol(unwind->layout, listed) &&
            !matches_function_symbol(unwind->layout, fde->code))
            bitmap_add(misplaced, (uint64_t)(fde - table->fdes.items));
    }
}

static void record_malformed_code(Unwind *unwind, FrameTable *table)
{
    vec_each (malformed, &table->invalid_entries) {
        if (!range_is_empty(malformed->code) &&
            matches_function_symbol(unwind->layout, malformed->code))
            reclassify_as_fde(malformed);
        if (malformed->is_cie || !layout_is_live(unwind->layout, malformed->code))
            malformed->code = (Range){};
        vec_push(&unwind->malformed_code, malformed->code);
        unwind->has_unattributed_entries |= range_is_empty(malformed->code);
    }
    if (table == unwind->runtime_table && table->invalid_entries.count)
        vec_each (entry, &unwind->header.table)
            if (frame_table_find_invalid_entry(table, entry->fde - table->section.address))
                vec_push(&unwind->malformed_code, range_from_size(entry->start, 1));
}

/*
 * Linkers drop the FDEs of discarded code from .eh_frame. In .debug_frame they move them to 0,
 * where firmware has live code; gold adds each function's offset in its section.
 */
static bool is_discarded(const Layout *layout, const Fde *fde, const Fde *previous_discarded)
{
    if (fde->cie->section->kind != FRAME_DEBUG)
        return false;
    const bool follows =
        previous_discarded && fde->code.start - previous_discarded->code.end < MAX_PADDING;
    if (fde->code.start != 0 && !follows)
        return false;
    return !layout_is_live(layout, fde->code) ||
           (follows && layout->symbol_source == SYMBOLS_FULL &&
            !matches_function_symbol(layout, fde->code));
}

static void collect_live_fdes(Unwind *unwind, FrameTable *table)
{
    const Layout *layout = unwind->layout;
    reject_wide_pointer_fdes(layout, table);
    Bitmap misplaced = bitmap_new(table->fdes.count);
    if (table == unwind->runtime_table)
        cross_check_search_table(unwind, table, &misplaced);
    record_malformed_code(unwind, table);

    Fdes *live = &unwind->index[table->section.kind].fdes;
    vec_reserve(live, live->count + table->fdes.count);
    const Fde *discarded = nullptr;
    vec_each (fde, &table->fdes) {
        discarded = is_discarded(layout, fde, discarded) ? fde : nullptr;
        if (!discarded && !range_is_empty(fde->code) && layout_is_live(layout, fde->code) &&
            !bitmap_has(&misplaced, (uint64_t)(fde - table->fdes.items)))
            vec_push(live, *fde);
    }
    bitmap_free(&misplaced);
}

static void finish_index(FdeIndex *index)
{
    vec_sort_by(&index->fdes, code.start);
    const Fde *fdes = index->fdes.items;
    index->max_end_index = mem_alloc(index->fdes.count, sizeof *index->max_end_index);
    index->overlapping = bitmap_new(index->fdes.count);
    size_t max_end_index = 0;
    for (size_t i = 0; i < index->fdes.count; i++) {
        if (range_overlaps(fdes[max_end_index].code, fdes[i].code) &&
            !range_equals(fdes[max_end_index].code, fdes[i].code)) {
            bitmap_add(&index->overlapping, max_end_index);
            bitmap_add(&index->overlapping, i);
        }
        if (fdes[i].code.end > fdes[max_end_index].code.end)
            max_end_index = i;
        index->max_end_index[i] = max_end_index;
        vec_push(&index->covered, fdes[i].code);
    }
    ranges_normalize(&index->covered);
}

void unwind_index_fdes(Unwind *unwind)
{
    vec_each (table, &unwind->tables)
        collect_live_fdes(unwind, *table);
    ranges_normalize(&unwind->malformed_code);

    for (FrameKind kind = 0; kind < FRAME_KIND_COUNT; kind++) {
        finish_index(&unwind->index[kind]);
        vec_each (fde, &unwind->index[kind].fdes)
            vec_push(&unwind->fde_ranges, fde->code);
    }
    vec_sort_by(&unwind->fde_ranges, start);
}
