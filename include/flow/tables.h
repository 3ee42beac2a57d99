/* The unwind table formats that can be checked against the code, and their common loader. */
#pragma once

#include "flow/plan_loader.h"

/* If several tables cover a region, the first in this order decides whether it starts as a
 * function. */
typedef enum {
    UNWIND_EH_FRAME,
    UNWIND_DEBUG_FRAME,
    UNWIND_EXIDX,
    UNWIND_SFRAME,
    UNWIND_TABLE_COUNT,
} UnwindTable;

/*
 * Builds `plan` for `region`. Returns false, leaving `plan` unspecified, if `table` does not cover
 * `region`.
 */
bool plan_load(PlanLoader *loader, const Region *region, UnwindTable table, UnwindPlan *plan);

/* Returns the section whose FDEs cover the same code as `table` and identify its producer. */
static inline FrameKind table_get_frame_kind(UnwindTable table)
{
    return table == UNWIND_DEBUG_FRAME ? FRAME_DEBUG : FRAME_EH;
}

/* Returns the name of `table` for use in messages. */
const char *table_get_display_name(UnwindTable table);
