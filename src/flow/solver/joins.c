/* Joins the state on an edge with that of its target, and decides which edges are never taken. */
#include "analysis_internal.h"
#include "frame_pointer.h"

static bool is_state_loaded(const FrameAnalysis *analysis, StateId id)
{
    return id == analysis->state_id && id != NO_STATE && state_is_unchanged(&analysis->state);
}

void analysis_load_state(FrameAnalysis *analysis, StateId id)
{
    if (!is_state_loaded(analysis, id))
        state_load(&analysis->state, &analysis->pool, id);
    analysis->state_id = id;
}

StateId analysis_save_state(FrameAnalysis *analysis)
{
    if (!is_state_loaded(analysis, analysis->state_id))
        analysis->state_id = state_save(&analysis->state, &analysis->pool);
    return analysis->state_id;
}

void analysis_add_side_entry(FrameAnalysis *analysis, uint32_t block, bool is_feasible)
{
    vec_push(&analysis->side_entries,
             {block, analysis->origin, analysis_save_state(analysis), is_feasible});
}

static void set_block_state(FrameAnalysis *analysis, uint32_t block, StateId state)
{
    BlockInfo *info = &analysis->block_info.items[block];
    info->state = state;
    if (!info->is_queued)
        worklist_push(&analysis->worklist, analysis->cfg.blocks.items[block].offset, block);
    info->is_queued = true;
}

static AbstractValue get_stack_pointer(const FrameAnalysis *analysis, const AbstractState *state)
{
    return state_get_register(state, analysis->context.abi->stack_pointer);
}

/* Whether the two states are known to have different stack pointers. */
static bool stack_depths_differ(const FrameAnalysis *analysis)
{
    const AbstractValue incoming = get_stack_pointer(analysis, &analysis->state),
                        existing = get_stack_pointer(analysis, &analysis->other_state);
    return incoming.base == existing.base && incoming.offset != existing.offset;
}

/* Compilers change the stack pointer in a loop only in stack probes, which have one or two blocks.
 */
static bool may_close_loop(const FrameAnalysis *analysis, uint32_t block, uint32_t source)
{
    const BasicBlock *blocks = analysis->cfg.blocks.items;
    return source != NO_BLOCK && blocks[source].offset >= blocks[block].offset &&
           (analysis->disassembly->is_assembly || source == block ||
            blocks[block].fallthrough == source);
}

/* Whether the code has a frame pointer, and so works at any stack depth. */
static bool accepts_any_stack_depth(const FrameAnalysis *analysis)
{
    const AbstractState *state = &analysis->state;
    if (get_stack_pointer(analysis, state).base != VALUE_BASE_CFA)
        return true;
    if (!analysis->context.stack_sources && analysis->context.abi->frame_records.count &&
        !(get_call_flags(state, &analysis->context) & CALLS_WITH_RECORD))
        return false;
    const RegisterSet candidates =
        analysis->context.stack_sources || analysis->context.abi->frame_records.count
            ? ~(RegisterSet)0
            : REGISTER_BIT(analysis->context.abi->frame_pointer);
    for (RegisterSet remaining = state->summary.known & candidates; remaining;
         remaining &= remaining - 1) {
        const Register reg = (Register)__builtin_ctzll(remaining);
        if (state->registers[reg].base == VALUE_BASE_CFA &&
            value_equals(state->registers[reg], state_get_register(&analysis->other_state, reg)))
            return true;
    }
    return false;
}

/* Whether only the join, in analysis->other_state, cannot recover the CFA or a preserved register.
 * Code that returns correctly has no such join. */
static bool join_loses_frame(const FrameAnalysis *analysis, StateId existing_id)
{
    const ExecutionContext *context = &analysis->context;
    const RegisterSet lost = state_get_recoverable(&analysis->state, context) &
                             ~state_get_recoverable(&analysis->other_state, context);
    if (!lost)
        return false;
    AbstractState existing;
    state_load(&existing, &analysis->pool, existing_id);
    return lost & state_get_recoverable(&existing, context);
}

static void reject_first_edge(FrameAnalysis *analysis, BlockInfo *info)
{
    info->rejected_source = info->first_source;
    analysis->must_restart = true;
}

/* Of two edges that contradict each other, drops one that is weak. Returns false if neither is. */
static bool drop_weak_edge(FrameAnalysis *analysis, BlockInfo *info, uint32_t source, EdgeKind kind)
{
    if (kind != EDGE_STRONG)
        info->has_dropped_edge = true;
    else if (info->is_first_edge_weak && info->first_source != source &&
             info->rejected_source == NO_BLOCK)
        reject_first_edge(analysis, info);
    else
        return false;
    return true;
}

/* Whether `source` is reached by a strong edge or a jump table, and passes control on without a
 * call or a condition. Adds its change of the stack pointer to `*stack_delta`. */
static bool is_straight_path(const FrameAnalysis *analysis, uint32_t source, int64_t *stack_delta)
{
    if (source == NO_BLOCK)
        return false;
    const BasicBlock *block = &analysis->cfg.blocks.items[source];
    if (analysis->block_info.items[source].is_first_edge_weak && !block->is_case)
        return false;
    for (const Instruction *instruction = block_get_first(block, analysis->disassembly);
         instruction <= block_get_last(block, analysis->disassembly); instruction++) {
        if (instruction->flow != FLOW_NEXT &&
            (instruction->flow != FLOW_JUMP || instruction->target_kind != TARGET_DIRECT))
            return false;
        *stack_delta +=
            instruction_get_stack_delta(instruction, analysis->context.abi->stack_pointer);
    }
    return true;
}

