/* Worklist solver: interprets blocks and follows their edges to a fixed point. */
#include "../calls/millicode.h"
#include "analysis_internal.h"
#include "flow/summaries.h"
#include "frame_pointer.h"

constexpr size_t MAX_POOL_WORDS = 1 << 24;
constexpr unsigned TABLE_TARGETS_PER_BUDGET_UNIT = 16;

/* Interpreting a block */

void analysis_enter_block(FrameAnalysis *analysis, const BasicBlock *block)
{
    if (block->is_on_new_stack)
        state_set_register(&analysis->state, analysis->context.abi->stack_pointer,
                           value_make_opaque(analysis->disassembly->code.address + block->offset,
                                             NO_REGISTER, OPAQUE_DYNAMIC));
}

int32_t analysis_get_popped_bytes(const FrameAnalysis *analysis, const Instruction *call)
{
    const CalleeCleanups *cleanups = &analysis->cleanups;
    const size_t index = vec_lower_bound(cleanups, offset, call->offset);
    if (index == cleanups->count || cleanups->items[index].offset != call->offset)
        return 0;
    /* A realigned stack may have any alignment, and no return validates its depth. */
    const Abi *abi = analysis->context.abi;
    const bool is_applied =
        !cleanups->items[index].requires_alignment ||
        (state_get_register(&analysis->state, abi->stack_pointer).base == VALUE_BASE_CFA &&
         state_is_aligned(&analysis->state, abi));
    return is_applied ? cleanups->items[index].popped_bytes : 0;
}

static void execute_callee(FrameAnalysis *analysis, const Instruction *call)
{
    AbstractState *state = &analysis->state;
    analysis->context.address = analysis->disassembly->code.address + call->offset;
    const RegisterSet needed = state_get_needed_scratch(state, &analysis->context);
    state_leave_call(state, &analysis->context,
                     needed ? needed & callee_get_unclobbered(analysis->disassembly, call) : 0);
    analysis->popped_bytes =
        analysis->cleanups.count ? analysis_get_popped_bytes(analysis, call) : 0;
    state_adjust_sp(state, analysis->context.abi, analysis->popped_bytes);
}

static inline unsigned execute_operations(FrameAnalysis *analysis, const Instruction *instruction)
{
    ExecutionContext *context = &analysis->context;
    context->address = analysis->disassembly->code.address + instruction->offset;
    if (instruction_calls_millicode(instruction))
        return millicode_execute(&analysis->state, analysis->disassembly, instruction, context);
    state_execute(&analysis->state, instruction, context);
    return 0;
}

unsigned analysis_execute(FrameAnalysis *analysis, const Instruction *instruction)
{
    if (instruction->flow == FLOW_CALL)
        execute_callee(analysis, instruction);
    return state_is_affected(&analysis->state, instruction, &analysis->context)
               ? execute_operations(analysis, instruction)
               : 0;
}

/* Most calls of a function are made in one frame. */
static unsigned get_cached_call_flags(FrameAnalysis *analysis)
{
    const uint32_t frame_id = analysis->state.summary.frame_id;
    if (!frame_id || frame_id != analysis->call_flags_frame_id) {
        analysis->call_flags_frame_id = frame_id;
        analysis->call_flags = get_call_flags(&analysis->state, &analysis->context);
    }
    return analysis->call_flags;
}

