/* Runs a FrameAnalysis, and answers queries on the result. */
#include "../calls/millicode.h"
#include "entry_states.h"

/* The number of times that each instruction of a region may be interpreted in one attempt. */
constexpr int64_t BUDGET_PER_INSTRUCTION = 48;

FrameAnalysis *analysis_new(void)
{
    return mem_alloc(1, sizeof(FrameAnalysis));
}

void analysis_free(FrameAnalysis *analysis)
{
    cfg_deinit(&analysis->cfg);
    vec_free(&analysis->cleanups);
    vec_free(&analysis->block_info);
    vec_free(&analysis->origins);
    vec_free(&analysis->side_entries);
    vec_free(&analysis->worklist.heap);
    vec_free(&analysis->deferred_edges);
    vec_free(&analysis->table_states);
    vec_free(&analysis->pool);
    vec_free(&analysis->trial_blocks);
    free(analysis);
}

/* Attempts */

/* The choices that the code leaves open until it is interpreted. */
typedef struct {
    CleanupInference cleanup_inference;
    bool prefers_later_edges;
} Attempt;

typedef struct {
    const Disassembly *disassembly;
    uint64_t misaligned_call_count;
    uint64_t popped_return_count; /* jumps with the stack pointer above the return address */
} CleanupConflicts;

static void count_cleanup_conflicts(void *context, const InstructionState *step)
{
    CleanupConflicts *conflicts = context;
    const Abi *abi = conflicts->disassembly->arch->abi;
    const AbstractValue stack = state_get_register(step->state, abi->stack_pointer);
    conflicts->misaligned_call_count +=
        step->instruction->flow == FLOW_CALL && !state_is_aligned(step->state, abi) &&
        call_requires_alignment(conflicts->disassembly, step->instruction);
    conflicts->popped_return_count += step->instruction->flow == FLOW_JUMP &&
                                      stack.base == VALUE_BASE_CFA &&
                                      stack.offset > -abi->entry_cfa_offset;
}

/* Returns 0 if the states are consistent, and more the stronger the code contradicts them. */
static uint64_t measure_conflicts(FrameAnalysis *analysis)
{
    constexpr int RETURN_SHIFT = 48;
    constexpr int JOIN_SHIFT = 32;
    constexpr int DROP_SHIFT = 16;
    if (analysis->budget < 0)
        return UINT64_MAX;
    uint64_t conflicts = 0;
    vec_each (info, &analysis->block_info)
        conflicts +=
            ((uint64_t)(info->exit == EXIT_UNBALANCED) << RETURN_SHIFT) +
            ((uint64_t)info->has_stack_mismatch << JOIN_SHIFT) +
            ((uint64_t)(info->has_dropped_edge || (info->has_varying_depth &&
                                                   analysis->context.abi->callee_cleanup_alignment))
             << DROP_SHIFT);
    CleanupConflicts cleanups = {analysis->disassembly, 0, 0};
    if (analysis->context.abi->callee_cleanup_alignment && !analysis->disassembly->is_assembly)
        analysis_visit_all(analysis, count_cleanup_conflicts, &cleanups);
    /* A tail call validates the byte counts as a return does. */
    return conflicts + (cleanups.popped_return_count << RETURN_SHIFT) +
           cleanups.misaligned_call_count;
}

/* Seeds and solves the whole region, restarting as often as necessary. */
static void solve_region(FrameAnalysis *analysis)
{
    vec_each (info, &analysis->block_info)
        info->rejected_source = NO_BLOCK;
    do {
        if (seed_known_entries(analysis))
            seed_hypotheses(analysis);
    } while (analysis->must_restart && analysis->budget >= 0);
}

