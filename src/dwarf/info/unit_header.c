#include "dwarf/unit_header.h"

#include <dwarf.h>
#include <inttypes.h>

typedef enum {
    HEADER_OK,
    HEADER_BAD_LENGTH,
    HEADER_TRUNCATED,
    HEADER_BAD_VERSION,
    HEADER_DRAFT_VERSION,
    HEADER_BAD_TYPE,
    HEADER_BAD_ADDRESS_SIZE,
    HEADER_BAD_ABBREV_OFFSET,
    HEADER_BAD_TYPE_OFFSET,
} UnitHeaderError;

bool unit_header_is_type(const UnitHeader *header)
{
    return header->type == DW_UT_type || header->type == DW_UT_split_type;
}

/* clang writes it for -gdwarf-6. Its encodings can still change, so it is recognized and not read.
 */
constexpr uint16_t DRAFT_VERSION = 6;

static bool is_known_version(uint16_t version)
{
    return version >= 2 && version <= DRAFT_VERSION;
}

static void read_fields(UnitHeader *header, Cursor *cursor)
{
    UnitFormat *format = &header->format;
    if (format->version >= 5) {
        header->type = cursor_read_u8(cursor);
        format->address_size = cursor_read_u8(cursor);
        header->abbrev_offset = cursor_read_uint(cursor, format->offset_size);
    } else {
        header->type = header->section == DEBUG_TYPES ? DW_UT_type : DW_UT_compile;
        header->abbrev_offset = cursor_read_uint(cursor, format->offset_size);
        format->address_size = cursor_read_u8(cursor);
    }
    if (header->type == DW_UT_skeleton || header->type == DW_UT_split_compile) {
        header->id = cursor_read_u64(cursor);
    } else if (unit_header_is_type(header)) {
        header->id = cursor_read_u64(cursor);
        header->type_offset = cursor_read_uint(cursor, format->offset_size);
    }
    header->root = cursor_get_offset(cursor);
}

/* A 64-bit file may hold 32-bit DWARF addresses, as for kernels and boot code, and the reverse. */
static bool is_valid_address_size(const DwarfFile *file, uint8_t size)
{
    return size == 4 || size == 8 || (size == 2 && file->image->address_size == 4);
}

static UnitHeaderError parse_header(UnitHeader *header, const DwarfFile *file,
                                    DebugSectionId section, Cursor cursor)
{
    const uint64_t offset = cursor_get_offset(&cursor);
    Contribution unit = contribution_read(&cursor);
    *header = (UnitHeader){.section = section, .offset = offset, .root = offset};
    header->end = cursor_get_offset(&cursor);
    if (cursor.error)
        return HEADER_BAD_LENGTH;

    header->format.offset_size = unit.offset_size;
    header->format.version = cursor_read_u16(&unit.bytes);
    if (!unit.bytes.error && !is_known_version(header->format.version))
        return HEADER_BAD_VERSION;
    read_fields(header, &unit.bytes);
    if (unit.bytes.error)
        return HEADER_TRUNCATED;
    if (header->type < DW_UT_compile || header->type > DW_UT_split_type)
        return HEADER_BAD_TYPE;
    if (!is_valid_address_size(file, header->format.address_size))
        return HEADER_BAD_ADDRESS_SIZE;
    if (header->abbrev_offset >= dwarf_get_section_size(file, DEBUG_ABBREV))
        return HEADER_BAD_ABBREV_OFFSET;
    if (unit_header_is_type(header) && header->type_offset >= header->end - offset)
        return HEADER_BAD_TYPE_OFFSET;
    /* This comes last, so that a header with other invalid fields is still called malformed. */
    if (header->format.version == DRAFT_VERSION)
        return HEADER_DRAFT_VERSION;
    header->is_usable = true;
    return HEADER_OK;
}

static UnitHeaderError read_header(UnitHeader *header, const DwarfFile *file,
                                   DebugSectionId section, uint64_t offset)
{
    return parse_header(header, file, section, dwarf_open_cursor(file, section, offset));
}

bool unit_header_read(UnitHeader *header, const DwarfFile *file, Cursor cursor)
{
    return parse_header(header, file, DEBUG_INFO, cursor) == HEADER_OK;
}

