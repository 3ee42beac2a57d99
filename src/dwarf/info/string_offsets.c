#include "dwarf/string_offsets.h"

#include <inttypes.h>

static Cursor open_table(const DwarfUnit *unit)
{
    Cursor section = dwarf_open_cursor(unit->file, DEBUG_STR_OFFSETS, unit->strings.base);
    return cursor_read_slice(&section, unit->strings.count * unit->strings.entry_size);
}

static void check_entries(const DwarfUnit *unit, Cursor table, ParseErrors *errors)
{
    while (cursor_get_remaining(&table) >= unit->strings.entry_size) {
        const SectionOffset position =
            dwarf_get_position(unit->file, DEBUG_STR_OFFSETS, cursor_get_offset(&table));
        const uint64_t offset = cursor_read_uint(&table, unit->strings.entry_size);
        if (offset >= unit->file->string_limit) {
            parse_errors_add(errors, PARSE_ERROR_OFFSET, position,
                             "a string offset is 0x%" PRIx64 ", which is past the end of %s",
                             offset, unit->file->sections[DEBUG_STR].name);
            return;
        }
    }
}

bool string_offsets_is_cut_off(const DwarfUnit *unit, uint64_t index)
{
    const IndexTable *table = &unit->strings;
    if (unit->header.format.version < 5 || table->entry_size == 0 || index < table->count ||
        index >= table->entries.size / table->entry_size)
        return false;
    Cursor rest =
        cursor_create(table->entries, table->count * table->entry_size, unit->file->big_endian);
    Cursor next_table = contribution_read(&rest).bytes;
    return cursor_read_u16(&next_table) != 5;
}

void string_offsets_check(const DebugInfo *info, ParseErrors *errors)
{
    UnitKeys users = {};
    vec_each (unit, &info->units) {
        if (unit->strings.count > 0)
            vec_push(&users, {(uintptr_t)open_table(unit).position, unit});
    }
    vec_sort_by(&users, key);

    uint64_t checked_end = 0;
    vec_each (user, &users) {
        const Cursor table = open_table(user->unit);
        if (user->key < checked_end)
            continue;
        checked_end = (uintptr_t)table.end;
        check_entries(user->unit, table, errors);
    }
    vec_free(&users);
}
