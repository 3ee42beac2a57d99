#include "dwarf/package.h"

#include "base/sort.h"

#include <inttypes.h>

constexpr int MAX_COLUMNS = 8;
/* For a column with an undefined DW_SECT identifier. */
constexpr unsigned NO_SECTION = DEBUG_SECTION_COUNT;
constexpr int MAX_PROBES = 4096;

typedef struct {
    const DwarfFile *file;
    DebugSectionId index;
    uint32_t column_count, unit_count, slot_count;
    Cursor ids, row_numbers, offsets, sizes;
    unsigned columns[MAX_COLUMNS];
    DebugSectionId unit_section;
} PackageIndex;

static unsigned get_column_section(uint32_t version, uint32_t column)
{
    static const unsigned gnu[] = {DEBUG_INFO, DEBUG_TYPES,       DEBUG_ABBREV,  DEBUG_LINE,
                                   DEBUG_LOC,  DEBUG_STR_OFFSETS, DEBUG_MACINFO, DEBUG_MACRO};
    static const unsigned standard[] = {DEBUG_INFO,  NO_SECTION,     DEBUG_ABBREV,
                                        DEBUG_LINE,  DEBUG_LOCLISTS, DEBUG_STR_OFFSETS,
                                        DEBUG_MACRO, DEBUG_RNGLISTS};
    if (column < 1 || column > MAX_COLUMNS)
        return NO_SECTION;
    return (version == 2 ? gnu : standard)[column - 1];
}

/* Returns an error message, which may be in `message`, or nullptr. */
static const char *read_header(PackageIndex *index, MessageBuffer *message)
{
    Cursor cursor = dwarf_open_cursor(index->file, index->index, 0);
    Cursor version_cursor = cursor;
    uint32_t version = cursor_read_u32(&cursor);
    if (version != 2)
        version = cursor_read_u16(&version_cursor);
    index->column_count = cursor_read_u32(&cursor);
    index->unit_count = cursor_read_u32(&cursor);
    index->slot_count = cursor_read_u32(&cursor);
    if (version != 2 && version != 5)
        return message_buffer_format(message, "unsupported version %" PRIu32 " (expected 2 or 5)",
                                     version);
    if (index->unit_count == 0)
        return cursor.error;
    if (index->column_count > MAX_COLUMNS || index->slot_count < index->unit_count ||
        __builtin_popcount(index->slot_count) != 1)
        return message_buffer_format(message,
                                     "invalid section_count %" PRIu32 ", unit_count %" PRIu32
                                     ", slot_count %" PRIu32,
                                     index->column_count, index->unit_count, index->slot_count);

    index->ids = cursor_read_slice(&cursor, (uint64_t)index->slot_count * 8);
    index->row_numbers = cursor_read_slice(&cursor, (uint64_t)index->slot_count * 4);
    index->unit_section = version == 2 && index->index == DEBUG_TU_INDEX ? DEBUG_TYPES : DEBUG_INFO;
    for (uint32_t i = 0; i < index->column_count; i++)
        index->columns[i] = get_column_section(version, cursor_read_u32(&cursor));
    const uint64_t table_size = (uint64_t)index->unit_count * index->column_count * 4;
    index->offsets = cursor_read_slice(&cursor, table_size);
    index->sizes = cursor_read_slice(&cursor, table_size);
    return cursor.error;
}

static uint64_t read_element(Cursor table, uint64_t position, unsigned size)
{
    cursor_skip(&table, position * size);
    return cursor_read_uint(&table, size);
}

/* Whether the hash table lookup of DWARF 5, 7.3.5.3 finds `id`. */
static bool is_reachable(const PackageIndex *index, uint64_t id)
{
    const uint64_t mask = index->slot_count - 1;
    const uint64_t step = (id >> 32 & mask) | 1;
    uint64_t slot = id & mask;
    for (unsigned probes = 0; probes < MAX_PROBES; probes++, slot = (slot + step) & mask) {
        if (read_element(index->row_numbers, slot, 4) == 0)
            return false;
        if (read_element(index->ids, slot, 8) == id)
            return true;
    }
    return false;
}

/* Returns an error message, which may be in `message`, or nullptr. */
static const char *read_row(const PackageIndex *index, uint64_t row_number, PackageRow *row,
                            MessageBuffer *message)
{
    if (row_number > index->unit_count)
        return message_buffer_format(message, "row %" PRIu64 " exceeds unit_count %" PRIu32,
                                     row_number, index->unit_count);
    for (uint32_t i = 0; i < index->column_count; i++) {
        const unsigned section = index->columns[i];
        if (section == NO_SECTION)
            continue;
        const uint64_t cell = (row_number - 1) * index->column_count + i;
        const Range contribution = range_from_size(read_element(index->offsets, cell, 4),
                                                   read_element(index->sizes, cell, 4));
        if (!range_is_empty(contribution) &&
            contribution.end > dwarf_get_section_size(index->file, section))
            return message_buffer_format(
                message, "contribution 0x%" PRIx64 "..0x%" PRIx64 " extends past the end of %s",
                contribution.start, contribution.end, index->file->sections[section].name);
        row->contributions[section] = contribution;
    }
    row->unit_offset = row->contributions[row->unit_section].start;
    if (range_is_empty(row->contributions[row->unit_section]))
        return "the DW_SECT_INFO or DW_SECT_TYPES contribution is empty";
    return is_reachable(index, row->id) ? nullptr
                                        : "a hash table lookup of its id does not find it";
}

bool package_index_read(PackageRows *rows, const DwarfFile *file, DebugSectionId id,
                        ParseErrors *errors)
{
    if (dwarf_get_section_size(file, id) == 0)
        return true;
    PackageIndex index = {.file = file, .index = id};
    MessageBuffer message;
    const char *error_message = read_header(&index, &message);
    if (error_message) {
        parse_errors_add(errors, PARSE_ERROR_INDEX, dwarf_get_position(file, id, 0), "%s: %s",
                         file->sections[id].name, error_message);
        return false;
    }
    bool is_complete = true;
    for (uint32_t slot = 0; index.unit_count > 0 && slot < index.slot_count; slot++) {
        const uint64_t number = read_element(index.row_numbers, slot, 4);
        if (number == 0)
            continue;
        PackageRow row = {
            .id = read_element(index.ids, slot, 8),
            .unit_section = index.unit_section,
            .position =
                dwarf_get_position(file, id, cursor_get_offset(&index.ids) + (uint64_t)slot * 8),
        };
        if ((error_message = read_row(&index, number, &row, &message))) {
            parse_errors_add(errors, PARSE_ERROR_INDEX, row.position,
                             "invalid package index entry for unit 0x%016" PRIx64 ": %s", row.id,
                             error_message);
            is_complete = false;
        } else {
            vec_push(rows, row);
        }
    }
    return is_complete;
}

DwarfFile package_make_view(const DwarfFile *file, const PackageRow *row)
{
    static const DebugSectionId per_unit_sections[] = {
        DEBUG_ABBREV,      DEBUG_LINE,     DEBUG_LOC,   DEBUG_LOCLISTS,
        DEBUG_STR_OFFSETS, DEBUG_RNGLISTS, DEBUG_MACRO, DEBUG_MACINFO};
    DwarfFile view = *file;
    for (size_t i = 0; i < COUNT_OF(per_unit_sections); i++) {
        const Range contribution = row->contributions[per_unit_sections[i]];
        Cursor cursor = dwarf_open_cursor(file, per_unit_sections[i], contribution.start);
        view.sections[per_unit_sections[i]].bytes =
            cursor_read_bytes(&cursor, range_get_size(contribution));
    }
    return view;
}
