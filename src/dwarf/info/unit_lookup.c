/* Finds the units of a file by offset, signature or id. */
#include "dwarf/debug_info.h"

DwarfUnit *unit_keys_find(const UnitKeys *keys, uint64_t key)
{
    const size_t index = vec_lower_bound(keys, key, key);
    return index < keys->count && keys->items[index].key == key ? keys->items[index].unit : nullptr;
}

const DwarfUnit *debug_info_find_unit(const DebugInfo *info, uint64_t offset)
{
    const size_t next = vec_upper_bound(&info->by_offset, key, offset);
    const DwarfUnit *unit = next ? info->by_offset.items[next - 1].unit : nullptr;
    return unit && offset < unit->header.end ? unit : nullptr;
}

const DwarfUnit *debug_info_find_type_unit(const DebugInfo *info, uint64_t signature)
{
    return unit_keys_find(&info->by_signature, signature);
}

DwarfUnit *debug_info_find_split_unit(const DebugInfo *info, uint64_t id)
{
    return unit_keys_find(&info->by_id, id);
}
