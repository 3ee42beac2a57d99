#include "flow/region_edges.h"

#include "analysis_internal.h"
#include "base/bitmap.h"
#include "base/sort.h"

void edges_merge(RegionEdgeSet *destination, RegionEdgeSet *source)
{
    if (destination->pool.count + source->pool.count >= NO_STATE)
        mem_exit_out_of_memory();
    vec_each (edge, &source->list)
        edge->state += (StateId)destination->pool.count;
    vec_append(&destination->list, &source->list);
    vec_append(&destination->pool, &source->pool);
    vec_append(&destination->tail_calls, &source->tail_calls);
    edges_deinit(source);
}

void edges_sort(RegionEdgeSet *edges)
{
    vec_sort_by(&edges->list, source);
    vec_sort_by(&edges->list, target);
}

RegionEdgeSpan edges_find_incoming(const RegionEdgeSet *edges, Range code)
{
    const size_t first = vec_lower_bound(&edges->list, target, code.start);
    size_t end = first;
    while (end < edges->list.count && edges->list.items[end].target < code.end)
        end++;
    return (RegionEdgeSpan){end > first ? edges->list.items + first : nullptr, end - first,
                            &edges->pool};
}

void edges_deinit(RegionEdgeSet *edges)
{
    vec_free(&edges->list);
    vec_free(&edges->pool);
    vec_free(&edges->tail_calls);
}

/* Outgoing edges */

typedef struct {
    FrameAnalysis *analysis;
    RegionEdgeSet *edges;
    UncheckedExits *unchecked; /* may be null */
    StateId original, copy;    /* the last state that was copied to `edges` */
    uint64_t hash;
} EdgeCollector;

/* An inferred cleanup can balance a return from any entry state. */
static OriginKind get_edge_origin(const FrameAnalysis *analysis, const BlockInfo *info)
{
    const StateOrigin *origin = &analysis->origins.items[info->origin];
    if (origin->kind != ORIGIN_ENTRY)
        return origin->kind;
    if (origin->is_refuted)
        return ORIGIN_RESUMPTION;
    return origin->is_confirmed && !analysis->has_inferred_cleanup ? ORIGIN_PROVEN : ORIGIN_ENTRY;
}

/* A leaf may save registers without moving the stack pointer. */
static bool differs_from_entry(const AbstractState *state, const ExecutionContext *context)
{
    return state_has_frame(state, context->abi) ||
           (state_get_recoverable(state, context) & context->abi->callee_saved &
            ~state->summary.unmodified);
}

/* This form of retpoline calls a label of its own, pops that return address, and returns to the
 * word below. The disassembler turns a jump to the register form into an indirect jump. */
static bool is_stack_retpoline(const Disassembly *disassembly, const Function *function)
{
    const Program *program = disassembly->program;
    const Arch *arch = disassembly->arch;
    const Code code = program->get_code(program->context, function->code);
    if (!arch->abi->pushed_by_call || code.bytes.size == 0)
        return false;
    Instruction instruction;
    arch->decode(&code, 0, &instruction);
    const uint64_t label = instruction.target - code.address;
    if (instruction.flow != FLOW_CALL || instruction.target_kind != TARGET_DIRECT ||
        label <= instruction.size || label >= code.bytes.size)
        return false;
    arch->decode(&code, (uint32_t)label, &instruction);
    const uint32_t next = instruction_get_end(&instruction);
    if (instruction_get_stack_delta(&instruction, arch->abi->stack_pointer) !=
            arch->abi->word_size ||
        next >= code.bytes.size)
        return false;
    arch->decode(&code, next, &instruction);
    return instruction.flow == FLOW_RETURN;
}

/* Whether `instruction` pushes a register, or an operand that is wide enough for an address. */
static bool may_push_address(const Instruction *instruction)
{
    for (unsigned i = 0; i < instruction->operation_count; i++)
        if (instruction->operations[i].kind == OP_STORE)
            return instruction->operations[i].reg != NO_REGISTER ||
                   instruction->size > sizeof(uint32_t);
    return true; /* a store may fill the slot later */
}

