/* Seeds the blocks that no edge reaches. The state of such a block is a hypothesis, which is
 * withdrawn if the code refutes it. */
#include "../cfg/entry_points.h"
#include "base/sort.h"
#include "entry_states.h"

/* The budget per instruction that must remain for a trial, so that it cannot exhaust the budget. */
constexpr int64_t MIN_TRIAL_BUDGET = 12;

/* The states from which an unreached block may be entered; each may be NO_STATE. */
typedef struct {
    StateId at_jump; /* an indirect jump with unknown targets */
    StateId at_call; /* the call with the complete frame and the fewest arguments on the stack */
    bool has_call_state;
} Hypotheses;

static bool is_unreached(const FrameAnalysis *analysis, uint32_t block)
{
    return block != NO_BLOCK && analysis->block_info.items[block].state == NO_STATE;
}

static bool can_start_trial(const FrameAnalysis *analysis)
{
    return !analysis->must_restart &&
           analysis->budget > MIN_TRIAL_BUDGET * (int64_t)analysis->disassembly->instructions.count;
}

typedef struct {
    const Abi *abi;
    bool is_found;
} InstructionSearch;

static void find_frameless_call(void *context, const InstructionState *step)
{
    InstructionSearch *search = context;
    search->is_found |=
        step->instruction->flow == FLOW_CALL && !state_has_frame(step->state, search->abi);
}

/* Compiled code calls, or jumps into its fragment, only with a frame. */
static bool trial_lacks_frame(FrameAnalysis *analysis)
{
    const Disassembly *disassembly = analysis->disassembly;
    const Program *program = disassembly->program;
    vec_each (index, &analysis->trial_blocks) {
        const BlockInfo *info = &analysis->block_info.items[*index];
        InstructionSearch search = {analysis->context.abi, false};
        if (info->call_flags)
            analysis_replay_block(analysis, *index, find_frameless_call, &search);
        if (search.is_found)
            return true;
        const Instruction *last = block_get_last(&analysis->cfg.blocks.items[*index], disassembly);
        if (info->exit_state == NO_STATE || last->flow != FLOW_JUMP ||
            last->target_kind != TARGET_DIRECT)
            continue;
        const Function *target = program->find_function(program->context, last->target);
        analysis_load_state(analysis, info->exit_state);
        if (target && !state_has_frame(&analysis->state, analysis->context.abi) &&
            program->is_fragment_of(program->context, target, disassembly->region->functions))
            return true;
    }
    return false;
}

/* The cases of a dispatch loop jump on at the stack depth at which they are entered. */
static bool trial_dispatches_at_other_depth(FrameAnalysis *analysis, AbstractValue entry_stack)
{
    vec_each (index, &analysis->trial_blocks) {
        const BlockInfo *info = &analysis->block_info.items[*index];
        if (info->exit != EXIT_UNKNOWN_JUMP)
            continue;
        analysis_load_state(analysis, info->exit_state);
        const AbstractValue stack =
            state_get_register(&analysis->state, analysis->context.abi->stack_pointer);
        if (stack.base == entry_stack.base && stack.offset < entry_stack.offset)
            return true;
    }
    return false;
}

/* Without its LSDA, a landing pad would get the state of an indirect tail call, and an entry point
 * of an interpreter that of its dispatch. */
static bool refutes_jump_origin(FrameAnalysis *analysis, AbstractValue entry_stack, bool has_frame)
{
    return (!analysis->disassembly->is_assembly && trial_lacks_frame(analysis)) ||
           (has_frame && trial_dispatches_at_other_depth(analysis, entry_stack));
}

static void find_skipped_restore(void *context, const InstructionState *step)
{
    InstructionSearch *search = context;
    for (RegisterSet remaining = step->instruction->flow == FLOW_RETURN ? search->abi->callee_saved
                                                                        : 0;
         remaining; remaining &= remaining - 1) {
        const Register reg = (Register)__builtin_ctzll(remaining);
        const AbstractValue value = state_get_register(step->state, reg);
        search->is_found |= !value_is_entry(value, reg, search->abi) &&
                            state_find_save(step->state, reg, search->abi);
    }
}

