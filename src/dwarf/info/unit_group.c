#include "unit_group.h"

const char *dwarf_unit_retain_string(const DwarfUnit *unit, const char *string)
{
    UnitGroup *group = unit->group;
    if (!group || unit_group_is_pinned(group) ||
        (uintptr_t)string - (uintptr_t)group->bytes.items >= group->bytes.count)
        return string;
    group->retained_size += strlen(string) + 1;
    return arena_strdup(&group->strings, string);
}

GroupBytes unit_group_evict(UnitGroup *group)
{
    for (size_t i = 0; i < group->unit_count; i++) {
        group->units[i].bytes = nullptr;
        group->units[i].is_evicted = true;
    }
    if (unit_group_is_pinned(group))
        return (GroupBytes){};
    const GroupBytes bytes = group->bytes;
    group->bytes = (GroupBytes){};
    return bytes;
}

/* The bytes inflated before, so this fails only if the file changed. The units then have no DIEs.
 */
static void reload_bytes(UnitGroup *group)
{
    const uint32_t size = (uint32_t)range_get_size(group->extent);
    vec_reserve(&group->bytes, size);
    if (!inflate_stream_read(group->source, group->bytes.items, size))
        memset(group->bytes.items, 0, size);
}

/* The table was already charged to the budget, and an error in it would have aborted the stream. */
static void reload_abbrevs(const DwarfUnit *unit, AbbrevTable *table)
{
    Budget unlimited = {.remaining = INT64_MAX};
    DwarfFile file = *unit->file;
    file.budget = &unlimited;
    ParseErrors ignored = {};
    abbrev_table_read(table, &file, unit->header.abbrev_offset, unit->header.format, &ignored);
    parse_errors_deinit(&ignored);
}

void dwarf_unit_reload(const DwarfUnit *unit)
{
    UnitGroup *group = unit->group;
    const ptrdiff_t index = unit - group->units;
    pthread_mutex_lock(&group->lock);
    if (!group->bytes.items)
        reload_bytes(group);
    if (unit->is_evicted) {
        reload_abbrevs(unit, &group->tables[index]);
        group->units[index].bytes =
            group->bytes.items + (unit->header.offset - group->extent.start);
        atomic_store_explicit(&group->units[index].is_evicted, false, memory_order_release);
    }
    pthread_mutex_unlock(&group->lock);
}

void unit_group_free(UnitGroup *group)
{
    pthread_mutex_destroy(&group->lock);
    free(group->source);
    vec_free(&group->bytes);
    arena_deinit(&group->strings);
    free(group);
}