/* Whether `block` may leave a return address for the target of its jump, in analysis->state. */
static bool may_set_return_address(const FrameAnalysis *analysis, const BasicBlock *block)
{
    const Abi *abi = analysis->context.abi;
    const AbstractState *state = &analysis->state;
    if (!abi->pushed_by_call)
        return !value_is_entry(state_get_register(state, abi->return_address), abi->return_address,
                               abi);
    const AbstractValue top = state_read_slot(state, state_get_register(state, abi->stack_pointer));
    if (top.base != VALUE_BASE_UNKNOWN && top.base != VALUE_BASE_OTHER)
        return top.base != VALUE_BASE_CFA &&
               (top.base >= VALUE_BASE_OPAQUE || value_is_entry(top, abi->return_address, abi));
    for (const Instruction *instruction = block_get_last(block, analysis->disassembly);
         instruction-- > block_get_first(block, analysis->disassembly);) {
        const int64_t delta = instruction_get_stack_delta(instruction, abi->stack_pointer);
        if (delta)
            return delta > 0 || (delta == -abi->word_size && may_push_address(instruction));
    }
    return true;
}

/* Compilers emit jumps that are never taken, mostly conditional ones and those of tables. */
static bool is_feasible_exit(const Disassembly *disassembly, const Instruction *jump)
{
    return disassembly->is_assembly || (!disassembly->is_compiled && jump->flow == FLOW_JUMP &&
                                        jump->target_kind == TARGET_DIRECT);
}

/* Startup code discards its return address, and so starts a new outermost frame. */
static bool keeps_return_address(const FrameAnalysis *analysis)
{
    return state_get_recoverable(&analysis->state, &analysis->context) &
           REGISTER_BIT(analysis->context.abi->return_address);
}

/* Records the jump that ends `block`, if it has a frame in analysis->state. */
static void add_unchecked_exit(const EdgeCollector *collector, uint32_t index, bool is_import)
{
    const FrameAnalysis *analysis = collector->analysis;
    const Disassembly *disassembly = analysis->disassembly;
    const Abi *abi = analysis->context.abi;
    const BasicBlock *block = &analysis->cfg.blocks.items[index];
    const Instruction *jump = block_get_last(block, disassembly);
    if (!collector->unchecked || !state_has_frame(&analysis->state, abi) ||
        (is_import && !is_feasible_exit(disassembly, jump)) || !keeps_return_address(analysis) ||
        disassembly->region->functions->is_stub ||
        !block_is_proven(analysis, &analysis->block_info.items[index]))
        return;
    const AbstractValue stack = state_get_register(&analysis->state, abi->stack_pointer);
    vec_push(collector->unchecked,
             {jump->target, range_from_size(disassembly->code.address + jump->offset, jump->size),
              is_import, may_set_return_address(analysis, block),
              stack.base == VALUE_BASE_CFA ? -stack.offset - abi->entry_cfa_offset : 0});
}

/* Adds the edge from the end of `block`, whose state is analysis->state, to `target`. */
static void add_edge(EdgeCollector *collector, uint32_t block, uint64_t target)
{
    FrameAnalysis *analysis = collector->analysis;
    const Disassembly *disassembly = analysis->disassembly;
    const Program *program = disassembly->program;
    if (disassembly_contains(disassembly, target))
        return;
    const Function *function = program->find_function(program->context, target);
    if (function ? function->is_stub : program->find_import(program->context, target) != nullptr)
        add_unchecked_exit(collector, block, true);
    if (!function || function->is_stub)
        return;
    const BlockInfo *info = &analysis->block_info.items[block];
    const Instruction *jump = block_get_last(&analysis->cfg.blocks.items[block], disassembly);
    const uint64_t source = disassembly->code.address + jump->offset;
    InterRegionEdge edge = {
        .target = target,
        .source = source,
        .origin = get_edge_origin(analysis, info),
        .matches_row = analysis->origins.items[info->origin].matches_row,
        .is_same_function = program->is_fragment_of(
            program->context, function, region_find_function(disassembly->region, source)),
        .has_frame = differs_from_entry(&analysis->state, &analysis->context),
        .is_feasible = is_feasible_exit(disassembly, jump),
    };
    if (!edge.is_same_function && !keeps_return_address(analysis))
        return;
    if (target == function->code.start && !edge.is_same_function) {
        if (!edge.has_frame && !function->symbol && edge.origin == ORIGIN_PROVEN)
            vec_push(&collector->edges->tail_calls, target);
        if (!edge.has_frame)
            return;
        if (is_stack_retpoline(disassembly, function)) {
            add_unchecked_exit(collector, block, false);
            return;
        }
        /* Compilers emit jumps to an empty block for unreachable code. */
        if (!edge.is_feasible && (function->symbol || target == disassembly->region->code.end))
            return;
    }
    edge.may_be_call = may_set_return_address(analysis, &analysis->cfg.blocks.items[block]);
    /* clang -O0 follows a noreturn call with a jump to an empty block. The call set the link
     * register. */
    if (edge.may_be_call && !disassembly->is_assembly && target == disassembly->region->code.end &&
        jump > disassembly->instructions.items && jump[-1].flow == FLOW_CALL)
        edge.is_feasible = false;
    if (info->exit_state != collector->original || info->exit_state == NO_STATE) {
        collector->original = info->exit_state;
        collector->copy = state_save(&analysis->state, &collector->edges->pool);
        collector->hash = state_hash(&analysis->state);
    }
    edge.state = collector->copy;
    edge.state_hash = collector->hash;
    vec_push(&collector->edges->list, edge);
}