static void interpret_block(FrameAnalysis *analysis, uint32_t index)
{
    const BasicBlock *block = &analysis->cfg.blocks.items[index];
    BlockInfo *info = &analysis->block_info.items[index];
    AbstractState *state = &analysis->state;
    const uint32_t frame_id = state->summary.frame_id;
    analysis_enter_block(analysis, block);
    RegisterSet unmodified = state->summary.unmodified;

    const Instruction *instruction = block_get_first(block, analysis->disassembly);
    const Instruction *const end = instruction + block->instruction_count;
    instruction = skip_irrelevant_instructions(analysis, instruction, end, UINT32_MAX);
    if (instruction == end && end[-1].flow != FLOW_RETURN && !block->is_on_new_stack) {
        info->unmodified = unmodified;
        info->frame_id = frame_id;
        info->frame_pointer_clobber = NO_INSTRUCTION;
        return;
    }
    FramePointerTracker tracker = fp_tracker_start(state, analysis->context.abi);
    for (; instruction < end;
         instruction = skip_irrelevant_instructions(analysis, instruction + 1, end, UINT32_MAX)) {
        if (instruction->flow == FLOW_PADDING) {
            info->has_conditional_epilogue |= is_conditional_epilogue(instruction);
            continue;
        }
        if (instruction->flow == FLOW_CALL) {
            state_enter_call(state, &analysis->context);
            tracker.call_flags |= get_cached_call_flags(analysis);
            execute_callee(analysis, instruction);
        }
        if (instruction->flow != FLOW_CALL ||
            state_is_affected(state, instruction, &analysis->context))
            analysis->budget -= execute_operations(analysis, instruction);
        unmodified &= state->summary.unmodified;
        fp_tracker_update(&tracker, analysis, instruction);
    }
    fp_tracker_finish(&tracker, analysis, index);
    info->unmodified = unmodified;
    info->frame_id = state->summary.frame_id == frame_id ? frame_id : 0;
}

void analysis_replay_block(FrameAnalysis *analysis, uint32_t index, InstructionVisitor *visit,
                           void *context)
{
    const Disassembly *disassembly = analysis->disassembly;
    const BasicBlock *block = &analysis->cfg.blocks.items[index];
    analysis_load_state(analysis, analysis->block_info.items[index].state);
    analysis_enter_block(analysis, block);
    for (const Instruction *instruction = block_get_first(block, disassembly);
         instruction <= block_get_last(block, disassembly); instruction++) {
        if (instruction->flow == FLOW_PADDING)
            continue;
        if (instruction->flow == FLOW_CALL)
            state_enter_call(&analysis->state, &analysis->context);
        visit(context, &(InstructionState){instruction, &analysis->state,
                                           disassembly->code.address + instruction->offset});
        analysis_execute(analysis, instruction);
    }
}

/* Following its edges */

/* A compiler may know that a call does not return here, although its callee can. */
static EdgeKind classify_return_edge(const FrameAnalysis *analysis, const Instruction *call,
                                     const BasicBlock *next)
{
    if (analysis->disassembly->is_assembly && call->flow == FLOW_CALL &&
        callee_get_return(analysis->disassembly, call).kind == RETURN_KNOWN)
        return EDGE_STRONG;
    return next->has_predecessor || next->is_case ? EDGE_WEAK_DEFERRED : EDGE_WEAK;
}

static void enter_subroutine(FrameAnalysis *analysis, uint32_t index, const Instruction *call)
{
    const Abi *abi = analysis->context.abi;
    state_adjust_sp(&analysis->state, abi, -abi->pushed_by_call);
    analysis_propagate(analysis,
                       cfg_find_block(&analysis->cfg, analysis->disassembly, call->target), index,
                       EDGE_STRONG);
    state_adjust_sp(&analysis->state, abi, abi->pushed_by_call);
}

/* Only the last call of a call site is known to throw. For the others, the compiler need not keep
 * DW_CFA_GNU_args_size up to date. */
static void enter_landing_pad(FrameAnalysis *analysis, uint32_t index, const Instruction *call)
{
    const Abi *abi = analysis->context.abi;
    const ExceptionEdges *edges = analysis->input.exception_edges;
    const uint64_t end = analysis->disassembly->code.address + instruction_get_end(call);
    state_adjust_sp(&analysis->state, abi,
                    exception_edges_get_argument_size(edges, end - 1) - analysis->popped_bytes);
    for (RegisterSet remaining = abi->landing_pad_registers; remaining; remaining &= remaining - 1)
        state_set_register(&analysis->state, (Register)__builtin_ctzll(remaining),
                           (AbstractValue){});
    const BasicBlock *block = &analysis->cfg.blocks.items[index];
    analysis_propagate(analysis, block->target, index,
                       block->ends_call_site ? EDGE_WEAK : EDGE_WEAK_DEFERRED);
}

