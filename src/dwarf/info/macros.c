#include "dwarf/macros.h"

#include <dwarf.h>
#include <inttypes.h>

enum {
    FLAG_64_BIT = 1 << 0,
    FLAG_LINE_OFFSET = 1 << 1,
    FLAG_OPCODE_TABLE = 1 << 2,
};

typedef struct {
    const DwarfUnit *unit; /* the first that references it */
    const DwarfFile *file; /* the unit's, or its dwz file */
    DebugSectionId section;
    uint64_t offset;
    bool is_imported;
} MacroList;

typedef struct {
    const DebugInfo *info;
    VEC(MacroList) lists;                                   /* all that were found so far */
    Bitmap macro_starts, macinfo_starts, supplement_starts; /* their offsets, by section */
    ParseErrors *errors;
} MacroCheck;

typedef struct {
    MacroList list;
    Cursor cursor;
    UnitFormat format;
    uint64_t open_files;
    Bytes forms[UINT8_MAX + 1]; /* of each opcode's operands, from opcode_operands_table */
    MessageBuffer message;      /* for the error of `cursor` */
} MacroReader;

static bool is_in_supplement(const MacroCheck *check, MacroList list)
{
    return check->info->supplement && list.file == &check->info->supplement->file;
}

/* In a package, a unit sees only its own part of the section. */
static uint64_t get_absolute_offset(const MacroCheck *check, MacroList list)
{
    if (is_in_supplement(check, list))
        return list.offset;
    return (uint64_t)(list.file->sections[list.section].bytes.data -
                      check->info->file.sections[list.section].bytes.data) +
           list.offset;
}

/* False if the list lies outside its section. */
static bool enqueue_list(MacroCheck *check, MacroList list)
{
    const DebugSection *section = &list.file->sections[list.section];
    if (section->state != SECTION_READY && section->state != SECTION_ABSENT)
        return true;
    if (list.offset >= section->bytes.size)
        return false;
    Bitmap *starts = list.section == DEBUG_MACRO ? &check->macro_starts : &check->macinfo_starts;
    if (is_in_supplement(check, list)) {
        starts = &check->supplement_starts;
        if (!starts->words)
            *starts = bitmap_new(section->bytes.size);
    }
    if (!bitmap_has(starts, get_absolute_offset(check, list)))
        vec_push(&check->lists, list);
    bitmap_add(starts, get_absolute_offset(check, list));
    return true;
}

/* The table that the list's file numbers refer to, or nullptr if that is not known. */
static const LineHeader *get_line_header(MacroList list)
{
    const LineHeader *lines = list.unit->lines;
    return !list.is_imported && !list.file->is_split && lines && lines->is_usable ? lines : nullptr;
}

static void read_header(MacroReader *reader)
{
    Cursor *cursor = &reader->cursor;
    const DwarfFile *file = reader->list.file;
    const uint16_t version = cursor_read_u16(cursor);
    if (version != 4 && version != 5)
        cursor_fail_formatted(cursor, &reader->message, "unsupported version %u (expected 4 or 5)",
                              version);
    const uint8_t flags = cursor_read_u8(cursor);
    reader->format = (UnitFormat){version, reader->list.unit->header.format.address_size,
                                  flags & FLAG_64_BIT ? 8 : 4};
    const uint64_t lines =
        flags & FLAG_LINE_OFFSET ? cursor_read_uint(cursor, reader->format.offset_size) : 0;
    if (lines > 0 && file->sections[DEBUG_LINE].state == SECTION_READY &&
        lines >= dwarf_get_section_size(file, DEBUG_LINE))
        cursor_fail_formatted(cursor, &reader->message,
                              "debug_line_offset 0x%" PRIx64
                              " is past the end of .debug_line (size 0x%" PRIx64 ")",
                              lines, dwarf_get_section_size(file, DEBUG_LINE));
    else if (flags & FLAG_LINE_OFFSET && get_line_header(reader->list) &&
             lines != get_line_header(reader->list)->offset)
        cursor_fail_formatted(cursor, &reader->message,
                              "debug_line_offset is 0x%" PRIx64
                              ", but the unit's DW_AT_stmt_list is 0x%" PRIx64,
                              lines, get_line_header(reader->list)->offset);
    for (uint8_t count = flags & FLAG_OPCODE_TABLE ? cursor_read_u8(cursor) : 0; count > 0;
         count--) {
        const uint8_t opcode = cursor_read_u8(cursor);
        reader->forms[opcode] = cursor_read_bytes(cursor, cursor_read_uleb(cursor));
    }
}

