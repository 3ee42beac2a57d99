#include "flow/plan_proof.h"

#include "../verify/table_check_internal.h"
#include "flow/derived_plan.h"

/* Bounds the length of a chain of origins that confirm each other. */
constexpr unsigned MAX_CONFIRMATION_ROUNDS = 8;
/* Passes over the blocks. Each follows all edges in one direction, and one against it. */
constexpr unsigned MAX_PROPAGATION_ROUNDS = 64;

static uint64_t get_block_address(const FrameAnalysis *analysis, uint32_t block)
{
    return analysis->disassembly->code.address + analysis->cfg.blocks.items[block].offset;
}

/* A subroutine is called by the region's own code, and a PLT entry by any code. */
static bool is_called_origin(const FrameAnalysis *analysis, const StateOrigin *origin)
{
    if (origin->block == NO_BLOCK || origin->kind != ORIGIN_ENTRY)
        return false;
    const BasicBlock *block = &analysis->cfg.blocks.items[origin->block];
    return block->is_called || (block->offset && analysis->disassembly->region->functions->is_stub);
}

static Range get_block_code(const FrameAnalysis *analysis, uint32_t block)
{
    const Disassembly *disassembly = analysis->disassembly;
    const Instruction *last = block_get_last(&analysis->cfg.blocks.items[block], disassembly);
    return (Range){get_block_address(analysis, block),
                   disassembly->code.address + instruction_get_end(last)};
}

static AbstractValue load_stack_pointer(FrameAnalysis *analysis, StateId state)
{
    analysis_load_state(analysis, state);
    return state_get_register(&analysis->state, analysis->context.abi->stack_pointer);
}

/* Returns the last instruction of `block` if it may jump out of the region. */
static const Instruction *find_exit_jump(const FrameAnalysis *analysis, uint32_t block)
{
    const Disassembly *disassembly = analysis->disassembly;
    const Instruction *last = block_get_last(&analysis->cfg.blocks.items[block], disassembly);
    if (analysis->block_info.items[block].exit_state == NO_STATE || last->flow <= FLOW_CALL ||
        last->flow > FLOW_JUMP)
        return nullptr;
    return last->target_kind == TARGET_DIRECT && disassembly_contains(disassembly, last->target)
               ? nullptr
               : last;
}

/* A tail call of an import needs the stack pointer of the entry, as a return does. */
static void confirm_by_tail_calls(FrameAnalysis *analysis, bool *is_confirmed)
{
    const Disassembly *disassembly = analysis->disassembly;
    const Program *program = disassembly->program;
    for (uint32_t block = 0; block < analysis->block_info.count; block++) {
        const Instruction *jump = find_exit_jump(analysis, block);
        if (!jump)
            continue;
        const BlockInfo *info = &analysis->block_info.items[block];
        const Function *target = jump->target_kind == TARGET_DIRECT
                                     ? program->find_function(program->context, jump->target)
                                     : nullptr;
        analysis_load_state(analysis, info->exit_state);
        if (!state_has_frame(&analysis->state, analysis->context.abi) &&
            (jump->target_kind == TARGET_SLOT || (target && target->is_stub) ||
             (!target && disassembly->region->functions->is_stub)))
            is_confirmed[info->origin] = true;
    }
}

typedef struct {
    const Abi *abi;
    AbstractValue stack_pointer; /* of the calls so far */
    bool has_call, is_fixed;
} CallDepth;

static void compare_call_depth(void *context, const InstructionState *step)
{
    CallDepth *depth = context;
    if (step->instruction->flow != FLOW_CALL)
        return;
    const AbstractValue stack = state_get_register(step->state, depth->abi->stack_pointer);
    depth->is_fixed =
        stack.base == VALUE_BASE_CFA &&
        (!depth->has_call || (depth->is_fixed && value_equals(stack, depth->stack_pointer)));
    depth->stack_pointer = stack;
    depth->has_call = true;
}

/* A block that no jump reaches is dead, or a runtime resumes a call there. If all calls are made at
 * one stack depth, it does not matter which. */
