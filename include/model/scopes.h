/* A unit's functions, blocks and inlined calls, without dead code. */
#pragma once

#include "dwarf/scan.h"

typedef struct {
    const Scope *raw;
    uint32_t parent; /* the nearest non-empty enclosing scope, or NO_SCOPE */
    uint32_t first_range, range_count;
    bool has_dead_range;   /* its function has a range that was discarded */
    bool has_named_origin; /* false means unknown */
} LiveScope;

/* One for each scope of a batch, in the same order. Reuse it, so that its memory is allocated once.
 */
typedef struct {
    VEC(LiveScope) list;
    Ranges ranges;
    const DieScan *scan; /* the batch that they come from */
} LiveScopes;

/* A view of the scope's live ranges. They are sorted, but may touch or overlap. */
static inline Ranges live_scope_get_ranges(const LiveScopes *scopes, const LiveScope *scope)
{
    return (Ranges){scopes->ranges.items + scope->first_range, scope->range_count, 0};
}