/* Whether a return leaves a saved register unrestored, so the frame is that of another function. */
static bool trial_skips_restore(FrameAnalysis *analysis)
{
    InstructionSearch search = {analysis->context.abi, false};
    vec_each (index, &analysis->trial_blocks)
        if (analysis->block_info.items[*index].exit == EXIT_BALANCED)
            analysis_replay_block(analysis, *index, find_skipped_restore, &search);
    return search.is_found;
}

/* When a trial is withdrawn. */
typedef enum {
    WITHDRAW_NEVER,
    WITHDRAW_IF_REFUTED,
    WITHDRAW_UNLESS_CONFIRMED
} WithdrawalPolicy;

/* Propagates analysis->state from `block`. Returns false if it undoes that by `policy`. */
static bool try_origin(FrameAnalysis *analysis, uint32_t block, OriginKind kind,
                       WithdrawalPolicy policy)
{
    if (!can_start_trial(analysis))
        return true;
    const size_t side_entry_count = analysis->side_entries.count;
    const AbstractValue stack =
        state_get_register(&analysis->state, analysis->context.abi->stack_pointer);
    const bool has_frame = state_has_frame(&analysis->state, analysis->context.abi);
    analysis->is_trial = true;
    analysis->trial_blocks.count = 0;
    analysis_begin_origin(analysis, block, kind);
    analysis_propagate(analysis, block, NO_BLOCK, EDGE_STRONG);
    if (!analysis_solve(analysis) || policy == WITHDRAW_NEVER)
        return true;
    const StateOrigin *origin = vec_last(&analysis->origins);
    if (!origin->is_refuted &&
        (policy == WITHDRAW_UNLESS_CONFIRMED
             ? origin->is_confirmed && !trial_skips_restore(analysis)
             : kind != ORIGIN_JUMP || !refutes_jump_origin(analysis, stack, has_frame)))
        return true;
    vec_each (index, &analysis->trial_blocks)
        block_info_reset(&analysis->block_info.items[*index]);
    analysis->side_entries.count = side_entry_count;
    *vec_last(&analysis->origins) = (StateOrigin){.block = NO_BLOCK, .kind = ORIGIN_RESUMPTION};
    return false;
}

static bool try_entry(FrameAnalysis *analysis, uint32_t block, bool may_fail)
{
    analysis_load_entry_state(analysis);
    return try_origin(analysis, block, ORIGIN_ENTRY,
                      may_fail ? WITHDRAW_IF_REFUTED : WITHDRAW_NEVER);
}

static bool try_state(FrameAnalysis *analysis, uint32_t block, OriginKind kind, StateId state)
{
    if (state == NO_STATE)
        return false;
    analysis_load_state(analysis, state);
    if (kind == ORIGIN_RESUMPTION)
        state_leave_call(&analysis->state, &analysis->context, 0);
    state_keep_only_frame(&analysis->state, &analysis->context);
    return try_origin(analysis, block, kind, WITHDRAW_IF_REFUTED);
}

static StateId find_jump_state(FrameAnalysis *analysis)
{
    StateId state = NO_STATE;
    analysis->budget -= (int64_t)analysis->block_info.count / 8;
    vec_each (info, &analysis->block_info) {
        if (info->exit == EXIT_UNKNOWN_JUMP)
            return info->exit_state;
        if (info->exit == EXIT_TAIL_JUMP)
            state = info->exit_state;
    }
    return state;
}

typedef struct {
    AbstractState state;
    const ExecutionContext *context;
    int64_t rank;        /* of `state`; see rank_call_state */
    int32_t call_offset; /* of the stack pointer at the last call */
    bool is_found;
    bool follows_call; /* in the current block */
} CallStateSearch;

/* Orders by the number of saved registers, then by a dynamic stack, then by the fewest arguments.
 * Other slots do not count, since AnalysisInput.extra_registers affects those. */