static void confirm_by_fixed_frame(FrameAnalysis *analysis, bool *is_confirmed)
{
    bool has_resumption = false;
    for (size_t i = 0; i < analysis->origins.count; i++)
        has_resumption |= analysis->origins.items[i].kind == ORIGIN_RESUMPTION && !is_confirmed[i];
    CallDepth depth = {.abi = analysis->context.abi};
    if (has_resumption)
        analysis_visit_all(analysis, compare_call_depth, &depth);
    for (size_t i = 0; depth.is_fixed && i < analysis->origins.count; i++) {
        const StateOrigin *origin = &analysis->origins.items[i];
        if (origin->kind != ORIGIN_RESUMPTION || origin->block == NO_BLOCK)
            continue;
        const StateId state = analysis->block_info.items[origin->block].state;
        is_confirmed[i] |= state != NO_STATE &&
                           value_equals(load_stack_pointer(analysis, state), depth.stack_pointer);
    }
}

/* Two origins whose paths join with the same stack pointer are both right or both wrong. */
static void confirm_by_joins(FrameAnalysis *analysis, bool *is_confirmed)
{
    bool has_changed = true;
    for (unsigned round = 0; has_changed && round < MAX_CONFIRMATION_ROUNDS; round++) {
        has_changed = false;
        vec_each (entry, &analysis->side_entries) {
            const BlockInfo *info = &analysis->block_info.items[entry->block];
            if (info->state == NO_STATE ||
                is_confirmed[entry->origin] == is_confirmed[info->origin])
                continue;
            const AbstractValue incoming = load_stack_pointer(analysis, entry->state);
            if (value_is_on_stack(incoming) &&
                value_equals(incoming, load_stack_pointer(analysis, info->state)))
                has_changed = is_confirmed[entry->origin] = is_confirmed[info->origin] = true;
        }
    }
}

static void add_fact(FrameAnalysis *analysis, const bool *is_confirmed, SideEntry path,
                     uint64_t address, PlanProof *proof)
{
    const StateOrigin *origin = &analysis->origins.items[path.origin];
    if (path.state == NO_STATE || origin->is_refuted || origin->kind == ORIGIN_RESUMPTION)
        return;
    const AbstractValue stack = load_stack_pointer(analysis, path.state);
    if (value_is_on_stack(stack))
        vec_push(&proof->facts,
                 {address, stack,
                  is_confirmed[path.origin] ? NO_ASSUMPTION
                                            : get_block_address(analysis, origin->block)});
}

static void add_block_fact(FrameAnalysis *analysis, const bool *is_confirmed, uint32_t block,
                           PlanProof *proof)
{
    if (block == NO_BLOCK)
        return;
    const BlockInfo *info = &analysis->block_info.items[block];
    add_fact(analysis, is_confirmed, (SideEntry){.origin = info->origin, .state = info->state},
             get_block_address(analysis, block), proof);
}

static void collect_facts(FrameAnalysis *analysis, const bool *is_confirmed, PlanProof *proof)
{
    const RegionEdgeSpan edges = analysis->input.incoming_edges;
    for (size_t i = 0; i < edges.count; i++)
        add_block_fact(analysis, is_confirmed,
                       cfg_find_block(&analysis->cfg, analysis->disassembly, edges.items[i].target),
                       proof);
    vec_each (origin, &analysis->origins)
        add_block_fact(analysis, is_confirmed, origin->block, proof);
    vec_each (entry, &analysis->side_entries) {
        add_block_fact(analysis, is_confirmed, entry->block, proof);
        add_fact(analysis, is_confirmed, *entry, get_block_address(analysis, entry->block), proof);
    }
    for (uint32_t block = 0; block < analysis->block_info.count; block++) {
        const BlockInfo *info = &analysis->block_info.items[block];
        const Instruction *jump = find_exit_jump(analysis, block);
        if (!jump || jump->target_kind != TARGET_DIRECT)
            continue;
        add_fact(analysis, is_confirmed,
                 (SideEntry){.origin = info->origin, .state = info->exit_state}, jump->target,
                 proof);
        if (!analysis->disassembly->is_compiled)
            vec_push(&proof->exits, {get_block_code(analysis, block), jump->target,
                                     load_stack_pointer(analysis, info->exit_state)});
    }
}

/*
 * If all indirect jumps of a function have no frame, their targets have none, whether they are its
 * own labels or other functions. So the origins that reach these jumps confirm each other, and a
 * target that returns confirms them.
 */
