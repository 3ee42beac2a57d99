#include "dwarf/ranges.h"

#include <dwarf.h>
#include <inttypes.h>

static Range make_range(uint64_t start, uint64_t length)
{
    return (Range){start, start + length};
}

static void read_pairs(const DwarfUnit *unit, Cursor *cursor, Ranges *ranges)
{
    const uint8_t size = unit->header.format.address_size;
    const uint64_t mask = get_address_mask(size);
    uint64_t base = unit->base_address;
    for (;;) {
        const uint64_t start = cursor_read_uint(cursor, size);
        const uint64_t end = cursor_read_uint(cursor, size);
        if (cursor->error || (start == 0 && end == 0))
            return;
        if (start == mask)
            base = end;
        else
            vec_push(ranges, range_from_base(base, start, end, mask));
    }
}

static uint64_t read_indexed_address(const DwarfUnit *unit, Cursor *cursor)
{
    uint64_t address = 0;
    if (!dwarf_unit_get_indexed_address(unit, cursor_read_uleb(cursor), &address))
        cursor_fail(cursor, dwarf_bad_address_index);
    return address;
}

static void read_entries(const DwarfUnit *unit, Cursor *cursor, Ranges *ranges)
{
    const uint8_t size = unit->header.format.address_size;
    uint64_t base = unit->base_address;
    for (;;) {
        uint64_t start;
        switch (cursor_read_u8(cursor)) {
        case DW_RLE_end_of_list:
            return;
        case DW_RLE_base_addressx:
            base = read_indexed_address(unit, cursor);
            break;
        case DW_RLE_base_address:
            base = cursor_read_uint(cursor, size);
            break;
        case DW_RLE_offset_pair:
            start = cursor_read_uleb_branchless(cursor);
            vec_push(ranges, range_from_base(base, start, cursor_read_uleb_branchless(cursor),
                                             get_address_mask(size)));
            break;
        case DW_RLE_startx_endx:
            start = read_indexed_address(unit, cursor);
            vec_push(ranges, {start, read_indexed_address(unit, cursor)});
            break;
        case DW_RLE_startx_length:
            start = read_indexed_address(unit, cursor);
            vec_push(ranges, make_range(start, cursor_read_uleb(cursor)));
            break;
        case DW_RLE_start_end:
            start = cursor_read_uint(cursor, size);
            vec_push(ranges, {start, cursor_read_uint(cursor, size)});
            break;
        case DW_RLE_start_length:
            start = cursor_read_uint(cursor, size);
            vec_push(ranges, make_range(start, cursor_read_uleb(cursor)));
            break;
        default:
            cursor_fail(cursor, "unknown DW_RLE entry kind");
        }
    }
}

static bool read_list(const DwarfUnit *unit, uint64_t die, FormValue value, Ranges *ranges,
                      ParseErrors *errors)
{
    if (budget_is_exhausted(unit->file->budget))
        return false;
    ListStart list = dwarf_unit_find_range_list(unit, value);
    if (list.cursor.error) {
        if (parse_errors_try_reserve(errors, PARSE_ERROR_OFFSET))
            parse_errors_add(errors, PARSE_ERROR_OFFSET, dwarf_unit_get_position(unit, die),
                             "DW_AT_ranges is 0x%" PRIx64 ", which is out of bounds for %s",
                             value.number, list.position.section);
        return false;
    }
    const size_t first = ranges->count;
    if (unit->header.format.version >= 5)
        read_entries(unit, &list.cursor, ranges);
    else
        read_pairs(unit, &list.cursor, ranges);
    budget_charge(unit->file->budget, (cursor_get_offset(&list.cursor) - list.position.offset) / 4);
    if (!list.cursor.error)
        return true;

    ranges->count = first;
    const ParseErrorKind kind =
        list.cursor.error == dwarf_bad_address_index ? PARSE_ERROR_OFFSET : PARSE_ERROR_RANGE;
    if (parse_errors_try_reserve(errors, kind))
        parse_errors_add(errors, kind, dwarf_unit_get_position(unit, die),
                         "invalid range list at %s+0x%" PRIx64 ": %s", list.position.section,
                         list.position.offset, list.cursor.error);
    return false;
}

bool ranges_read(const DwarfUnit *unit, uint64_t die, const CodeAttributes *code, Ranges *ranges,
                 ParseErrors *errors)
{
    if (code->ranges.kind != VALUE_NONE)
        return read_list(unit, die, code->ranges, ranges, errors);
    if (code->low_pc.kind == VALUE_NONE || code->high_pc.kind == VALUE_NONE)
        return true;

    /* An index that is out of bounds is reported with its attribute. */
    Range range;
    if (!dwarf_unit_get_address(unit, code->low_pc, &range.start))
        return false;
    if (code->high_pc.kind == VALUE_CONSTANT)
        range = make_range(range.start, code->high_pc.number);
    else if (!dwarf_unit_get_address(unit, code->high_pc, &range.end))
        return false;
    vec_push(ranges, range);
    return true;
}

SectionOffset ranges_read_after_terminator(const DwarfUnit *unit, FormValue value,
                                           const Ranges *code, Ranges *ranges)
{
    if (unit->header.format.version >= 5 || value.kind == VALUE_NONE)
        return (SectionOffset){};
    const uint8_t size = unit->header.format.address_size;
    ListStart list = dwarf_unit_find_range_list(unit, value);
    Ranges entries = {};
    read_pairs(unit, &list.cursor, &entries);
    const SectionOffset terminator = {list.position.section,
                                      cursor_get_offset(&list.cursor) - 2 * (uint64_t)size};
    while (!list.cursor.error && !budget_is_exhausted(unit->file->budget)) {
        entries.count = 0;
        read_pairs(unit, &list.cursor, &entries);
        budget_charge(unit->file->budget, entries.count + 1);
        vec_each (entry, &entries) {
            if (!list.cursor.error && ranges_find(code, entry->start))
                vec_push(ranges, *entry);
            else if (entry->start != 0 && !range_is_empty(*entry))
                cursor_fail(&list.cursor, "the entry belongs to another list");
        }
    }
    vec_free(&entries);
    return terminator;
}