static void read_string_index(MacroReader *reader)
{
    const uint64_t index = cursor_read_uleb(&reader->cursor);
    if (index >= reader->list.unit->strings.count)
        cursor_fail_formatted(&reader->cursor, &reader->message,
                              "string index %" PRIu64
                              " is past the end of the unit's .debug_str_offsets table",
                              index);
}

/* `file` is null if the opcode needs a dwz file and there is none. */
static void read_string_offset(MacroReader *reader, const DwarfFile *file, bool is_missing)
{
    const uint64_t offset = cursor_read_uint(&reader->cursor, reader->format.offset_size);
    if (!is_missing && (!file || !dwarf_get_string(file, DEBUG_STR, offset)))
        cursor_fail_formatted(&reader->cursor, &reader->message,
                              "string offset 0x%" PRIx64 " is past the end of .debug_str", offset);
}

/* Linkers may write an all-ones tombstone for a list that they discarded. */
static void read_import(MacroCheck *check, MacroReader *reader, const DwarfFile *file,
                        bool is_missing)
{
    const uint64_t offset = cursor_read_uint(&reader->cursor, reader->format.offset_size);
    if (!reader->cursor.error && !is_missing &&
        offset != get_address_mask(reader->format.offset_size) &&
        (!file ||
         !enqueue_list(check, (MacroList){reader->list.unit, file, DEBUG_MACRO, offset, true})))
        cursor_fail_formatted(&reader->cursor, &reader->message,
                              "DW_MACRO_import offset 0x%" PRIx64 " is past the end of its section",
                              offset);
}

static void skip_vendor_entry(MacroReader *reader, uint8_t opcode)
{
    Budget *budget = reader->list.file->budget;
    if (!reader->forms[opcode].data)
        cursor_fail_formatted(&reader->cursor, &reader->message, "unknown opcode 0x%02x", opcode);
    Cursor forms = cursor_create(reader->forms[opcode], 0, false);
    budget_charge(budget, cursor_get_remaining(&forms));
    while (!cursor_is_done(&forms) && !budget_is_exhausted(budget))
        form_read(&reader->cursor, form_describe(cursor_read_u8(&forms), reader->format), 0);
}

/* The opcodes from 5 on, which .debug_macinfo lacks. */
static void read_macro_entry(MacroCheck *check, MacroReader *reader, uint8_t opcode)
{
    const DebugInfo *info = check->info;
    const DwarfFile *list_file = reader->list.file;
    const DwarfFile *supplement = info->supplement ? &info->supplement->file : nullptr;
    switch (opcode) {
    case DW_MACRO_define_strp:
    case DW_MACRO_undef_strp:
        cursor_read_uleb(&reader->cursor);
        /* Version 4 has no opcode for an index, so in a split file gcc uses these. */
        if (list_file->is_split && reader->format.version == 4)
            read_string_index(reader);
        else
            read_string_offset(reader, list_file, false);
        break;
    case DW_MACRO_define_sup:
    case DW_MACRO_undef_sup:
        cursor_read_uleb(&reader->cursor);
        read_string_offset(reader, supplement, info->supplement_is_missing);
        break;
    case DW_MACRO_define_strx:
    case DW_MACRO_undef_strx:
        cursor_read_uleb(&reader->cursor);
        read_string_index(reader);
        break;
    case DW_MACRO_import:
        read_import(check, reader, list_file, false);
        break;
    case DW_MACRO_import_sup:
        read_import(check, reader, supplement, info->supplement_is_missing);
        break;
    default:
        skip_vendor_entry(reader, opcode);
    }
}

