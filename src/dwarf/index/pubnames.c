#include "dwarf/pubnames.h"

PubnamesSet pubnames_set_read(Cursor *section, DebugSectionId id)
{
    const uint64_t offset = cursor_get_offset(section);
    Contribution set = contribution_read(section);
    if (cursor_read_u16(&set.bytes) != 2)
        cursor_fail(&set.bytes, "unsupported version (expected 2)");
    const uint64_t unit_offset = cursor_read_uint(&set.bytes, set.offset_size);
    cursor_skip(&set.bytes, set.offset_size); /* the unit's length, which no tool relies on */
    return (PubnamesSet){offset, unit_offset, set.bytes, set.offset_size,
                         .has_flags = id == DEBUG_GNU_PUBNAMES || id == DEBUG_GNU_PUBTYPES};
}

bool pubnames_next(PubnamesSet *set, Pubname *entry)
{
    entry->offset = cursor_get_offset(&set->entries);
    entry->die = cursor_read_uint(&set->entries, set->offset_size);
    if (entry->die == 0)
        return false;
    cursor_skip(&set->entries, set->has_flags);
    entry->name = cursor_read_string(&set->entries);
    return !set->entries.error;
}
