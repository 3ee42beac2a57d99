#include "dwarf/aranges.h"

typedef struct {
    uint64_t unit_offset;
    uint8_t address_size;
    Cursor tuples; /* failed if the header is invalid */
    uint64_t end;
} SetHeader;

static void fail_field(Cursor *cursor, MessageBuffer *message, const char *field, unsigned value,
                       const char *expected)
{
    if (message)
        cursor_fail_formatted(cursor, message, "unsupported %s %u (expected %s)", field, value,
                              expected);
    else
        cursor_fail(cursor, field);
}

/* `message` is null while searching for a header, where formatting at each offset would be slow. */
static SetHeader read_header(const DwarfFile *file, uint64_t offset, MessageBuffer *message)
{
    Cursor section = dwarf_open_cursor(file, DEBUG_ARANGES, offset);
    Contribution set = contribution_read(&section);
    Cursor *cursor = &set.bytes;
    const uint16_t version = cursor_read_u16(cursor);
    if (version != 2)
        fail_field(cursor, message, "version", version, "2");
    SetHeader header = {.unit_offset = cursor_read_uint(cursor, set.offset_size)};
    header.address_size = cursor_read_u8(cursor);
    if (header.address_size != 2 && header.address_size != 4 && header.address_size != 8) {
        fail_field(cursor, message, "address_size", header.address_size, "2, 4 or 8");
        header.address_size = 1;
    }
    const uint8_t selector_size = cursor_read_u8(cursor);
    if (selector_size != 0)
        fail_field(cursor, message, "segment_selector_size", selector_size, "0");

    const uint64_t tuple_size = 2U * header.address_size;
    cursor_skip(cursor, -(cursor_get_offset(cursor) - offset) % tuple_size);
    if (cursor_get_remaining(cursor) % tuple_size != 0)
        cursor_fail(cursor, "unit_length ends inside an (address, length) tuple");
    header.tuples = *cursor;
    header.end = cursor_get_offset(&section);
    return header;
}

/* Returns whether the last tuple is the terminator. */
static bool read_tuples(Aranges *aranges, SetHeader *header, ArangeSet *set)
{
    uint64_t terminator = NO_OFFSET;
    while (!cursor_is_done(&header->tuples)) {
        const uint64_t offset = cursor_get_offset(&header->tuples);
        const uint64_t start = cursor_read_uint(&header->tuples, header->address_size);
        const uint64_t size = cursor_read_uint(&header->tuples, header->address_size);
        if (terminator != NO_OFFSET && set->early_terminator == NO_OFFSET)
            set->early_terminator = terminator;
        terminator = start == 0 && size == 0 ? offset : NO_OFFSET;
        if (size != 0)
            vec_push(&aranges->tuples, {range_from_size(start, size), offset});
    }
    set->tuple_count = aranges->tuples.count - set->first_tuple;
    return terminator != NO_OFFSET;
}

static uint64_t find_set(const DwarfFile *file, uint64_t from)
{
    while (from < dwarf_get_section_size(file, DEBUG_ARANGES) &&
           read_header(file, from, nullptr).tuples.error)
        from++;
    return from;
}

void aranges_read(Aranges *aranges, const DwarfFile *file, ParseErrors *errors)
{
    *aranges = (Aranges){.is_complete = true};
    uint64_t offset = 0;
    while (offset < dwarf_get_section_size(file, DEBUG_ARANGES) &&
           !budget_is_exhausted(file->budget)) {
        MessageBuffer message;
        SetHeader header = read_header(file, offset, &message);
        ArangeSet set = {offset, header.unit_offset, aranges->tuples.count, 0, NO_OFFSET};
        const char *error_message = header.tuples.error;
        if (!error_message && !read_tuples(aranges, &header, &set))
            error_message = "missing (0, 0) terminator";
        if (error_message) {
            ParseError *error = parse_errors_add(errors, PARSE_ERROR_ARANGES,
                                                 dwarf_get_position(file, DEBUG_ARANGES, offset),
                                                 "invalid .debug_aranges set: %s", error_message);
            if (set.tuple_count > 0)
                error->code = aranges->tuples.items[set.first_tuple].code;
            budget_charge(file->budget, set.tuple_count);
            aranges->tuples.count = set.first_tuple;
            aranges->is_complete = false;
            offset = find_set(file, offset + 1);
        } else {
            vec_push(&aranges->sets, set);
            offset = header.end;
        }
    }
}

void aranges_deinit(Aranges *aranges)
{
    vec_free(&aranges->sets);
    vec_free(&aranges->tuples);
}