/* clang merges the tails of noreturn calls that have different numbers of stack arguments. Code
 * that only pushes arguments for a call is no path to __builtin_unreachable(). */
static bool is_merged_call(const FrameAnalysis *analysis, uint32_t index, uint32_t source)
{
    const BasicBlock *block = &analysis->cfg.blocks.items[index];
    int64_t stack_delta = 0;
    return block_get_last(block, analysis->disassembly)->flow == FLOW_CALL &&
           !analysis->context.abi->callee_cleanup_alignment &&
           is_straight_path(analysis, source, &stack_delta) &&
           is_straight_path(analysis, analysis->block_info.items[index].first_source,
                            &stack_delta) &&
           stack_delta < 0;
}

/* Compilers emit such an edge where it is never taken, as to __builtin_unreachable(). */
static void record_stack_mismatch(FrameAnalysis *analysis, uint32_t block, uint32_t source)
{
    BlockInfo *info = &analysis->block_info.items[block];
    if (!info->has_stack_mismatch)
        analysis_add_side_entry(analysis, block,
                                analysis->disassembly->is_assembly ||
                                    is_merged_call(analysis, block, source));
    info->has_stack_mismatch = true;
}

/* Returns true if the states of two strong edges with different stack depths can be merged. */
static bool resolve_stack_mismatch(FrameAnalysis *analysis, uint32_t block, uint32_t source)
{
    BlockInfo *info = &analysis->block_info.items[block];
    if (accepts_any_stack_depth(analysis)) {
        /* The join no longer shows that a row relative to the stack pointer is wrong. */
        vec_push(&analysis->side_entries, {block, info->origin, info->state, true});
        analysis_add_side_entry(analysis, block, true);
        return info->merges_stack_depths = true;
    }
    if (analysis->prefers_later_edges && info->first_source != NO_BLOCK &&
        info->rejected_source == NO_BLOCK)
        reject_first_edge(analysis, info);
    else
        record_stack_mismatch(analysis, block, source);
    return false;
}

static void join_states(FrameAnalysis *analysis, uint32_t block, uint32_t source, EdgeKind kind)
{
    BlockInfo *info = &analysis->block_info.items[block];
    if (source == info->first_source && source != NO_BLOCK)
        kind = EDGE_STRONG;
    const bool depths_differ = stack_depths_differ(analysis);
    if (depths_differ && (kind != EDGE_STRONG || !may_close_loop(analysis, block, source)) &&
        (drop_weak_edge(analysis, info, source, kind) ||
         !resolve_stack_mismatch(analysis, block, source)))
        return;
    info->has_varying_depth |= depths_differ;
    analysis->context.address =
        analysis->disassembly->code.address + analysis->cfg.blocks.items[block].offset;
    if (!state_meet(&analysis->other_state, &analysis->state, &analysis->context))
        return;
    const RegisterSet frame = analysis->context.preserved | analysis->state.summary.frame_registers;
    if ((kind != EDGE_STRONG || info->is_first_edge_weak) && analysis->other_state.dirty & frame &&
        join_loses_frame(analysis, info->state) && drop_weak_edge(analysis, info, source, kind))
        return;
    set_block_state(analysis, block, state_save(&analysis->other_state, &analysis->pool));
}

/* A path from the origin on trial reaches code that has its state from another origin. */
static void check_trial_edge(FrameAnalysis *analysis, uint32_t block, EdgeKind kind)
{
    if (kind != EDGE_STRONG)
        return;
    StateOrigin *origin = &analysis->origins.items[analysis->origin];
    const StateOrigin *other = &analysis->origins.items[analysis->block_info.items[block].origin];
    origin->is_refuted |= stack_depths_differ(analysis) &&
                          get_stack_pointer(analysis, &analysis->state).base == VALUE_BASE_CFA;
    origin->is_confirmed |= (other->kind == ORIGIN_PROVEN || other->is_confirmed) &&
                            value_equals(get_stack_pointer(analysis, &analysis->state),
                                         get_stack_pointer(analysis, &analysis->other_state));
    analysis_add_side_entry(analysis, block, origin->kind == ORIGIN_ENTRY);
}

void analysis_propagate(FrameAnalysis *analysis, uint32_t block, uint32_t source, EdgeKind kind)
{
    if (block == NO_BLOCK)
        return;
    BlockInfo *info = &analysis->block_info.items[block];
    if (source == info->rejected_source && source != NO_BLOCK) {
        if (kind == EDGE_STRONG)
            record_stack_mismatch(analysis, block, source);
        else
            info->has_dropped_edge = true;
    } else if (info->state == NO_STATE && kind == EDGE_WEAK_DEFERRED) {
        vec_push(&analysis->deferred_edges,
                 {block, source, analysis->origin, analysis_save_state(analysis)});
    } else if (info->state == NO_STATE) {
        info->origin = analysis->origin;
        info->first_source = source;
        info->is_first_edge_weak = kind != EDGE_STRONG && source != NO_BLOCK;
        if (analysis->is_trial)
            vec_push(&analysis->trial_blocks, block);
        set_block_state(analysis, block, analysis_save_state(analysis));
    } else if (analysis->is_trial && info->origin != analysis->origin) {
        state_load(&analysis->other_state, &analysis->pool, info->state);
        check_trial_edge(analysis, block, kind);
    } else if (!is_state_loaded(analysis, info->state)) {
        state_load(&analysis->other_state, &analysis->pool, info->state);
        join_states(analysis, block, source, kind);
    }
}
