/* The units of a stream that are inflated, evicted and reloaded together. */
#pragma once

#include "dwarf/unit.h"
#include "elf/inflate_stream.h"

#include <pthread.h>

typedef VEC(uint8_t) GroupBytes;

struct UnitGroup {
    Range extent; /* in .debug_info */
    DwarfUnit *units;
    AbbrevTable *tables; /* one for each of them */
    size_t unit_count;
    InflateStream *source; /* positioned at `extent.start`, until a reload consumes it */
    GroupBytes bytes;
    Arena strings;          /* see dwarf_unit_retain_string */
    uint64_t retained_size; /* of `strings` */
    pthread_mutex_t lock;   /* guards reloading */
};

/* Many DIEs can reference one name. Once the copies exceed the group's size, `bytes` is retained
 * instead. */
static inline bool unit_group_is_pinned(const UnitGroup *group)
{
    return group->retained_size > range_get_size(group->extent);
}

/* Returns the buffer for reuse, unless `group` is pinned. The caller has freed the abbreviation
 * tables. */
[[nodiscard]] GroupBytes unit_group_evict(UnitGroup *group);
void unit_group_free(UnitGroup *group);
