/* Simulates the FDE lookup of libgcc and libunwind, from the program headers to .eh_frame. */
#include "unwind_checks.h"

#include "base/sort.h"

#include <inttypes.h>

static SectionOffset get_header_offset(uint64_t offset)
{
    return (SectionOffset){".eh_frame_hdr", offset};
}

static SectionOffset get_entry_offset(const FrameHeader *header, size_t index)
{
    return get_header_offset(header->table_offset + index * header->entry_size);
}

/* Another FDE with the same range is accepted, since the linker may have merged two functions. */
static bool resolves_to_fde(const Unwind *unwind, const SearchEntry *entry, const Fde *fde)
{
    if (!entry || entry->start != fde->code.start)
        return false;
    if (entry->fde == fde->cie->section->address + fde->offset)
        return true;
    const Fde *found = unwind_find_fde_by_entry_address(unwind, entry->fde);
    return found && range_equals(found->code, fde->code);
}

typedef struct {
    uint64_t fde;
    size_t index;
} EntryByFde;

typedef struct {
    Lint *lint;
    const Unwind *unwind;
    VEC(EntryByFde) entries_by_fde; /* the search table, sorted by FDE address; built lazily */
} TableSearch;

static const SearchEntry *find_entry_for_fde(TableSearch *search, const Fde *fde)
{
    const FrameHeader *header = &search->unwind->header;
    if (search->entries_by_fde.count == 0) {
        for (size_t i = 0; i < header->table.count; i++)
            vec_push(&search->entries_by_fde, {header->table.items[i].fde, i});
        vec_sort_by(&search->entries_by_fde, fde);
    }
    const uint64_t address = fde->cie->section->address + fde->offset;
    const size_t after = vec_upper_bound(&search->entries_by_fde, fde, address);
    const EntryByFde *listed_entry = after ? &search->entries_by_fde.items[after - 1] : nullptr;
    return listed_entry && listed_entry->fde == address ? &header->table.items[listed_entry->index]
                                                        : nullptr;
}

static void emit_lookup_failure(TableSearch *search, const Fde *fde, const SearchEntry *found_entry)
{
    const FrameHeader *header = &search->unwind->header;
    const SearchEntry *listed_entry = find_entry_for_fde(search, fde);
    const Fde *found =
        found_entry ? unwind_find_fde_by_entry_address(search->unwind, found_entry->fde) : nullptr;
    const bool is_displaced =
        found_entry && found_entry != listed_entry && range_contains(fde->code, found_entry->start);

    const SearchEntry *faulty_entry = is_displaced ? found_entry : listed_entry;
    const char *error_message;
    if (is_displaced && !found) {
        error_message = "its .eh_frame_hdr entry points to no FDE";
    } else if (is_displaced && range_is_empty(found->code)) {
        error_message = ".eh_frame_hdr resolves the address to an empty FDE";
    } else if (is_displaced) {
        error_message = ".eh_frame_hdr resolves the address to another FDE";
    } else if (!listed_entry) {
        error_message = ".eh_frame_hdr has no entry for it";
    } else if (listed_entry->start != fde->code.start) {
        error_message = ".eh_frame_hdr and the FDE have different initial locations";
    } else {
        error_message = "the .eh_frame_hdr search table is not sorted";
        faulty_entry = &header->table.items[header->first_unsorted];
    }
    FindingSpec spec = {
        .rule = RULE_FDE_UNREACHABLE,
        .code = fde->code,
        .section_offset =
            faulty_entry ? get_entry_offset(header, (size_t)(faulty_entry - header->table.items))
                         : get_header_offset(NO_OFFSET),
        .related_locations = {{"its FDE", fde->code, fde_get_position(fde)}}};
    if (found && found->offset != fde->offset)
        spec.related_locations[1] =
            (RelatedLocation){range_is_empty(found->code) ? "empty FDE" : "found instead",
                              found->code, fde_get_position(found)};
    else if (listed_entry && listed_entry->start != fde->code.start)
        spec.related_locations[1] = (RelatedLocation){
            "listed as", range_from_size(listed_entry->start, range_get_size(fde->code)),
            spec.section_offset};
    lint_emit(search->lint, &spec, "the run-time lookup does not find this function's FDE: %s",
              error_message);
}