static void ignore_instruction(void *, const InstructionState *)
{
}

/* Returns the address of the first instruction from `address` on that is not alignment padding. */
static uint64_t skip_padding(const Disassembly *disassembly, uint64_t address)
{
    constexpr uint64_t MAX_PADDING_BYTES = 64;
    const Program *program = disassembly->program;
    const Code code =
        program->get_code(program->context, range_from_size(address, MAX_PADDING_BYTES));
    uint32_t offset = 0;
    while (offset < code.bytes.size &&
           !program->find_function(program->context, address + offset)) {
        Instruction instruction;
        disassembly->arch->decode(&code, offset, &instruction);
        if (instruction.flow != FLOW_PADDING)
            break;
        offset = instruction_get_end(&instruction);
    }
    return address + offset;
}

/* Only hand-written code runs past its end; a compiler omits code that is unreachable. */
static void add_fallthrough_edge(EdgeCollector *collector)
{
    FrameAnalysis *analysis = collector->analysis;
    const Disassembly *disassembly = analysis->disassembly;
    for (uint32_t index = 0; index < analysis->block_info.count; index++) {
        const BasicBlock *block = &analysis->cfg.blocks.items[index];
        const BlockInfo *info = &analysis->block_info.items[index];
        const Instruction *last = block_get_last(block, disassembly);
        if (instruction_get_end(last) != disassembly->code.bytes.size || info->state == NO_STATE ||
            info->is_first_edge_weak || block->is_padding || block->ends_thread ||
            !instruction_falls_through(last) || last->flow == FLOW_CALL ||
            last->flow == FLOW_SYSTEM_CALL)
            continue;
        analysis_replay_block(analysis, index, ignore_instruction, nullptr);
        if (state_has_frame(&analysis->state, analysis->context.abi))
            add_edge(collector, index, skip_padding(disassembly, disassembly->region->code.end));
    }
}

void analysis_add_outgoing_edges(FrameAnalysis *analysis, RegionEdgeSet *edges,
                                 UncheckedExits *unchecked)
{
    const Disassembly *disassembly = analysis->disassembly;
    if (analysis->budget < 0)
        return;
    EdgeCollector collector = {analysis, edges, unchecked, .original = NO_STATE};
    if (disassembly->is_assembly)
        add_fallthrough_edge(&collector);
    else if (!disassembly->has_exit_jump)
        return;
    /* The jumps that share a table have one frame, so the first stands for all. */
    Bitmap is_table_done =
        disassembly->jump_targets.count ? bitmap_new(disassembly->jump_targets.count) : (Bitmap){};
    for (uint32_t block = 0; block < analysis->block_info.count; block++) {
        const StateId exit_state = analysis->block_info.items[block].exit_state;
        const Instruction *jump = block_get_last(&analysis->cfg.blocks.items[block], disassembly);
        if (exit_state == NO_STATE || jump->flow <= FLOW_CALL)
            continue;
        analysis_load_state(analysis, exit_state);
        if (jump->target_kind == TARGET_DIRECT) {
            add_edge(&collector, block, jump->target);
            continue;
        }
        const JumpTable *table = disassembly_find_jump_table(disassembly, jump);
        if (!table && jump->target_kind == TARGET_SLOT && disassembly->is_assembly)
            add_unchecked_exit(&collector, block, false);
        if (!table || bitmap_has(&is_table_done, table->first_target))
            continue;
        bitmap_add(&is_table_done, table->first_target);
        for (uint32_t i = 0; i < table->target_count; i++)
            add_edge(&collector, block, disassembly->jump_targets.items[table->first_target + i]);
    }
    bitmap_free(&is_table_done);
}
