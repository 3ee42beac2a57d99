/* Separates the rows of a derived plan that are proved from those that rest on a hypothesis. */
#pragma once

#include "flow/table_check.h"

typedef struct {
    Range code;
    const char *reason; /* static; why the rows of `code` are not proved, or nullptr if they are */
} BlockProof;

/* An assumption is named by the address of the block whose state is assumed. */
constexpr uint64_t NO_ASSUMPTION = UINT64_MAX;

/*
 * Control reaches `address` with this stack pointer, provided that `assumption` holds. If two facts
 * agree on both, their paths join at one stack depth, so each assumption confirms the other.
 */
typedef struct {
    uint64_t address;
    AbstractValue stack_pointer;
    uint64_t assumption;
} StackFact;

typedef VEC(StackFact) StackFacts;

/* The rows of `code` are proved only if `address` is confirmed. */
typedef struct {
    Range code;
    uint64_t address;
} RangeAssumption;

typedef VEC(RangeAssumption) RangeAssumptions;

/* The block `code` jumps to another region. Its rows are refuted if `target` has another depth. */
typedef struct {
    Range code;
    uint64_t target;
    AbstractValue stack_pointer;
} RegionExit;

typedef VEC(RegionExit) RegionExits;

/* The zero value is ready for analysis_prove_plan. Reuses its buffers across regions. */
typedef struct {
    UnwindPlan plan;
    VEC(BlockProof) blocks;       /* by address; without padding */
    RangeAssumptions assumptions; /* for other regions to confirm */
    StackFacts facts; /* at the entries of the region, at its exits, and where its origins join */
    RegionExits exits;
    TableCheck *check;
} PlanProof;

/*
 * Derives the plan of the last run of `analysis`, which must be exhaustive, and checks it like a
 * table. That changes what table_check_visit_errors reports for other tables, so visit those first.
 * `has_exact_bounds`: the region is known to contain no function that the model lacks.
 */
void analysis_prove_plan(FrameAnalysis *analysis, bool has_exact_bounds, PlanProof *proof);
void plan_proof_deinit(PlanProof *proof);

/* Returns the first block that ends after `address`, or the end of `proof->blocks`. */
static inline size_t plan_proof_find_block(const PlanProof *proof, uint64_t address)
{
    return vec_upper_bound(&proof->blocks, code.end, address);
}