/* In a sorted table, a lookup that fails inside a function also fails at its first or last byte. */
static void check_table_lookup(TableSearch *search, const Fde *fde)
{
    const FrameHeader *header = &search->unwind->header;
    const uint64_t boundaries[] = {fde->code.start, fde->code.end - 1};
    for (size_t i = 0; i < COUNT_OF(boundaries); i++) {
        const SearchEntry *found_entry = frame_header_search_libunwind(header, boundaries[i]);
        if (resolves_to_fde(search->unwind, found_entry, fde) && header->first_unsorted &&
            header->libgcc_uses_table)
            found_entry = frame_header_search_libgcc(header, boundaries[i]);
        if (!resolves_to_fde(search->unwind, found_entry, fde)) {
            emit_lookup_failure(search, fde, found_entry);
            return;
        }
    }
}

static void check_table(Lint *lint, const Model *model)
{
    const Unwind *unwind = model->unwind;
    TableSearch search = {.lint = lint, .unwind = unwind};
    vec_each (fde, unwind_get_fdes(unwind, FRAME_EH)) {
        const bool is_reported =
            (unwind_fde_has_overlap(unwind, fde) &&
             lint_can_defer_to_rule(lint, RULE_FDE_UNREACHABLE, RULE_FDE_OVERLAP)) ||
            (!range_is_empty(ranges_find_first_overlap(&unwind->malformed_code, fde->code)) &&
             lint_can_defer_to_rule(lint, RULE_FDE_UNREACHABLE, RULE_FRAME_MALFORMED));
        if (!is_reported)
            check_table_lookup(&search, fde);
    }
    vec_free(&search.entries_by_fde);
}

/* A linear scan reads from offset `start` to the first zero terminator. */
static void check_linear_scan(Lint *lint, const Unwind *unwind, uint64_t start)
{
    const FrameTable *table = unwind->runtime_table;
    const size_t next = vec_lower_bound(&table->terminators, offset, start);
    const uint64_t stop =
        next < table->terminators.count ? table->terminators.items[next].offset : NO_OFFSET;
    vec_each (fde, unwind_get_fdes(unwind, FRAME_EH)) {
        const bool is_before = fde->cie->section != &table->section || fde->offset < start;
        if (!is_before && fde->offset < stop)
            continue;
        const FindingSpec spec = {
            .rule = RULE_FDE_UNREACHABLE,
            .code = fde->code,
            .section_offset = {".eh_frame", is_before ? start : stop},
            .related_locations = {{"its FDE", fde->code, fde_get_position(fde)}}};
        lint_emit(lint, &spec,
                  "the run-time lookup does not find this function's FDE: the linear scan of "
                  ".eh_frame %s at offset %#" PRIx64 ", %s the FDE at %#" PRIx64,
                  is_before ? "starts" : "stops at a zero terminator", spec.section_offset.offset,
                  is_before ? "after" : "before", fde_get_position(fde).offset);
    }
}

static void check_terminator(Lint *lint, const FrameTable *table, const char *reader)
{
    const uint64_t size = table->section.bytes.size;
    if (table->terminators.count || frame_table_find_invalid_entry(table, size - 1))
        return;
    lint_emit(
        lint,
        &(FindingSpec){.rule = RULE_FRAME_UNTERMINATED, .section_offset = {".eh_frame", size}},
        ".eh_frame has no zero terminator, so %s reads past the end of the section", reader);
}

static bool registers_frames(const Model *model)
{
    return unwind_is_linked_with(model->unwind, "__register_frame_info") ||
           unwind_is_linked_with(model->unwind, "__register_frame_info_bases") ||
           unwind_is_linked_with(model->unwind, "__register_frame");
}

/* Only a static executable works without .eh_frame_hdr, and only if it has a PT_LOAD. */
static bool needs_header(const Image *image)
{
    return image_find_segment(image, PT_DYNAMIC) ||
           (image->segments.count && !image_find_segment(image, PT_LOAD));
}

static void excuse_lookups(Lint *lint, const Unwind *unwind, ExcuseId excuse)
{
    const Fdes *fdes = unwind_get_fdes(unwind, FRAME_EH);
    if (fdes->count)
        lint_excuse_many(lint, RULE_FDE_UNREACHABLE, fdes->items->code, fdes->count, excuse);
}

