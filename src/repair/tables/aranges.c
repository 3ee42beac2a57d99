/* The format is that of DWARF 5 section 6.1.2. */
#include "aranges.h"

#include "model/debug.h"

typedef struct {
    Range code;
    uint64_t unit_offset;
} UnitRange;

typedef VEC(UnitRange) UnitRanges;

/* Returns false if a unit is unreadable, or if two units claim the same code. */
static bool collect_unit_ranges(const Model *model, UnitRanges *ranges)
{
    bool is_exact = true;
    Ranges code = {};
    vec_each (unit, &model->debug->units) {
        if (!unit->can_have_code)
            continue;
        is_exact &= unit->main_unit->has_root && !unit->has_invalid_ranges && !unit->range_owner &&
                    unit_get_offset(unit).offset <= UINT32_MAX;
        code.count = 0;
        if (!unit->range_owner)
            vec_append(&code, &unit->code);
        vec_append(&code, &unit->subprogram_code);
        ranges_normalize(&code);
        vec_each (range, &code)
            vec_push(ranges, {*range, unit->main_unit->header.offset});
    }
    vec_free(&code);
    vec_sort_by(ranges, code.start);
    for (size_t i = 1; i < ranges->count; i++)
        is_exact &= ranges->items[i - 1].code.end <= ranges->items[i].code.start;
    return is_exact;
}

/* Whether `tuple` covers a function of a unit other than the one at `unit_offset`. */
static bool covers_other_unit(const UnitRanges *ranges, Range tuple, uint64_t unit_offset)
{
    for (size_t i = vec_upper_bound(ranges, code.end, tuple.start);
         i < ranges->count && ranges->items[i].code.start < tuple.end; i++)
        if (ranges->items[i].unit_offset != unit_offset)
            return true;
    return false;
}

/* Whether the live tuples are sorted and in their own units. Appends them to `listed`. */
static bool has_valid_sets(const Model *model, const UnitRanges *ranges, Ranges *listed)
{
    const Aranges *aranges = &model->debug->aranges;
    uint64_t set_start = 0;
    vec_each (set, &aranges->sets) {
        const Unit *unit = debug_find_unit(model->debug, set->unit_offset);
        if (!unit || !unit->can_have_code || set->early_terminator != NO_OFFSET)
            return false;
        const size_t first = listed->count;
        for (size_t i = 0; i < set->tuple_count; i++) {
            const Range code = aranges->tuples.items[set->first_tuple + i].code;
            if (!unit_span_is_live(unit, &model->layout, code))
                continue;
            if (code.start < (listed->count > first ? vec_last(listed)->start : set_start) ||
                !layout_contains_end(&model->layout, code) ||
                covers_other_unit(ranges, code, set->unit_offset))
                return false;
            if (listed->count == first)
                set_start = code.start;
            vec_push(listed, code);
        }
    }
    return aranges->is_complete;
}

/* Padding may differ between the tables, so only the code of subprograms must be listed. */
static bool is_correct(const Model *model, const UnitRanges *ranges)
{
    Ranges listed = {};
    bool is_valid = has_valid_sets(model, ranges, &listed);
    ranges_normalize(&listed);
    vec_each (unit, &model->debug->units) {
        vec_each (code, &unit->subprogram_code)
            is_valid &= range_is_empty(ranges_find_first_gap(&listed, *code));
        if (unit->can_have_code && unit->subprogram_code.count == 0)
            vec_each (code, &unit->code)
                is_valid &= !range_is_empty(ranges_find_first_overlap(&listed, *code));
    }
    vec_free(&listed);
    return is_valid;
}

static void append_set(ByteBuffer *output, const Image *image, const UnitRange *ranges,
                       size_t count)
{
    constexpr unsigned VERSION = 2;
    constexpr unsigned HEADER_SIZE = 16; /* 12 bytes, padded to the size of a tuple */
    const unsigned size = image->address_size;
    const bool big_endian = image->big_endian;
    buffer_append_uint(output, HEADER_SIZE - 4 + (count + 1) * 2 * size, 4, big_endian);
    buffer_append_uint(output, VERSION, 2, big_endian);
    buffer_append_uint(output, ranges->unit_offset, 4, big_endian);
    buffer_append_u8(output, size);
    buffer_append_uint(output, 0, 1 + 4, big_endian); /* segment_selector_size, padding */
    for (size_t i = 0; i <= count; i++) {
        const Range code = i < count ? ranges[i].code : (Range){};
        buffer_append_uint(output, code.start, size, big_endian);
        buffer_append_uint(output, range_get_size(code), size, big_endian);
    }
}

/* One set for each unit, in the order of their lowest addresses. */
static void append_sets(ByteBuffer *output, const Image *image, UnitRanges *ranges)
{
    VEC(struct {
        uint64_t start;
        size_t first;
        size_t count;
    })
    sets = {};
    vec_sort_by(ranges, unit_offset);
    for (size_t first = 0, end; first < ranges->count; first = end) {
        end = vec_upper_bound(ranges, unit_offset, ranges->items[first].unit_offset);
        vec_push(&sets, {ranges->items[first].code.start, first, end - first});
    }
    vec_sort_by(&sets, start);
    vec_each (set, &sets)
        append_set(output, image, ranges->items + set->first, set->count);
    vec_free(&sets);
}

bool aranges_rebuild(const Model *model, ByteBuffer *output)
{
    const DebugModel *debug = model->debug;
    if (!debug || model->binary->dwarf != model->binary->image || debug->units_error)
        return false;
    UnitRanges ranges = {};
    const bool is_rebuilt =
        collect_unit_ranges(model, &ranges) && ranges.count && !is_correct(model, &ranges);
    if (is_rebuilt)
        append_sets(output, model->binary->image, &ranges);
    vec_free(&ranges);
    return is_rebuilt;
}
