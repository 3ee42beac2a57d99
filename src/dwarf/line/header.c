#include "dwarf/line.h"

#include "dwarf/unit.h"
#include "paths.h"

#include <dwarf.h>
#include <inttypes.h>

constexpr int LNCT_LLVM_SOURCE = 0x2001;

typedef struct {
    uint64_t content; /* DW_LNCT_* */
    Form form;
} EntryFormat;

SectionOffset line_header_get_position(const LineHeader *header, uint64_t offset)
{
    return dwarf_get_position(header->unit->file, DEBUG_LINE, offset);
}

/* Before version 5, entries are numbered from 1, and 0 denotes the compilation directory. */
static void read_legacy_entries(Cursor *cursor, bool are_files, PathEntries *entries)
{
    vec_push(entries, {.path = ""});
    for (;;) {
        PathEntry entry = {.offset = cursor_get_offset(cursor)};
        entry.path = cursor_read_string(cursor);
        if (!*entry.path)
            return;
        if (are_files) {
            entry.directory = cursor_read_uleb(cursor);
            cursor_read_uleb(cursor); /* time */
            cursor_read_uleb(cursor); /* size */
        }
        vec_push(entries, entry);
    }
}

static void read_entries(const LineHeader *header, Cursor *cursor, PathEntries *entries)
{
    EntryFormat formats[UINT8_MAX];
    const uint8_t format_count = cursor_read_u8(cursor);
    bool has_path = false;
    for (uint8_t i = 0; i < format_count; i++) {
        formats[i].content = cursor_read_uleb(cursor);
        formats[i].form = form_describe(cursor_read_uleb(cursor), header->format);
        if (formats[i].form.encoding == ENCODING_IMPLICIT)
            cursor_fail(cursor, "a directory or file entry format uses DW_FORM_implicit_const or "
                                "DW_FORM_flag_present, which store no data");
        has_path |= formats[i].content == DW_LNCT_path && formats[i].form.kind >= VALUE_STRING &&
                    formats[i].form.kind <= VALUE_STRING_INDEX;
    }
    const uint64_t count = cursor_read_uleb(cursor);
    if (count > 0 && !has_path)
        cursor_fail(cursor,
                    "a directory or file entry format has no DW_LNCT_path with a string form");
    for (uint64_t number = 0; number < count && !cursor->error; number++) {
        PathEntry entry = {.offset = cursor_get_offset(cursor)};
        for (uint8_t i = 0; i < format_count; i++) {
            if (formats[i].content == DW_LNCT_MD5 && formats[i].form.encoding == ENCODING_16) {
                entry.md5 = cursor_read_bytes(cursor, MD5_BYTES).data;
                continue;
            }
            const FormValue value = form_read(cursor, formats[i].form, 0);
            if (formats[i].content == DW_LNCT_path)
                entry.path = dwarf_unit_get_string(header->unit, value);
            else if (formats[i].content == DW_LNCT_directory_index && value.kind == VALUE_CONSTANT)
                entry.directory = value.number;
            else if (formats[i].content == LNCT_LLVM_SOURCE)
                entry.source = dwarf_unit_get_string(header->unit, value);
        }
        vec_push(entries, entry);
    }
}

static PathTables read_paths(const LineHeader *header, Cursor *cursor)
{
    PathTables paths = {};
    if (header->format.version >= 5) {
        read_entries(header, cursor, &paths.directories);
        read_entries(header, cursor, &paths.files);
    } else {
        read_legacy_entries(cursor, false, &paths.directories);
        read_legacy_entries(cursor, true, &paths.files);
    }
    return paths;
}

static void paths_free(PathTables *paths)
{
    vec_free(&paths->directories);
    vec_free(&paths->files);
}

static bool check_path_lengths(const LineHeader *header, const PathEntries *entries,
                               ParseErrors *errors)
{
    vec_each (entry, entries)
        if (!dwarf_check_path_length(entry->path, line_header_get_position(header, entry->offset),
                                     errors))
            return false;
    return true;
}

static const PathEntry *find_entry_without_path(const PathEntries *entries)
{
    vec_each (entry, entries) {
        if (!entry->path)
            return entry;
    }
    return nullptr;
}

static void check_paths(LineHeader *header, const PathTables *paths, ParseErrors *errors)
{
    const PathEntry *unresolved = find_entry_without_path(&paths->directories);
    if (unresolved || (unresolved = find_entry_without_path(&paths->files))) {
        parse_errors_add(errors, PARSE_ERROR_LINE,
                         line_header_get_position(header, unresolved->offset),
                         "DW_LNCT_path of a line table entry is outside its string section");
        return;
    }
    for (size_t i = header->first_file; i < paths->files.count; i++) {
        const PathEntry *file = &paths->files.items[i];
        if (file->directory >= paths->directories.count) {
            parse_errors_add(errors, PARSE_ERROR_FILE_INDEX,
                             line_header_get_position(header, file->offset),
                             "file %zu, %s, has directory index %" PRIu64
                             ", but the line table's directory count is %zu",
                             i, file->path, file->directory, paths->directories.count);
            return;
        }
        header->has_relative_path |=
            !header->unit->comp_dir && path_is_relative(file->path) &&
            path_is_relative(paths->directories.items[file->directory].path);
    }
}