static void check_without_header(Lint *lint, const Model *model)
{
    const Unwind *unwind = model->unwind;
    if (needs_header(model->binary->image)) {
        lint_emit(
            lint,
            &(FindingSpec){.rule = RULE_FRAME_NO_HEADER,
                           .section_offset = {".eh_frame", NO_OFFSET}},
            "there is no PT_GNU_EH_FRAME, so unwinders find none of the %zu FDEs in .eh_frame",
            unwind_get_fdes(unwind, FRAME_EH)->count);
    } else if (registers_frames(model) ||
               (model->layout.symbol_source != SYMBOLS_FULL && unwind->personalities.count)) {
        /*
         * The start-up code of a static executable registers .eh_frame with the unwinder. In a
         * stripped one, a personality routine is evidence of an unwinder.
         */
        check_linear_scan(lint, unwind, 0);
        check_terminator(lint, unwind->runtime_table, "the unwinder that it is registered with");
    } else {
        excuse_lookups(lint, unwind, EXCUSE_STATIC_WITHOUT_UNWINDER);
    }
}

/* Returns false if .eh_frame_hdr is unusable. */
static bool check_header(Lint *lint, const Unwind *unwind, bool has_fdes)
{
    const FrameHeader *header = &unwind->header;
    FindingSpec spec = {.rule = RULE_FRAME_MALFORMED,
                        .section_offset = get_header_offset(header->error_offset)};
    if (header->error) {
        lint_emit(lint, &spec, "cannot parse the .eh_frame_hdr that PT_GNU_EH_FRAME points to: %s",
                  unwind->header_section.bytes.size ? header->error
                                                    : "its address is outside the loaded segments");
        return false;
    }
    const FrameSection *eh_frame = &unwind->runtime_table->section;
    if (header->table.count > 0 && unwind->runtime_table->fdes.count == 0 &&
        unwind->runtime_table->invalid_entries.count == 0 && !unwind->unavailable_reason &&
        unwind->runtime_table->cies.count == 0) {
        spec.section_offset.offset = header->table_offset;
        lint_emit(lint, &spec,
                  ".eh_frame_hdr lists %zu FDEs, but there is none at eh_frame_ptr 0x%" PRIx64,
                  header->table.count, header->eh_frame_address);
        return false;
    }
    if (header->eh_frame_address - eh_frame->address < eh_frame->bytes.size ||
        (!has_fdes && header->table.count == 0))
        return true;
    spec.section_offset.offset = sizeof(uint32_t);
    lint_emit(lint, &spec,
              ".eh_frame_hdr: eh_frame_ptr 0x%" PRIx64 " does not point into .eh_frame",
              header->eh_frame_address);
    return header->has_table && header->libgcc_uses_table;
}

void check_fde_lookup(Lint *lint, const Model *model)
{
    const Unwind *unwind = model->unwind;
    const FrameHeader *header = &unwind->header;
    if (unwind->exidx.count)
        excuse_lookups(lint, unwind, EXCUSE_EXIDX_REPLACES_EH_FRAME);
    const bool has_fdes = unwind_get_fdes(unwind, FRAME_EH)->count && !unwind->exidx.count;
    if (!unwind->header_section.name) {
        if (has_fdes)
            check_without_header(lint, model);
        return;
    }
    if (!check_header(lint, unwind, has_fdes) || !has_fdes)
        return;

    if (header->has_table)
        check_table(lint, model);
    if (header->libgcc_uses_table) {
        if (!unwind->runtime_table->terminators.count && registers_frames(model))
            check_terminator(lint, unwind->runtime_table,
                             "the unwinder that it is registered with");
        return;
    }
    lint_emit(lint,
              &(FindingSpec){.rule = RULE_FRAME_NO_TABLE, .section_offset = get_header_offset(2)},
              "%s, so libgcc scans all of .eh_frame for each frame",
              header->has_table
                  ? "the .eh_frame_hdr search table does not consist of aligned 32-bit offsets"
                  : ".eh_frame_hdr has no search table");
    check_linear_scan(lint, unwind,
                      header->eh_frame_address - unwind->runtime_table->section.address);
    check_terminator(lint, unwind->runtime_table, "libgcc's linear scan");
}
