/* A region is the unit of disassembly. Regions never overlap, even if unwind entries do. */
#pragma once

#include "model/function.h"

/* Usually one function. Functions that overlap, share an FDE or are a group form one region. */
typedef struct {
    Range code;
    const Function *functions;
    size_t function_count; /* at least 1 */
} Region;

typedef VEC(Region) Regions;

/* Whether `region` consists of discovered functions, any of which may be a label of another. */
static inline bool region_is_group(const Region *region)
{
    return region->function_count > 1 && region->functions[1].continues_group;
}

/* Returns the last function of `region` that starts at or before `address`, or else the first. */
const Function *region_find_function(const Region *region, uint64_t address);
