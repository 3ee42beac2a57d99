/* Compares the rows of one unwind table with the states of a completed analysis. */
#pragma once

#include "flow/analysis.h"
#include "flow/row_check.h"

typedef struct TableCheck TableCheck;

/* Never returns nullptr. The result reuses its buffers across regions, and is not thread-safe. */
[[nodiscard]] TableCheck *table_check_new(void);
void table_check_free(TableCheck *check);

/*
 * Checks a complete `plan` for the region of `analysis`; both must stay unchanged during the
 * queries below. Returns table_check_is_verified. The errors depend on which rows of any table
 * agree with the code, so check every table before you visit them.
 */
bool table_check_run(TableCheck *check, FrameAnalysis *analysis, const UnwindPlan *plan);

/* Whether every block has a state, and every row is correct for it. */
bool table_check_is_verified(const TableCheck *check);
/* Returns the number of blocks and side entries whose state contradicts a row. */
size_t table_check_count_mismatches(const TableCheck *check);
/* Whether, of two paths with different stack depths, the table fits the one that was not followed.
 */
bool table_check_describes_dropped_path(const TableCheck *check);

/* An instruction, the state before it, and its row. */
typedef struct {
    const Instruction *instruction;
    const AbstractState *state;
    const ProgramPoint *point;
    RowCheckResult check;
} CheckedInstruction;

/* `step` and the data it points to are valid only during the callback. */
typedef void CheckVisitor(void *context, const CheckedInstruction *step);

/* Visits, in unspecified order, the instructions whose row is proven wrong, or whose CFA base
 * register has no known offset from the CFA. */
void table_check_visit_errors(TableCheck *check, CheckVisitor *visit, void *context);
