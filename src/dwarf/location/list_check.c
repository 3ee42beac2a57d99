#include "dwarf/location.h"

#include "dwarf/location_list.h"
#include "dwarf/names.h"

#include <inttypes.h>

/* The error's `code` is the range with its ends swapped, so that the model can test if it is live.
 */
[[gnu::cold]] static void report_inverted_range(const LocationValidator *check, Range code)
{
    if (parse_errors_try_reserve(check->errors, PARSE_ERROR_LOCATION_INVERTED))
        parse_errors_add(check->errors, PARSE_ERROR_LOCATION_INVERTED,
                         dwarf_unit_get_position(check->unit, check->die),
                         "a range of %s ends 0x%" PRIx64 " bytes before it starts",
                         dwarf_format_attribute(check->attribute).text, code.start - code.end)
            ->code = (Range){code.end, code.start};
}

/* Returns the cursor where it stopped: at the end, at an invalid entry or after an invalid
 * expression. */
CURSOR_INLINE Cursor check_entries(const LocationValidator *check, LocationList list)
{
    VariableLocations *locations = check->attribute == DW_AT_location ? check->locations : nullptr;
    LocationEntry entry;
    while (location_list_next(&list, &entry)) {
        if (__builtin_expect(entry.code.end < entry.code.start, 0))
            report_inverted_range(check, entry.code);
        uint64_t piece_size;
        if (!expression_measure_simple(entry.expression, &piece_size)) {
            if (!expression_check_fully(check, entry.expression))
                break;
            piece_size = UNMEASURED_PIECES;
        }
        if (locations && entry.expression.size && (entry.is_default || !range_is_empty(entry.code)))
            vec_push(locations, {entry.is_default ? ALL_ADDRESSES : entry.code, entry.expression,
                                 entry.is_default, (uint32_t)piece_size});
    }
    return list.cursor;
}

/* The calls are identical, but inlining specializes the loop for each common format. */
CURSOR_INLINE Cursor check_list(const LocationValidator *check, LocationList list)
{
    if (!list.cursor.big_endian && list.mask == UINT64_MAX && list.format.address_size == 8) {
        if (list.format.version == 5 && !list.has_pairs)
            return check_entries(check, list);
        if (list.format.version == 4 && list.has_pairs)
            return check_entries(check, list);
    }
    return check_entries(check, list);
}

static bool is_missing_list_tolerated(const LocationValidator *check, FormValue value)
{
    return check->unit->quirks.zero_frame_base && check->attribute == DW_AT_frame_base &&
           value.number == 0;
}

void location_list_check(const LocationValidator *check, FormValue value)
{
    const DwarfUnit *unit = check->unit;
    if (budget_is_exhausted(unit->file->budget))
        return;
    const ListStart list = dwarf_unit_find_location_list(unit, value);
    if (list.cursor.error) {
        if (is_missing_list_tolerated(check, value))
            parse_errors_excuse(check->errors, PARSE_ERROR_OFFSET, (Range){},
                                EXCUSE_DUMMY_FRAME_BASE);
        else if (parse_errors_try_reserve(check->errors, PARSE_ERROR_OFFSET))
            parse_errors_add(
                check->errors, PARSE_ERROR_OFFSET, dwarf_unit_get_position(unit, check->die),
                "%s is 0x%" PRIx64 ", which is out of bounds for %s",
                dwarf_format_attribute(check->attribute).text, value.number, list.position.section);
        return;
    }
    const Cursor stop = check_list(check, location_list_open(unit, list.cursor));
    const uint64_t end = stop.error ? stop.error_offset : cursor_get_offset(&stop);
    budget_charge(unit->file->budget, (end - list.position.offset) / 8);
    const ParseErrorKind kind =
        stop.error == dwarf_bad_address_index ? PARSE_ERROR_OFFSET : PARSE_ERROR_LOCATION;
    if (stop.error && parse_errors_try_reserve(check->errors, kind))
        parse_errors_add(check->errors, kind, dwarf_unit_get_position(unit, check->die),
                         "invalid location list at %s+0x%" PRIx64 ": %s", list.position.section,
                         list.position.offset, stop.error);
}