static void report_header_error(ParseErrors *errors, const DwarfFile *file,
                                const UnitHeader *header, UnitHeaderError error)
{
    const SectionOffset position = dwarf_get_position(file, header->section, header->offset);
    switch (error) {
    case HEADER_BAD_LENGTH:
        parse_errors_add(
            errors, PARSE_ERROR_UNIT, position,
            "unit_length is reserved or extends past the end of the section (size 0x%" PRIx64 ")",
            dwarf_get_section_size(file, header->section));
        break;
    case HEADER_TRUNCATED:
        parse_errors_add(errors, PARSE_ERROR_UNIT, position,
                         "unit_length is too small for the unit header");
        break;
    case HEADER_BAD_VERSION:
        parse_errors_add(errors, PARSE_ERROR_UNIT, position,
                         "unsupported DWARF version %u (expected 2 to 5)", header->format.version);
        break;
    case HEADER_DRAFT_VERSION:
        parse_errors_add(errors, PARSE_ERROR_LIMIT, position,
                         "unsupported DWARF 6: the unit at %s+0x%" PRIx64
                         " has version 6 (expected 2 to 5); compile with -gdwarf-5",
                         position.section, header->offset);
        break;
    case HEADER_BAD_TYPE:
        parse_errors_add(errors, PARSE_ERROR_UNIT, position, "unknown unit_type 0x%x",
                         header->type);
        break;
    case HEADER_BAD_ADDRESS_SIZE:
        parse_errors_add(errors, PARSE_ERROR_UNIT, position,
                         "unsupported address_size %u in the unit header",
                         header->format.address_size);
        break;
    case HEADER_BAD_ABBREV_OFFSET:
        parse_errors_add(errors, PARSE_ERROR_UNIT, position,
                         "debug_abbrev_offset is 0x%" PRIx64 ", but %s has 0x%" PRIx64 " bytes",
                         header->abbrev_offset, file->sections[DEBUG_ABBREV].name,
                         dwarf_get_section_size(file, DEBUG_ABBREV));
        break;
    case HEADER_BAD_TYPE_OFFSET:
        parse_errors_add(errors, PARSE_ERROR_UNIT, position,
                         "type_offset 0x%" PRIx64 " is outside the unit", header->type_offset);
        break;
    case HEADER_OK:
        break;
    }
}

static bool is_padding(const DwarfFile *file, DebugSectionId section, uint64_t start, uint64_t end)
{
    Cursor cursor = dwarf_open_cursor(file, section, start);
    while (cursor_get_offset(&cursor) < end) {
        if (cursor_read_u8(&cursor) != 0)
            return false;
    }
    return true;
}

/* Whether a header starts at `offset`, by its version field alone. */
static bool has_version(const DwarfFile *file, DebugSectionId section, uint64_t offset)
{
    Cursor cursor = dwarf_open_cursor(file, section, offset);
    if (cursor_read_u32(&cursor) == DWARF3_LENGTH_64_BIT)
        cursor_skip(&cursor, 8);
    return is_known_version(cursor_read_u16(&cursor));
}

/* DIEs can resemble a header by chance, so the bytes after the unit must be plausible too. */
static bool is_unit_start(const DwarfFile *file, DebugSectionId section, uint64_t offset)
{
    UnitHeader header;
    if (read_header(&header, file, section, offset) != HEADER_OK)
        return false;
    Cursor next = dwarf_open_cursor(file, section, header.end);
    return cursor_is_done(&next) || cursor_read_u8(&next) == 0 ||
           has_version(file, section, header.end);
}

static uint64_t find_unit(const DwarfFile *file, DebugSectionId section, uint64_t from)
{
    const uint64_t size = dwarf_get_section_size(file, section);
    while (from < size && !is_unit_start(file, section, from))
        from++;
    return from;
}

/* Attributes an invalid header to its own unit or to the previous unit's length. Returns the offset
 * at which to resume. */
static uint64_t recover_from_error(UnitHeaders *headers, const DwarfFile *file, UnitHeader invalid,
                                   UnitHeaderError error, ParseErrors *errors)
{
    const DebugSectionId section = invalid.section;
    const bool has_header = has_version(file, section, invalid.offset);
    const bool is_length_valid = error != HEADER_BAD_LENGTH && error != HEADER_TRUNCATED &&
                                 (invalid.end == dwarf_get_section_size(file, section) ||
                                  has_version(file, section, invalid.end));
    if (!is_length_valid) {
        invalid.end = find_unit(file, section, invalid.offset + 1);
        if (is_padding(file, section, invalid.offset, invalid.end)) {
            const bool is_one = invalid.end - invalid.offset == 1;
            parse_errors_add(
                errors, PARSE_ERROR_UNIT, dwarf_get_position(file, section, invalid.offset),
                "%" PRIu64 " byte%s of padding instead of a unit header; consumers stop here",
                invalid.end - invalid.offset, is_one ? "" : "s");
            return invalid.end;
        }
    }
    UnitHeader *previous = headers->count ? vec_last(headers) : nullptr;
    if (!is_length_valid && !has_header && previous && previous->is_usable &&
        previous->section == section && previous->end == invalid.offset) {
        parse_errors_add(
            errors, PARSE_ERROR_UNIT, dwarf_get_position(file, section, previous->offset),
            "unit_length ends the unit at 0x%" PRIx64 ", where no unit starts", previous->end);
        previous->is_usable = false;
        previous->end = find_unit(file, section, previous->root);
        return previous->end;
    }
    report_header_error(errors, file, &invalid, error);
    vec_push(headers, invalid);
    return invalid.end;
}

void unit_headers_read(UnitHeaders *headers, const DwarfFile *file, DebugSectionId section,
                       ParseErrors *errors)
{
    for (uint64_t offset = 0; offset < dwarf_get_section_size(file, section);) {
        UnitHeader header;
        const UnitHeaderError error = read_header(&header, file, section, offset);
        if (error == HEADER_OK) {
            vec_push(headers, header);
            offset = header.end;
        } else {
            offset = recover_from_error(headers, file, header, error, errors);
        }
    }
}