/* Leaves `cursor` at the directory table, and limits it to the header. */
static void read_fixed_fields(LineHeader *header, Cursor *cursor, MessageBuffer *message)
{
    UnitFormat *format = &header->format;
    format->version = cursor_read_u16(cursor);
    if (format->version < 2 || format->version > 5)
        cursor_fail_formatted(cursor, message, "unsupported version %u (expected 2 to 5)",
                              format->version);
    if (format->version >= 5) {
        const uint8_t address_size = cursor_read_u8(cursor);
        const uint8_t selector_size = cursor_read_u8(cursor);
        if (address_size != format->address_size || selector_size != 0)
            cursor_fail_formatted(
                cursor, message,
                "address_size %u, segment_selector_size %u (expected the unit's %u, and 0)",
                address_size, selector_size, format->address_size);
    }
    const uint64_t length = cursor_read_uint(cursor, format->offset_size);
    if (length > cursor_get_remaining(cursor))
        cursor_fail_formatted(cursor, message,
                              "header_length 0x%" PRIx64 " extends past the end of the table",
                              length);
    const Cursor fields = cursor_read_slice(cursor, length);
    header->program = *cursor;
    *cursor = fields;

    header->instruction_size = cursor_read_u8(cursor);
    header->operations_per_instruction = format->version >= 4 ? cursor_read_u8(cursor) : 1;
    cursor_skip(cursor, 1); /* default_is_stmt */
    header->line_base = (int8_t)cursor_read_u8(cursor);
    header->line_range = cursor_read_u8(cursor);
    header->opcode_base = cursor_read_u8(cursor);
    if (!header->instruction_size || !header->operations_per_instruction || !header->line_range ||
        !header->opcode_base)
        cursor_fail_formatted(cursor, message,
                              "minimum_instruction_length %u, maximum_operations_per_instruction "
                              "%u, line_range %u, opcode_base %u (none may be 0)",
                              header->instruction_size, header->operations_per_instruction,
                              header->line_range, header->opcode_base);
    header->operand_counts = cursor_read_bytes(cursor, header->opcode_base - 1U);
}

void line_header_read(LineHeader *header, const DwarfUnit *unit, uint64_t offset,
                      ParseErrors *errors)
{
    Cursor section = dwarf_open_cursor(unit->file, DEBUG_LINE, offset);
    Contribution table = contribution_read(&section);
    *header = (LineHeader){.unit = unit, .offset = offset, .format = unit->header.format};
    header->format.offset_size = table.offset_size;
    if (budget_is_exhausted(unit->file->budget))
        return;

    MessageBuffer message;
    read_fixed_fields(header, &table.bytes, &message);
    header->paths = table.bytes;
    PathTables paths = read_paths(header, &table.bytes);
    budget_charge(unit->file->budget, cursor_get_offset(&table.bytes) -
                                          cursor_get_offset(&header->paths) +
                                          cursor_get_remaining(&header->program));
    header->first_file = header->format.version < 5;
    header->file_limit = paths.files.count;
    header->is_usable = !table.bytes.error &&
                        check_path_lengths(header, &paths.directories, errors) &&
                        check_path_lengths(header, &paths.files, errors);
    if (header->is_usable) {
        check_paths(header, &paths, errors);
        header->file_keys = file_keys_make(&paths, header->first_file, header->unit->comp_dir);
    } else if (table.bytes.error) {
        parse_errors_add(errors, PARSE_ERROR_LINE, line_header_get_position(header, offset),
                         "invalid line table header of %s: %s", unit->name ? unit->name : "a unit",
                         table.bytes.error);
    }
    paths_free(&paths);
}

void line_header_deinit(LineHeader *header)
{
    free(header->file_keys);
}

bool line_header_has_sequence(const LineHeader *header, uint64_t offset)
{
    Cursor cursor = header->program;
    if (offset == cursor_get_offset(&cursor))
        return true;
    cursor_skip(&cursor, offset - 3 - cursor_get_offset(&cursor));
    static const uint8_t end_sequence[] = {0, 1, DW_LNE_end_sequence};
    const Bytes before = cursor_read_bytes(&cursor, sizeof end_sequence);
    return !cursor_is_done(&cursor) && memcmp(before.data, end_sequence, sizeof end_sequence) == 0;
}

void line_header_read_files(const LineHeader *header, LineFiles *files)
{
    Cursor cursor = header->paths;
    PathTables paths = read_paths(header, &cursor);
    vec_each (entry, &paths.files) {
        const bool is_file = files->count >= header->first_file;
        LineFile file = {.name = is_file ? entry->path : nullptr,
                         .md5 = entry->md5,
                         .is_embedded = entry->source && *entry->source};
        if (entry->directory < paths.directories.count)
            file.directory = paths.directories.items[entry->directory].path;
        /* In version 5, directory 0 repeats the unit's. */
        if (entry->directory == 0 && header->unit->comp_dir && *header->unit->comp_dir)
            file.directory = nullptr;
        vec_push(files, file);
    }
    paths_free(&paths);
}

static char *join_path(const char *directory, const char *path)
{
    if (!directory || !*directory || !path_is_relative(path))
        return mem_strdup(path);
    const bool has_slash = directory[strlen(directory) - 1] == '/';
    return mem_printf("%s%s%s", directory, has_slash ? "" : "/", path);
}

char *line_file_build_path(const LineFile *file, const char *comp_dir)
{
    AUTO_FREE char *path = join_path(file->directory, file->name);
    return join_path(comp_dir, path);
}