/* Returns false, and keeps the states, if `attempt` infers no cleanup although it should. */
static bool run_attempt(FrameAnalysis *analysis, Attempt attempt)
{
    analysis->cleanups.count = 0;
    if (analysis->input.is_exhaustive &&
        !find_callee_cleanups(&analysis->cfg, analysis->disassembly, attempt.cleanup_inference,
                              &analysis->cleanups) &&
        attempt.cleanup_inference != CLEANUP_NONE)
        return false;
    analysis->has_inferred_cleanup = attempt.cleanup_inference != CLEANUP_NONE;
    analysis->prefers_later_edges =
        attempt.prefers_later_edges != analysis->input.prefers_later_edges;
    analysis->budget =
        BUDGET_PER_INSTRUCTION * (int64_t)(analysis->disassembly->instructions.count + 1);
    solve_region(analysis);
    return true;
}

static bool has_stack_mismatch(const FrameAnalysis *analysis)
{
    vec_each (info, &analysis->block_info)
        if (info->has_stack_mismatch)
            return true;
    return false;
}

/* Leaves the states of the attempt with the fewest conflicts. */
static void retry_on_conflicts(FrameAnalysis *analysis)
{
    static const Attempt alternatives[] = {
        {CLEANUP_BY_ALIGNMENT, false}, {CLEANUP_BY_REALLOCATION, false}, {CLEANUP_NONE, true}};
    uint64_t fewest = measure_conflicts(analysis);
    if (fewest == 0 || fewest == UINT64_MAX)
        return;
    const bool has_mismatch = has_stack_mismatch(analysis);
    Attempt best = {};
    for (size_t i = 0; i < COUNT_OF(alternatives); i++) {
        if ((alternatives[i].prefers_later_edges ? !has_mismatch
                                                 : analysis->input.infers_no_cleanup) ||
            !run_attempt(analysis, alternatives[i]))
            continue;
        const uint64_t conflicts = measure_conflicts(analysis);
        if (conflicts == 0)
            return;
        if (conflicts < fewest) {
            fewest = conflicts;
            best = alternatives[i];
        }
    }
    run_attempt(analysis, best);
}

void analysis_run(FrameAnalysis *analysis, const Disassembly *disassembly,
                  const AnalysisInput *input)
{
    static const ExceptionEdges no_exception_edges;
    const Abi *abi = disassembly->arch->abi;
    analysis->disassembly = disassembly;
    analysis->input = *input;
    analysis->input.is_exhaustive |= disassembly->is_assembly || abi->callee_cleanup_alignment;
    if (!input->exception_edges)
        analysis->input.exception_edges = &no_exception_edges;
    analysis->is_millicode = disassembly_is_millicode(disassembly);

    cfg_build(&analysis->cfg, disassembly,
              &(CfgOptions){analysis->input.exception_edges, analysis->input.is_exhaustive,
                            input->convention.guards_literal_pools});
    analysis->context =
        (ExecutionContext){.abi = abi,
                           .convention = input->convention,
                           .preserved = convention_get_preserved(input->convention, abi),
                           .stack_addends = analysis->cfg.stack_addends,
                           .stack_sources = analysis->cfg.stack_sources};
    vec_reserve(&analysis->block_info, analysis->cfg.blocks.count);
    analysis->block_info.count = analysis->cfg.blocks.count;

    run_attempt(analysis, (Attempt){});
    if (analysis->input.is_exhaustive)
        retry_on_conflicts(analysis);
}

/* Queries */

void analysis_sort_blocks(const FrameAnalysis *analysis, IndexVector *order)
{
    VEC(struct {
        uint64_t offset;
        uint32_t index;
    })
    keys = {};
    for (uint32_t i = 0; i < analysis->block_info.count; i++)
        vec_push(&keys, {analysis->cfg.blocks.items[i].offset, i});
    vec_sort_by(&keys, offset);
    order->count = 0;
    vec_each (key, &keys)
        vec_push(order, key->index);
    vec_free(&keys);
}

void analysis_visit_all(FrameAnalysis *analysis, InstructionVisitor *visit, void *context)
{
    for (uint32_t block = 0; analysis->budget >= 0 && block < analysis->block_info.count; block++)
        if (analysis->block_info.items[block].state != NO_STATE)
            analysis_replay_block(analysis, block, visit, context);
}
