#include "flow/tables.h"

#include "loaders.h"

bool plan_load(PlanLoader *loader, const Region *region, UnwindTable table, UnwindPlan *plan)
{
    switch (table) {
    case UNWIND_EXIDX:
        return plan_load_exidx(loader, region, plan);
    case UNWIND_SFRAME:
        return plan_load_sframe(loader, region, plan);
    default:
        return plan_load_cfi(loader, region, table_get_frame_kind(table), plan);
    }
}

const char *table_get_display_name(UnwindTable table)
{
    static const char *const names[UNWIND_TABLE_COUNT] = {
        [UNWIND_EH_FRAME] = "the CFI",
        [UNWIND_DEBUG_FRAME] = ".debug_frame",
        [UNWIND_EXIDX] = ".ARM.exidx",
        [UNWIND_SFRAME] = ".sframe",
    };
    return names[table];
}