static void start_file(MacroReader *reader)
{
    const LineHeader *lines = get_line_header(reader->list);
    cursor_read_uleb(&reader->cursor);
    const uint64_t file = cursor_read_uleb(&reader->cursor);
    if (lines && file >= lines->file_limit)
        cursor_fail_formatted(
            &reader->cursor, &reader->message,
            "DW_MACRO_start_file has file index %" PRIu64 ", which is not in the line table", file);
    reader->open_files++;
}

/* An imported list may end a file that its importer started. */
static void end_file(MacroReader *reader)
{
    if (reader->open_files > 0)
        reader->open_files--;
    else if (!reader->list.is_imported)
        cursor_fail(&reader->cursor, "DW_MACRO_end_file has no matching DW_MACRO_start_file");
}

static void read_entry(MacroCheck *check, MacroReader *reader, uint8_t opcode)
{
    Cursor *cursor = &reader->cursor;
    const bool is_macinfo = reader->list.section == DEBUG_MACINFO;
    if (opcode == DW_MACRO_define || opcode == DW_MACRO_undef ||
        (is_macinfo && opcode == DW_MACINFO_vendor_ext)) {
        cursor_read_uleb(cursor);
        cursor_read_string(cursor);
    } else if (opcode == DW_MACRO_start_file) {
        start_file(reader);
    } else if (opcode == DW_MACRO_end_file) {
        end_file(reader);
    } else if (is_macinfo) {
        cursor_fail_formatted(cursor, &reader->message, "unknown opcode 0x%02x", opcode);
    } else {
        read_macro_entry(check, reader, opcode);
    }
}

static void read_list(MacroCheck *check, MacroList list)
{
    MacroReader reader = {list, dwarf_open_cursor(list.file, list.section, list.offset),
                          .format = {}};
    if (list.section == DEBUG_MACRO)
        read_header(&reader);
    for (uint8_t opcode; (opcode = cursor_read_u8(&reader.cursor)) != 0;)
        read_entry(check, &reader, opcode);

    const Cursor *stop = &reader.cursor;
    const uint64_t end = stop->error ? stop->error_offset : cursor_get_offset(stop);
    budget_charge(list.file->budget, (end - list.offset) / 2);
    if (stop->error && parse_errors_try_reserve(check->errors, PARSE_ERROR_MACRO))
        parse_errors_add(
            check->errors, PARSE_ERROR_MACRO,
            dwarf_get_position(list.file, list.section, get_absolute_offset(check, list)),
            "invalid macro list%s at +0x%" PRIx64 ": %s",
            is_in_supplement(check, list) ? " in the dwz file" : "", end - list.offset,
            stop->error);
}

static void enqueue_unit_list(MacroCheck *check, const DwarfUnit *unit, FormValue value,
                              DebugSectionId section)
{
    if ((value.kind != VALUE_SECTION_OFFSET && value.kind != VALUE_CONSTANT) ||
        enqueue_list(check, (MacroList){unit, unit->file, section, value.number, false}))
        return;
    parse_errors_add(
        check->errors, PARSE_ERROR_OFFSET, dwarf_unit_get_position(unit, unit->header.root),
        "%s is 0x%" PRIx64 ", but %s has 0x%" PRIx64 " bytes",
        section == DEBUG_MACRO ? "DW_AT_macros" : "DW_AT_macro_info", value.number,
        unit->file->sections[section].name, dwarf_get_section_size(unit->file, section));
}

void macros_check(const DebugInfo *info, ParseErrors *errors)
{
    MacroCheck check = {
        info, .macro_starts = bitmap_new(dwarf_get_section_size(&info->file, DEBUG_MACRO)),
        .macinfo_starts = bitmap_new(dwarf_get_section_size(&info->file, DEBUG_MACINFO)),
        .errors = errors};
    vec_each (unit, &info->units) {
        if (!unit->has_root)
            continue;
        enqueue_unit_list(&check, unit, unit->macros, DEBUG_MACRO);
        enqueue_unit_list(&check, unit, unit->macinfo, DEBUG_MACINFO);
    }
    for (size_t i = 0; i < check.lists.count && !budget_is_exhausted(info->file.budget); i++)
        read_list(&check, check.lists.items[i]);
    vec_free(&check.lists);
    bitmap_free(&check.macro_starts);
    bitmap_free(&check.macinfo_starts);
    bitmap_free(&check.supplement_starts);
}
