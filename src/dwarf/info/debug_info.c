#include "dwarf/debug_info.h"

#include "base/parallel.h"
#include "dwarf/package.h"
#include "unit_group.h"

#include <assert.h>
#include <dwarf.h>
#include <inttypes.h>

/* Groups the units that share a table, by sorting them by the table's offset. */
typedef struct {
    DebugInfo *info;
    UnitKeys users;
    /* The index in `users` at which each group starts, then the end of the last. */
    VEC(size_t)
    group_starts;
    ParseErrors *errors; /* one list for each table */
} SharedTables;

static void read_headers(DebugInfo *info)
{
    UnitHeaders headers = {};
    unit_headers_read(&headers, &info->file, DEBUG_INFO, &info->errors);
    unit_headers_read(&headers, &info->file, DEBUG_TYPES, &info->errors);
    vec_reserve(&info->units, headers.count);
    vec_each (header, &headers) {
        const uint8_t *bytes = info->file.sections[header->section].bytes.data + header->offset;
        vec_push(&info->units,
                 {.info = info, .file = &info->file, .header = *header, .bytes = bytes});
        if (header->section == DEBUG_INFO)
            vec_push(&info->by_offset, {header->offset, vec_last(&info->units)});
    }
    vec_free(&headers);
}

static uint64_t make_position_key(DebugSectionId section, uint64_t offset)
{
    return offset * 2 + (section == DEBUG_TYPES);
}

static void assign_package_view(DebugInfo *info, DwarfUnit *unit, const PackageRow *row)
{
    MessageBuffer message;
    const char *error_message = nullptr;
    if (!unit || unit->header.end != row->contributions[row->unit_section].end)
        error_message =
            message_buffer_format(&message, "no unit spans 0x%" PRIx64 "..0x%" PRIx64,
                                  row->unit_offset, row->contributions[row->unit_section].end);
    else if (unit->file != &info->file)
        error_message = message_buffer_format(
            &message, "duplicate entry for the unit at 0x%" PRIx64, row->unit_offset);
    else if (unit->header.id != 0 && unit->header.id != row->id)
        error_message =
            message_buffer_format(&message, "the unit at 0x%" PRIx64 " has id 0x%016" PRIx64,
                                  row->unit_offset, unit->header.id);
    if (error_message) {
        parse_errors_add(&info->errors, PARSE_ERROR_INDEX, row->position,
                         "invalid package index entry for unit 0x%016" PRIx64 ": %s", row->id,
                         error_message);
        return;
    }
    /* Units point at their views, so the vector must not grow. Each unit gets one at most. */
    assert(info->package_views.count < info->units.count);
    vec_push(&info->package_views, package_make_view(&info->file, row));
    unit->file = vec_last(&info->package_views);
}

/* In a package, a unit can only be read through its row of the index. */
static void apply_package_index(DebugInfo *info)
{
    const size_t previous_error_count = info->errors.list.count;
    PackageRows rows = {};
    package_index_read(&rows, &info->file, DEBUG_CU_INDEX, &info->errors);
    package_index_read(&rows, &info->file, DEBUG_TU_INDEX, &info->errors);

    UnitKeys by_position = {};
    vec_each (unit, &info->units)
        vec_push(&by_position,
                 {make_position_key(unit->header.section, unit->header.offset), unit});
    vec_sort_by(&by_position, key);
    vec_reserve(&info->package_views, info->units.count);
    vec_each (row, &rows)
        assign_package_view(
            info,
            unit_keys_find(&by_position, make_position_key(row->unit_section, row->unit_offset)),
            row);

    const bool index_is_valid = info->errors.list.count == previous_error_count;
    vec_each (unit, &info->units) {
        if (unit->file != &info->file || !unit->header.is_usable)
            continue;
        unit->header.is_usable = false;
        if (index_is_valid)
            parse_errors_add(&info->errors, PARSE_ERROR_INDEX,
                             dwarf_unit_get_position(unit, unit->header.offset),
                             "the unit has no entry in .debug_cu_index or .debug_tu_index");
    }
    vec_free(&by_position);
    vec_free(&rows);
}

/* Converts an `offset` in the unit's package contribution to an offset in the section. */
static uint64_t get_absolute_offset(const DwarfUnit *unit, DebugSectionId section, uint64_t offset)
{
    return (uint64_t)((uintptr_t)unit->file->sections[section].bytes.data -
                      (uintptr_t)unit->info->file.sections[section].bytes.data) +
           offset;
}

static size_t group_units_by_table(SharedTables *shared)
{
    vec_sort_by(&shared->users, key);
    for (size_t i = 0; i < shared->users.count; i++) {
        if (i == 0 || shared->users.items[i].key != shared->users.items[i - 1].key)
            vec_push(&shared->group_starts, i);
    }
    vec_push(&shared->group_starts, shared->users.count);
    return shared->group_starts.count - 1;
}