static void collect_dispatch_facts(FrameAnalysis *analysis, const bool *is_confirmed,
                                   PlanProof *proof)
{
    const Region *region = analysis->disassembly->region;
    AUTO_FREE bool *jumps_with_frame = mem_alloc(region->function_count, sizeof(bool));
    AUTO_FREE uint64_t *first_jumps = mem_alloc(region->function_count, sizeof(uint64_t));
    for (int adds_facts = 0; adds_facts <= 1; adds_facts++) {
        for (uint32_t block = 0; block < analysis->block_info.count; block++) {
            const BlockInfo *info = &analysis->block_info.items[block];
            if (info->exit != EXIT_UNKNOWN_JUMP && info->exit != EXIT_TAIL_JUMP)
                continue;
            /* No other fact is at the last byte of a jump. */
            const uint64_t address = get_block_code(analysis, block).end - 1;
            const ptrdiff_t function = region_find_function(region, address) - region->functions;
            analysis_load_state(analysis, info->exit_state);
            jumps_with_frame[function] |= state_has_frame(&analysis->state, analysis->context.abi);
            if (!first_jumps[function])
                first_jumps[function] = address;
            if (adds_facts && !jumps_with_frame[function])
                add_fact(analysis, is_confirmed,
                         (SideEntry){.origin = info->origin, .state = info->exit_state},
                         first_jumps[function], proof);
        }
    }
    for (uint32_t i = 0; i < analysis->origins.count; i++) {
        const uint32_t block = analysis->origins.items[i].block;
        if (analysis->origins.items[i].kind != ORIGIN_JUMP || block == NO_BLOCK)
            continue;
        const ptrdiff_t function =
            region_find_function(region, get_block_address(analysis, block)) - region->functions;
        if (first_jumps[function] && !jumps_with_frame[function] &&
            analysis->origins.items[i].is_confirmed)
            add_fact(analysis, is_confirmed,
                     (SideEntry){.origin = i, .state = analysis->block_info.items[block].state},
                     first_jumps[function], proof);
    }
}

/* In a group, each block depends on its own origin. In a function, any may depend on any origin. */
static void add_assumptions(const FrameAnalysis *analysis, bool *is_confirmed, PlanProof *proof)
{
    const Region *region = analysis->disassembly->region;
    const StateOrigin *origins = analysis->origins.items;
    for (uint32_t block = 0; region_is_group(region) && block < analysis->block_info.count;
         block++) {
        const BlockInfo *info = &analysis->block_info.items[block];
        if (info->state != NO_STATE && !is_confirmed[info->origin] &&
            origins[info->origin].kind != ORIGIN_RESUMPTION &&
            !analysis->cfg.blocks.items[block].is_padding)
            vec_push(&proof->assumptions,
                     {get_block_code(analysis, block),
                      get_block_address(analysis, origins[info->origin].block)});
    }
    for (size_t i = 0; i < analysis->origins.count; i++) {
        if (is_confirmed[i] || origins[i].kind == ORIGIN_RESUMPTION)
            continue;
        if (!region_is_group(region))
            vec_push(&proof->assumptions,
                     {region->code, get_block_address(analysis, origins[i].block)});
        is_confirmed[i] = true;
    }
}

/* Afterwards `is_confirmed` also holds for the origins that depend on `proof->assumptions`. */
static void confirm_origins(FrameAnalysis *analysis, bool has_exact_bounds, bool *is_confirmed,
                            PlanProof *proof)
{
    const StateOrigin *origins = analysis->origins.items;
    for (size_t i = 0; i < analysis->origins.count; i++)
        is_confirmed[i] = origins[i].kind == ORIGIN_PROVEN || origins[i].is_confirmed ||
                          origins[i].matches_row || is_called_origin(analysis, &origins[i]);
    confirm_by_tail_calls(analysis, is_confirmed);
    confirm_by_joins(analysis, is_confirmed);
    collect_facts(analysis, is_confirmed, proof);
    collect_dispatch_facts(analysis, is_confirmed, proof);
    add_assumptions(analysis, is_confirmed, proof);
    if (region_is_group(analysis->disassembly->region))
        return;
    if (has_exact_bounds)
        confirm_by_fixed_frame(analysis, is_confirmed);
    confirm_by_joins(analysis, is_confirmed);
}

/* Returns why no state of the region can be relied on, or nullptr. */
static const char *find_region_defect(const FrameAnalysis *analysis)
{
    if (analysis->budget < 0)
        return "the analysis of the function exceeds its budget";
    if (analysis->is_millicode)
        return "the routine modifies the frame of its caller";
    if (analysis->cfg.has_system_call && !analysis->disassembly->has_return &&
        !analysis->disassembly->has_exit_jump && analysis->disassembly->calls.count == 0)
        return "it ends in a system call, as a signal trampoline does";
    return nullptr;
}

typedef struct {
    const Disassembly *disassembly;
    bool is_found;
} ImportCallSearch;