static int64_t rank_call_state(const AbstractState *state, const ExecutionContext *context)
{
    constexpr int OFFSET_BITS = 32;
    int64_t save_count = 0;
    for (RegisterSet remaining = context->preserved; remaining; remaining &= remaining - 1)
        save_count +=
            state_find_save(state, (Register)__builtin_ctzll(remaining), context->abi) != nullptr;
    const AbstractValue stack = state_get_register(state, context->abi->stack_pointer);
    return ((2 * save_count + (stack.base != VALUE_BASE_CFA)) << OFFSET_BITS) + stack.offset;
}

static void add_call_state(CallStateSearch *search, const AbstractState *state)
{
    const int64_t rank = rank_call_state(state, search->context);
    if (!search->is_found || rank > search->rank) {
        search->state = *state;
        search->rank = rank;
    }
    search->is_found = true;
}

/* Between two calls, the stack has no arguments where it starts to grow again. */
static void compare_call_state(void *context, const InstructionState *step)
{
    constexpr int ARGUMENT_ALIGNMENT = 16;
    CallStateSearch *search = context;
    const Abi *abi = search->context->abi;
    const bool is_call = step->instruction->flow == FLOW_CALL;
    search->follows_call |= is_call;
    if (is_call)
        search->call_offset = state_get_register(step->state, abi->stack_pointer).offset;
    const int64_t popped_bytes =
        (int64_t)state_get_register(step->state, abi->stack_pointer).offset - search->call_offset;
    if (search->follows_call && state_has_frame(step->state, abi) &&
        (is_call || (instruction_get_stack_delta(step->instruction, abi->stack_pointer) < 0 &&
                     popped_bytes % ARGUMENT_ALIGNMENT == 0)))
        add_call_state(search, step->state);
}

static StateId get_call_state(FrameAnalysis *analysis, Hypotheses *hypotheses)
{
    if (hypotheses->has_call_state)
        return hypotheses->at_call;
    hypotheses->has_call_state = true;
    CallStateSearch search = {.context = &analysis->context};
    for (uint32_t block = 0; block < analysis->block_info.count; block++) {
        search.follows_call = false;
        if (analysis->block_info.items[block].call_flags & CALLS_WITH_FRAME)
            analysis_replay_block(analysis, block, compare_call_state, &search);
    }
    for (size_t i = 0;
         analysis->input.entry == ENTRY_FRAGMENT && i < analysis->input.incoming_edges.count; i++) {
        analysis_load_edge_state(analysis, &analysis->input.incoming_edges.items[i]);
        add_call_state(&search, &analysis->state);
    }
    if (search.is_found)
        hypotheses->at_call = state_save(&search.state, &analysis->pool);
    return hypotheses->at_call;
}

/* Returns the state after a noreturn call that directly precedes `block`, or NO_STATE. */
static StateId get_state_after_call(const FrameAnalysis *analysis, uint32_t block)
{
    const uint32_t previous = analysis->cfg.blocks.items[block].preceding_call;
    return previous == NO_BLOCK ? NO_STATE : analysis->block_info.items[previous].exit_state;
}

/* Dead code after a call pops its arguments first. A landing pad starts without arguments. */
static bool prefers_call_state(FrameAnalysis *analysis, uint32_t block, StateId after_call,
                               StateId at_call)
{
    const Instruction *first =
        block_get_first(&analysis->cfg.blocks.items[block], analysis->disassembly);
    if (after_call == NO_STATE || at_call == NO_STATE ||
        instruction_get_stack_delta(first, analysis->context.abi->stack_pointer) > 0)
        return false;
    analysis_load_state(analysis, after_call);
    const int64_t rank = rank_call_state(&analysis->state, &analysis->context);
    analysis_load_state(analysis, at_call);
    return rank_call_state(&analysis->state, &analysis->context) > rank;
}

/* The indirect jumps of a group, by address, and the states at them. */
typedef struct {
    uint64_t offset;
    StateId state;
} IndirectJump;

typedef VEC(IndirectJump) IndirectJumps;

