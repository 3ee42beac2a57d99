/* The format-specific loaders that plan_load calls, and their shared helpers. */
#pragma once

#include "flow/plan_loader.h"

bool plan_load_exidx(PlanLoader *loader, const Region *region, UnwindPlan *plan);
bool plan_load_sframe(PlanLoader *loader, const Region *region, UnwindPlan *plan);

/* Returns the offset of `address` in `region`, or 0 if `address` precedes it. */
static inline uint32_t region_get_offset(const Region *region, uint64_t address)
{
    return (uint32_t)(address > region->code.start ? address - region->code.start : 0);
}