static void find_frameless_import_call(void *context, const InstructionState *step)
{
    ImportCallSearch *search = context;
    const Program *program = search->disassembly->program;
    const Instruction *call = step->instruction;
    if (call->flow != FLOW_CALL || call->target_kind != TARGET_DIRECT ||
        state_has_frame(step->state, search->disassembly->arch->abi))
        return;
    const Function *callee = program->find_function(program->context, call->target);
    search->is_found |= !callee || callee->is_stub;
}

/* A function needs a frame to call an import. Discovered code that does so without one, and does
 * not return, is a landing pad or a fragment. */
static void refute_frameless_callers(FrameAnalysis *analysis, const char **defects)
{
    AUTO_FREE bool *has_return = mem_alloc(analysis->origins.count, sizeof(bool));
    vec_each (info, &analysis->block_info)
        has_return[info->origin] |= info->exit == EXIT_BALANCED;
    for (uint32_t block = 0; block < analysis->block_info.count; block++) {
        const BlockInfo *info = &analysis->block_info.items[block];
        const Function *function =
            region_find_function(analysis->disassembly->region, get_block_address(analysis, block));
        StateOrigin *origin = &analysis->origins.items[info->origin];
        ImportCallSearch search = {analysis->disassembly, false};
        if (info->state != NO_STATE && !has_return[info->origin] && function->is_discovered)
            analysis_replay_block(analysis, block, find_frameless_import_call, &search);
        if (search.is_found) {
            origin->is_refuted = true;
            defects[info->origin] =
                "it calls an import without a frame, so it is a fragment of an unknown function";
        }
    }
}

/* Sets why no state of an origin can be relied on. Outside a group that applies to all origins. */
static const char *find_origin_defects(const FrameAnalysis *analysis, const char **defects)
{
    const char *defect = nullptr;
    for (size_t i = 0; i < analysis->block_info.count; i++) {
        const BlockInfo *info = &analysis->block_info.items[i];
        if (analysis->cfg.blocks.items[i].is_on_new_stack)
            defect = defects[info->origin] =
                "the child of a clone system call runs this code on a new stack";
        else if (info->has_stack_mismatch)
            defect = defects[info->origin] = "paths join with different stack depths";
    }
    return region_is_group(analysis->disassembly->region) ? nullptr : defect;
}

/* Compilers emit a trap after a call that does not return. Only that return could reach it. */
static bool is_trap_after_call(const FrameAnalysis *analysis, const BasicBlock *block)
{
    return block->preceding_call != NO_BLOCK && !block->has_predecessor &&
           block_get_first(block, analysis->disassembly)->flow == FLOW_TRAP;
}

static const char *find_block_defect(const FrameAnalysis *analysis, uint32_t index,
                                     const bool *is_confirmed)
{
    const BlockInfo *info = &analysis->block_info.items[index];
    if (info->state == NO_STATE)
        return "a block has no known predecessor, and no assumed frame fits it";
    const StateOrigin *origin = &analysis->origins.items[info->origin];
    if (origin->is_refuted)
        return "the stack depth at a return or a join contradicts that at the entry";
    if (info->exit == EXIT_INVALID)
        return "control flow reaches an invalid instruction";
    if (is_confirmed[info->origin] ||
        is_trap_after_call(analysis, &analysis->cfg.blocks.items[index]))
        return nullptr;
    return "a block has no known predecessor, and no return or join confirms its frame";
}

static void reject_range(PlanProof *proof, Range code, const char *reason)
{
    for (size_t i = plan_proof_find_block(proof, code.start);
         i < proof->blocks.count && proof->blocks.items[i].code.start < code.end; i++)
        if (!proof->blocks.items[i].reason)
            proof->blocks.items[i].reason = reason;
}

/* Sets `marks` for the successors of marked blocks, or else for the predecessors. Skips `excluded`.
 */
static void propagate_marks(const FrameAnalysis *analysis, bool is_forward, const bool *excluded,
                            bool *marks)
{
    const size_t count = analysis->block_info.count;
    bool has_changed = true;
    for (unsigned round = 0; has_changed && round < MAX_PROPAGATION_ROUNDS; round++) {
        has_changed = false;
        for (size_t i = 0; i < 2 * count; i++) {
            const size_t block = is_forward ? i / 2 : count - 1 - i / 2;
            const BasicBlock *source = &analysis->cfg.blocks.items[block];
            const uint32_t successor = i % 2 ? source->target : source->fallthrough;
            if (successor == NO_BLOCK)
                continue;
            const size_t from = is_forward ? block : successor, to = is_forward ? successor : block;
            if (marks[from] && !marks[to] && !(excluded && excluded[to]))
                has_changed = marks[to] = true;
        }
    }
}