static void collect_indirect_jumps(const FrameAnalysis *analysis, IndirectJumps *jumps)
{
    jumps->count = 0;
    for (size_t i = 0; i < analysis->block_info.count; i++) {
        const BlockInfo *info = &analysis->block_info.items[i];
        if (info->exit == EXIT_UNKNOWN_JUMP || info->exit == EXIT_TAIL_JUMP)
            vec_push(jumps, {analysis->cfg.blocks.items[i].offset, info->exit_state});
    }
    vec_sort_by(jumps, offset);
}

/* Tries the frames of `jumps` at `block`, starting with the preceding jump, until one is confirmed.
 */
static void seed_label(FrameAnalysis *analysis, uint32_t block, const IndirectJumps *jumps)
{
    constexpr size_t MAX_COMPARED_JUMPS = 64;
    AbstractValue previous_stack = {};
    size_t before = vec_lower_bound(jumps, offset, analysis->cfg.blocks.items[block].offset),
           after = before;
    for (size_t i = 0; i < MAX_COMPARED_JUMPS && i < jumps->count; i++) {
        const bool is_before = before > 0 && (i % 2 == 0 || after == jumps->count);
        analysis_load_state(analysis, jumps->items[is_before ? --before : after++].state);
        const AbstractValue stack =
            state_get_register(&analysis->state, analysis->context.abi->stack_pointer);
        if (value_equals(stack, previous_stack))
            continue;
        previous_stack = stack;
        state_keep_only_frame(&analysis->state, &analysis->context);
        if (try_origin(analysis, block, ORIGIN_JUMP, WITHDRAW_UNLESS_CONFIRMED))
            return;
    }
}

/* A group has indirect jumps in several frames, so a return or a join must select one. */
static void seed_group_labels(FrameAnalysis *analysis)
{
    constexpr unsigned MAX_LABEL_ROUNDS = 2;
    IndirectJumps jumps = {};
    for (unsigned round = 0; round < MAX_LABEL_ROUNDS; round++) {
        collect_indirect_jumps(analysis, &jumps);
        for (uint32_t index = 0; index < analysis->block_info.count; index++) {
            const BasicBlock *block = &analysis->cfg.blocks.items[index];
            if (is_unreached(analysis, index) && !block->is_padding && !block->has_predecessor)
                seed_label(analysis, index, &jumps);
        }
    }
    vec_free(&jumps);
}

static void seed_unreached_block(FrameAnalysis *analysis, uint32_t index, Hypotheses *hypotheses)
{
    const BasicBlock *block = &analysis->cfg.blocks.items[index];
    if (!block->is_landing_pad) {
        if (hypotheses->at_jump == NO_STATE)
            hypotheses->at_jump = find_jump_state(analysis);
        if (try_state(analysis, index, ORIGIN_JUMP, hypotheses->at_jump))
            return;
    }
    const StateId after_call = get_state_after_call(analysis, index),
                  at_call = get_call_state(analysis, hypotheses);
    const bool is_swapped = prefers_call_state(analysis, index, after_call, at_call);
    if (!try_state(analysis, index, ORIGIN_RESUMPTION, is_swapped ? at_call : after_call) &&
        !try_state(analysis, index, ORIGIN_RESUMPTION, is_swapped ? after_call : at_call)) {
        analysis_load_entry_state(analysis);
        try_origin(analysis, index, ORIGIN_RESUMPTION, WITHDRAW_IF_REFUTED);
    }
}

/* Every entry of a PLT is a call target, and so is a subroutine inside a function. */
static bool is_call_target(const FrameAnalysis *analysis, const BasicBlock *block)
{
    const uint64_t address = analysis->disassembly->code.address + block->offset;
    return block->is_called ||
           (!block->has_predecessor && !block->is_padding &&
            region_find_function(analysis->disassembly->region, address)->is_stub);
}

static void seed_call_target(FrameAnalysis *analysis, uint32_t index)
{
    const BasicBlock *block = &analysis->cfg.blocks.items[index];
    const uint64_t address = analysis->disassembly->code.address + block->offset;
    const bool is_function =
        region_find_function(analysis->disassembly->region, address)->code.start == address;
    if (block->is_called && !is_function && analysis->input.inlines_subroutines)
        return;
    const size_t origin = analysis->origins.count;
    try_entry(analysis, index, !block->is_called);
    if (block->is_called && is_function && origin < analysis->origins.count)
        analysis->origins.items[origin].is_confirmed = true;
}