static void propagate_call_edges(FrameAnalysis *analysis, uint32_t index, const Instruction *call)
{
    const BasicBlock *block = &analysis->cfg.blocks.items[index];
    if (block->fallthrough != NO_BLOCK && !block->ends_thread)
        analysis_propagate(
            analysis, block->fallthrough, index,
            classify_return_edge(analysis, call, &analysis->cfg.blocks.items[block->fallthrough]));
    if (call->flow != FLOW_CALL)
        return;
    if (analysis->input.inlines_subroutines &&
        disassembly_is_local_call(analysis->disassembly, call))
        enter_subroutine(analysis, index, call);
    if (block->target != NO_BLOCK)
        enter_landing_pad(analysis, index, call);
}

/*
 * Joins analysis->state with that of the other jumps through `table`, as an interpreter has
 * hundreds. Returns false if the targets already have the result.
 */
static bool join_table_state(FrameAnalysis *analysis, const JumpTable *table)
{
    TableState *joined = &analysis->table_states.items[table->first_target];
    if (joined->state != NO_STATE && joined->origin == analysis->origin) {
        state_load(&analysis->other_state, &analysis->pool, joined->state);
        const Register sp = analysis->context.abi->stack_pointer;
        if (!value_equals(state_get_register(&analysis->state, sp),
                          state_get_register(&analysis->other_state, sp)))
            return true;
        if (!state_meet(&analysis->other_state, &analysis->state, &analysis->context))
            return false;
        analysis_load_state(analysis, state_save(&analysis->other_state, &analysis->pool));
    }
    *joined = (TableState){analysis_save_state(analysis), analysis->origin};
    return true;
}

/* A compiler points the entries for impossible values at any label. */
static void propagate_table_edges(FrameAnalysis *analysis, uint32_t index, const JumpTable *table)
{
    const Disassembly *disassembly = analysis->disassembly;
    if (!join_table_state(analysis, table))
        return;
    analysis->budget -= table->target_count / TABLE_TARGETS_PER_BUDGET_UNIT;
    for (uint32_t i = 0; i < table->target_count; i++) {
        const uint32_t target = cfg_find_block(
            &analysis->cfg, disassembly, disassembly->jump_targets.items[table->first_target + i]);
        if (target == NO_BLOCK)
            continue;
        const BasicBlock *block = &analysis->cfg.blocks.items[target];
        analysis_propagate(analysis, target, index,
                           disassembly->is_assembly                          ? EDGE_STRONG
                           : block->has_predecessor || block->is_landing_pad ? EDGE_WEAK_DEFERRED
                                                                             : EDGE_WEAK);
    }
}

/* Returns the register that a probe loop compares the stack pointer with, in or before `branch`; or
 * NO_REGISTER. */
static Register find_probe_limit(const BasicBlock *block, const Instruction *branch)
{
    for (uint32_t distance = 0; distance <= 2 && distance < block->instruction_count; distance++) {
        const Instruction *previous = branch - distance;
        if (previous->operation_count == 1 && previous->operations[0].kind == OP_COMPARE)
            return previous->operations[0].other;
    }
    return NO_REGISTER;
}

/* Where a stack probe loop ends, the stack pointer equals the limit that it was compared with. */
static void propagate_equality_branch(FrameAnalysis *analysis, uint32_t index,
                                      const Instruction *branch)
{
    const BasicBlock *block = &analysis->cfg.blocks.items[index];
    const bool jumps_if_equal = branch->flow == FLOW_BRANCH_IF_EQUAL;
    const AbstractValue limit =
        state_get_register(&analysis->state, find_probe_limit(block, branch));
    analysis_propagate(analysis, jumps_if_equal ? block->fallthrough : block->target, index,
                       EDGE_STRONG);
    if (limit.base == VALUE_BASE_CFA)
        state_set_register(&analysis->state, analysis->context.abi->stack_pointer, limit);
    analysis_propagate(analysis, jumps_if_equal ? block->target : block->fallthrough, index,
                       EDGE_STRONG);
}