/* Assembly shares code between frames of different sizes. So a block that unproved code reaches may
 * have several stack depths, unless a return determines one. */
static void reject_shared_blocks(const FrameAnalysis *analysis, PlanProof *proof)
{
    const size_t count = analysis->block_info.count;
    AUTO_FREE bool *reaches_return = mem_alloc(count, sizeof(bool));
    AUTO_FREE bool *is_unproved = mem_alloc(count, sizeof(bool));
    for (size_t i = 0; i < count; i++) {
        const BlockInfo *info = &analysis->block_info.items[i];
        reaches_return[i] = info->exit == EXIT_BALANCED;
        is_unproved[i] =
            info->state == NO_STATE
                ? !analysis->cfg.blocks.items[i].is_padding
                : analysis->origins.items[info->origin].is_refuted || info->has_stack_mismatch;
    }
    propagate_marks(analysis, false, nullptr, reaches_return);
    propagate_marks(analysis, true, reaches_return, is_unproved);
    for (uint32_t i = 0; i < count; i++)
        if (is_unproved[i] && !analysis->cfg.blocks.items[i].is_padding)
            reject_range(proof, get_block_code(analysis, i),
                         "code with another or an unknown stack depth jumps into it");
}

static void reject_wrong_row(void *context, const CheckedInstruction *step)
{
    reject_range(context, range_from_size(step->point->address, 1),
                 "no single row is correct for all paths to an instruction");
}

static void reject_incorrect_rows(FrameAnalysis *analysis, PlanProof *proof)
{
    const Range code = analysis->disassembly->region->code;
    vec_each (row, &proof->plan.rows)
        if (row->kind != ROW_FRAME && row->start != UINT32_MAX)
            reject_range(proof, (Range){code.start + row->start, code.start + row[1].start},
                         "the CFA or a saved register has no location that a rule can state");
    table_check_run(proof->check, analysis, &proof->plan);
    /* In a group, the checks of each origin reject the ambiguous code, and the rest is unaffected.
     */
    if (region_is_group(analysis->disassembly->region))
        proof->check->ambiguity = (UndecidedPoint){};
    if (proof->check->ambiguity.reason != UNDECIDED_NONE)
        reject_range(proof, code, "the code allows more than one frame layout");
    table_check_visit_errors(proof->check, reject_wrong_row, proof);
}

void analysis_prove_plan(FrameAnalysis *analysis, bool has_exact_bounds, PlanProof *proof)
{
    if (!proof->check)
        proof->check = table_check_new();
    proof->blocks.count = proof->assumptions.count = proof->facts.count = proof->exits.count = 0;
    analysis_derive_plan(analysis, &proof->plan);

    AUTO_FREE const char **origin_defects =
        (const char **)mem_alloc(analysis->origins.count, sizeof *origin_defects);
    const char *region_defect = find_region_defect(analysis);
    if (!region_defect)
        region_defect = find_origin_defects(analysis, origin_defects);
    if (!region_defect)
        refute_frameless_callers(analysis, origin_defects);
    AUTO_FREE bool *is_confirmed = mem_alloc(analysis->origins.count, sizeof *is_confirmed);
    if (!region_defect)
        confirm_origins(analysis, has_exact_bounds, is_confirmed, proof);
    for (uint32_t i = 0; i < analysis->block_info.count; i++) {
        if (analysis->cfg.blocks.items[i].is_padding)
            continue;
        const char *defect =
            region_defect ? region_defect : origin_defects[analysis->block_info.items[i].origin];
        vec_push(&proof->blocks, {get_block_code(analysis, i),
                                  defect ? defect : find_block_defect(analysis, i, is_confirmed)});
    }
    vec_sort_by(&proof->blocks, code.end);
    if (!region_defect && region_is_group(analysis->disassembly->region))
        reject_shared_blocks(analysis, proof);
    if (!region_defect)
        reject_incorrect_rows(analysis, proof);
}

void plan_proof_deinit(PlanProof *proof)
{
    plan_deinit(&proof->plan);
    vec_free(&proof->blocks);
    vec_free(&proof->assumptions);
    vec_free(&proof->facts);
    vec_free(&proof->exits);
    if (proof->check)
        table_check_free(proof->check);
}