/* Seeds the starts of the region's functions, except those of fragments. */
static void seed_functions(FrameAnalysis *analysis, bool has_predecessor, bool may_fail)
{
    const Region *region = analysis->disassembly->region;
    for (size_t i = analysis->input.entry == ENTRY_FRAGMENT; i < region->function_count; i++) {
        const uint32_t block = i ? analysis_find_block(analysis, region->functions[i].code.start)
                                 : analysis_find_start_block(analysis);
        if (is_unreached(analysis, block) &&
            analysis->cfg.blocks.items[block].has_predecessor == has_predecessor &&
            !function_is_adjacent_fragment(analysis->disassembly, &region->functions[i]))
            try_entry(analysis, block, may_fail);
    }
}

static void seed_assumed_edges(FrameAnalysis *analysis)
{
    const RegionEdgeSpan edges = analysis->input.incoming_edges;
    for (size_t i = edges.count; i-- > 0;) {
        const InterRegionEdge *edge = &edges.items[i];
        const uint32_t block = edge_may_be_spurious(analysis, edge)
                                   ? analysis_find_start_block(analysis)
                                   : analysis_find_block(analysis, edge->target);
        if (!is_unreached(analysis, block))
            continue;
        analysis_load_edge_state(analysis, edge);
        const size_t origin = analysis->origins.count;
        if (try_origin(analysis, block, edge->origin, WITHDRAW_IF_REFUTED) &&
            origin < analysis->origins.count)
            analysis->origins.items[origin].matches_row =
                edge->matches_row && (edge->is_feasible || !edge_may_be_spurious(analysis, edge));
    }
}

static bool has_unreached_block(const FrameAnalysis *analysis)
{
    for (uint32_t block = 0; block < analysis->block_info.count; block++)
        if (is_unreached(analysis, block) && !analysis->cfg.blocks.items[block].is_padding)
            return true;
    return false;
}

/* Blocks with predecessors come last in each step, so that they get their state from those. */
void seed_hypotheses(FrameAnalysis *analysis)
{
    if (!has_unreached_block(analysis))
        return;
    const BasicBlock *blocks = analysis->cfg.blocks.items;
    seed_assumed_edges(analysis);
    for (uint32_t block = 0; block < analysis->block_info.count; block++)
        if (is_unreached(analysis, block) && is_call_target(analysis, &blocks[block]))
            seed_call_target(analysis, block);
    seed_functions(analysis, false, true);
    seed_functions(analysis, true, true);
    if (region_is_group(analysis->disassembly->region))
        seed_group_labels(analysis);

    Hypotheses hypotheses = {NO_STATE, NO_STATE, false};
    for (int is_linked = 0; is_linked <= 1; is_linked++) {
        for (uint32_t block = 0; block < analysis->block_info.count; block++)
            if (is_unreached(analysis, block) && !blocks[block].is_padding &&
                (blocks[block].has_predecessor || blocks[block].is_case ||
                 blocks[block].is_landing_pad) == is_linked &&
                can_start_trial(analysis))
                seed_unreached_block(analysis, block, &hypotheses);
        seed_functions(analysis, is_linked, false);
    }

    /* A jump that appears to be a tail call may be how those blocks are reached, unless they only
     * jump back, as the lazy PLT entries of ppc64 do. */
    bool has_jump_origin = false;
    vec_each (origin, &analysis->origins)
        has_jump_origin |=
            origin->kind == ORIGIN_JUMP && !(blocks[origin->block].instruction_count == 1 &&
                                             blocks[origin->block].target != NO_BLOCK);
    vec_each (info, &analysis->block_info)
        if (has_jump_origin && info->exit == EXIT_TAIL_JUMP)
            info->exit = EXIT_UNKNOWN_JUMP;
}
