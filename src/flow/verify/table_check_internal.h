/* Internals of TableCheck. */
#pragma once

#include "../solver/analysis_internal.h"
#include "flow/table_check.h"
#include "flow/undecided.h"

/* A set of results has a bit for each RowCheckKind that occurs. */
#define ROW_CHECK_BIT(kind) (1U << (kind))
constexpr unsigned LOSES_REGISTER_BIT = 1U << 7; /* see row_check_loses_register */
constexpr unsigned UNVERIFIED_MASK = LOSES_REGISTER_BIT - 1 - ROW_CHECK_BIT(ROW_CHECK_OK);
constexpr unsigned ERROR_MASK = UNVERIFIED_MASK & ~ROW_CHECK_BIT(ROW_CHECK_UNDECIDED);

struct TableCheck {
    FrameAnalysis *analysis;
    const UnwindPlan *plan;
    RegisterSet argument_registers;
    VEC(uint8_t) block_results;  /* a set of results for each block */
    VEC(uint8_t) side_results;   /* likewise for each SideEntry */
    IndexVector verified_frames; /* for each row, a StateSummary.frame_id that it fits, or 0 */
    uint32_t row_hint;
    unsigned results; /* the union of all sets */
    /* If set, the states may be wrong, so the region is undecided and has no errors. */
    UndecidedPoint ambiguity;
    bool is_verified;
    bool has_conditional_epilogue; /* in any block */
};

static inline const Row *plan_get_row_at(const UnwindPlan *plan, uint32_t offset)
{
    return &plan->rows.items[plan_find_row(plan, offset, 0)];
}

/* Sets the results of all blocks and side entries. */
void table_check_all_blocks(TableCheck *check);
/* Returns the result for the row at block `index`, or ROW_CHECK_UNDECIDED if there is none. */
RowCheckKind table_check_first_row(TableCheck *check, uint32_t index, StateId state);
/* Checks the path from `entry`, and returns the set of results. */
unsigned table_check_side_entry(TableCheck *check, const SideEntry *entry, CheckVisitor *visit,
                                void *context);

/* Checks `block` from its saved state, and calls `visit` for each instruction except padding. */
void table_check_replay_block(TableCheck *check, uint32_t block, CheckVisitor *visit,
                              void *context);

/* These return the row for the first instruction of `block` that is not padding. */
static inline uint32_t find_block_row(const TableCheck *check, const BasicBlock *block)
{
    const Instruction *first = block_get_first(block, check->analysis->disassembly);
    while (first->flow == FLOW_PADDING && !block->is_padding)
        first++;
    return plan_find_row(check->plan, first->offset, check->row_hint);
}

static inline const Row *table_check_get_block_row(const TableCheck *check, uint32_t block)
{
    return &check->plan->rows
                .items[find_block_row(check, &check->analysis->cfg.blocks.items[block])];
}

/* Refines step->check, which is not ROW_CHECK_OK, by how the CFA base register lost its value. */
RowCheckKind classify_lost_base(const TableCheck *check, uint32_t block,
                                const CheckedInstruction *step);
/* Refines step->check at a call, which has lost a register, by whether that is the frame pointer,
 * and the code has not reloaded it from an untracked location. */
RowCheckResult verify_escaped_frame_pointer(const Disassembly *disassembly,
                                            const CheckedInstruction *step);
/* Refines step->check at a call by whether the callee clobbers a register that the row reads. */
RowCheckResult verify_scratch_inputs(const Disassembly *disassembly,
                                     const CheckedInstruction *step);
/* Returns the callee-saved registers that hold arguments, as with `preserve_none`. */
RegisterSet find_argument_registers(FrameAnalysis *analysis);
/* Returns a reason to doubt the states, given that a row contradicts them; or UNDECIDED_NONE. */
UndecidedPoint find_ambiguity(TableCheck *check);

/* Visits the first call, if any, whose row is ROW_OUTERMOST although the function returns
 * afterwards. */
void visit_false_outermost(TableCheck *check, CheckVisitor *visit, void *context);
