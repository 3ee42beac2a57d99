/* Analyzes one region, and checks each unwind table that covers it against the result. */
#pragma once

#include "flow/table_check.h"
#include "flow/tables.h"

/* Reuses its buffers across regions. Not thread-safe. */
typedef struct {
    Disassembly disassembly;
    /* The reading that the code alone selects. Not run if the architecture has no Abi. */
    FrameAnalysis *derived;
    FrameAnalysis *analysis; /* the reading that `checks` refer to: `derived` or `alternative` */
    UncheckedExits unchecked_exits; /* emptied by region_check_run, and filled by the driver */
    TableCheck *checks[UNWIND_TABLE_COUNT]; /* nullptr for a table that does not cover the region */
    UnwindPlan plans[UNWIND_TABLE_COUNT];

    FrameAnalysis *alternative; /* allocated on demand */
    PlanLoader loader;
    const ExceptionEdges *exception_edges; /* may be null */
    TableCheck *check_buffers[UNWIND_TABLE_COUNT];
    CodeAddresses entries;
} RegionCheck;

/* `model` and `program` must outlive `check`. */
void region_check_init(RegionCheck *check, const Model *model, const Program *program);
void region_check_deinit(RegionCheck *check);

/* Loads the tables of `region` and disassembles it. Returns false if it exceeds a limit of
 * disassembly_decode. */
bool region_check_decode(RegionCheck *check, const Region *region, RegionEdgeSpan incoming_edges);

/*
 * Analyzes the decoded region and checks its tables. Returns true if all are verified. Unless
 * `is_exhaustive`, a quicker analysis serves where every table agrees with it.
 */
bool region_check_run(RegionCheck *check, EntryKind entry, RegionEdgeSpan incoming_edges,
                      bool is_exhaustive);

/* Repeats a quick analysis in `check->derived` exhaustively. The table checks are then stale. */
void region_check_make_exhaustive(RegionCheck *check);

/* Returns the check of the first table that covers the region, or nullptr. */
TableCheck *region_check_get_first(const RegionCheck *check);
/* Returns the plan of that table, or one without rows. */
const UnwindPlan *region_check_get_first_plan(RegionCheck *check);