static BlockExitKind classify_return(const AbstractState *state, const Abi *abi)
{
    if (!state_has_frame(state, abi))
        return EXIT_BALANCED;
    return state_get_register(state, abi->stack_pointer).base == VALUE_BASE_CFA ? EXIT_UNBALANCED
                                                                                : EXIT_OTHER;
}

static void propagate_to_successors(FrameAnalysis *analysis, uint32_t index)
{
    const BasicBlock *block = &analysis->cfg.blocks.items[index];
    const Instruction *last = block_get_last(block, analysis->disassembly);
    BlockInfo *info = &analysis->block_info.items[index];
    const Abi *abi = analysis->context.abi;
    if (last->flow == FLOW_CALL || last->flow == FLOW_SYSTEM_CALL) {
        if (block->fallthrough == NO_BLOCK)
            info->exit_state = analysis_save_state(analysis);
        const JumpTable *retpoline = disassembly_find_jump_table(analysis->disassembly, last);
        if (retpoline)
            propagate_table_edges(analysis, index, retpoline);
        propagate_call_edges(analysis, index, last);
    } else if (last->target_kind >= TARGET_SLOT) {
        info->exit_state = analysis_save_state(analysis);
        analysis_propagate(analysis, block->fallthrough, index, EDGE_STRONG);
        const JumpTable *table = disassembly_find_jump_table(analysis->disassembly, last);
        if (table)
            propagate_table_edges(analysis, index, table);
        else if (last->target_kind != TARGET_SLOT)
            info->exit =
                state_has_frame(&analysis->state, abi) ? EXIT_UNKNOWN_JUMP : EXIT_TAIL_JUMP;
    } else if (last->flow == FLOW_INVALID) {
        info->exit = EXIT_INVALID;
    } else if (last->flow == FLOW_RETURN) {
        info->exit = classify_return(&analysis->state, abi);
        analysis->origins.items[info->origin].is_confirmed |= info->exit == EXIT_BALANCED;
        analysis->origins.items[info->origin].is_refuted |= info->exit == EXIT_UNBALANCED;
    } else if (analysis->cfg.compares_stack_pointer && block->target != NO_BLOCK &&
               (last->flow == FLOW_BRANCH_IF_EQUAL || last->flow == FLOW_BRANCH_IF_NOT_EQUAL)) {
        propagate_equality_branch(analysis, index, last);
    } else {
        if (last->flow == FLOW_TRAP ||
            (last->target_kind == TARGET_DIRECT && block->target == NO_BLOCK))
            info->exit_state = analysis_save_state(analysis);
        analysis_propagate(analysis, block->fallthrough, index, EDGE_STRONG);
        analysis_propagate(analysis, block->target, index, EDGE_STRONG);
    }
}

bool analysis_solve(FrameAnalysis *analysis)
{
    for (size_t applied_count = 0; analysis->budget >= 0 && !analysis->must_restart;) {
        if (worklist_is_empty(&analysis->worklist)) {
            if (applied_count == analysis->deferred_edges.count)
                break;
            const DeferredEdge edge = analysis->deferred_edges.items[applied_count++];
            analysis_load_state(analysis, edge.state);
            analysis->origin = edge.origin;
            analysis_propagate(analysis, edge.block, edge.source, EDGE_WEAK);
            continue;
        }
        const uint32_t index = worklist_pop(&analysis->worklist);
        BlockInfo *info = &analysis->block_info.items[index];
        info->is_queued = false;
        analysis_load_state(analysis, info->state);
        analysis->origin = info->origin;
        interpret_block(analysis, index);
        propagate_to_successors(analysis, index);
        analysis->budget -= analysis->cfg.blocks.items[index].instruction_count;
        if (analysis->pool.count + analysis->deferred_edges.count > MAX_POOL_WORDS)
            analysis->budget = -1;
    }
    analysis->deferred_edges.count = 0;
    return analysis->budget >= 0 && !analysis->must_restart;
}