static void read_shared_tables(SharedTables *shared, unsigned jobs, ParallelTask *read_table)
{
    const size_t count = shared->group_starts.count - 1;
    AUTO_FREE ParseErrors *errors = mem_alloc(count, sizeof *errors);
    shared->errors = errors;
    parallel_for(jobs, count, read_table, shared);
    for (size_t i = 0; i < count; i++)
        parse_errors_move(&shared->info->errors, &errors[i]);
    shared->errors = nullptr;
    vec_free(&shared->users);
    vec_free(&shared->group_starts);
}

static void read_abbrevs_and_roots(void *context, size_t index, unsigned worker)
{
    (void)worker;
    const SharedTables *shared = context;
    AbbrevTable *table = &shared->info->abbrev_tables.items[index];
    const DwarfUnit *first = shared->users.items[shared->group_starts.items[index]].unit;
    abbrev_table_read(table, first->file, first->header.abbrev_offset, first->header.format,
                      &shared->errors[index]);
    if (!table->is_usable)
        return;
    for (size_t i = shared->group_starts.items[index]; i < shared->group_starts.items[index + 1];
         i++) {
        DwarfUnit *unit = shared->users.items[i].unit;
        unit->abbrevs = table;
        dwarf_unit_read_root(unit, &shared->errors[index]);
    }
}

static void read_roots(DebugInfo *info, unsigned jobs)
{
    SharedTables shared = {.info = info};
    vec_each (unit, &info->units) {
        if (!unit->header.is_usable)
            continue;
        /* Units of different formats cannot share a compiled table, so the key holds both. */
        const UnitFormat format = unit->header.format;
        const uint64_t offset = get_absolute_offset(unit, DEBUG_ABBREV, unit->header.abbrev_offset);
        vec_push(&shared.users, {offset << 8 | (uint64_t)format.version << 5 |
                                     (uint64_t)format.address_size << 1 | (format.offset_size == 8),
                                 unit});
    }
    const size_t count = group_units_by_table(&shared);
    vec_reserve(&info->abbrev_tables, count);
    info->abbrev_tables.count = count;
    read_shared_tables(&shared, jobs, read_abbrevs_and_roots);
}

static void read_line_header(void *context, size_t index, unsigned worker)
{
    (void)worker;
    const SharedTables *shared = context;
    const DebugInfo *info = shared->info;
    LineHeader *header = &info->line_headers.items[index];
    const DwarfUnit *first = shared->users.items[shared->group_starts.items[index]].unit;
    line_header_read(header, first, first->lines_attribute.number, &shared->errors[index]);
    for (size_t i = shared->group_starts.items[index]; i < shared->group_starts.items[index + 1];
         i++)
        shared->users.items[i].unit->lines = header;
}

static void read_line_headers(DebugInfo *info, unsigned jobs)
{
    SharedTables shared = {.info = info};
    vec_each (unit, &info->units) {
        const DebugSection *lines = &unit->file->sections[DEBUG_LINE];
        const uint64_t offset = unit->lines_attribute.number;
        if (unit->lines_attribute.kind == VALUE_NONE || lines->state != SECTION_READY)
            continue;
        if (offset < lines->bytes.size)
            vec_push(&shared.users, {get_absolute_offset(unit, DEBUG_LINE, offset), unit});
        else if (lines->bytes.size > 0)
            parse_errors_add(&info->errors, PARSE_ERROR_OFFSET,
                             dwarf_unit_get_position(unit, unit->header.root),
                             "DW_AT_stmt_list is 0x%" PRIx64 ", but %s has 0x%zx bytes", offset,
                             lines->name, lines->bytes.size);
    }
    const size_t count = group_units_by_table(&shared);
    vec_reserve(&info->line_headers, count);
    info->line_headers.count = count;
    read_shared_tables(&shared, jobs, read_line_header);
}

void debug_info_read(DebugInfo *info, unsigned jobs)
{
    assert(info->units.count == 0);
    read_headers(info);
    if (info->file.is_split && info->file.sections[DEBUG_CU_INDEX].state == SECTION_READY)
        apply_package_index(info);
    read_roots(info, jobs);
    read_line_headers(info, jobs);

    info->is_complete = true;
    vec_each (unit, &info->units) {
        info->is_complete &= unit->has_root;
        if (!unit->has_root)
            continue;
        if (unit_header_is_type(&unit->header))
            vec_push(&info->by_signature, {unit->header.id, unit});
        else if (info->file.is_split)
            vec_push(&info->by_id, {unit->header.id, unit});
    }
    vec_sort_by(&info->by_signature, key);
    vec_sort_by(&info->by_id, key);
}

void debug_info_deinit(DebugInfo *info)
{
    vec_each (unit, &info->units)
        bitmap_free(&unit->dies);
    vec_each (table, &info->abbrev_tables)
        abbrev_table_deinit(table);
    vec_each (group, &info->groups)
        unit_group_free(*group);
    vec_free(&info->groups);
    vec_free(&info->units);
    vec_free(&info->by_offset);
    vec_free(&info->by_signature);
    vec_free(&info->by_id);
    vec_free(&info->abbrev_tables);
    vec_each (header, &info->line_headers)
        line_header_deinit(header);
    vec_free(&info->line_headers);
    vec_free(&info->package_views);
    parse_errors_deinit(&info->errors);
}
