#include "flow/cfg.h"

#include "entry_points.h"
#include "flow/summaries.h"

/* Padding is split into several blocks only by labels that lead nowhere else. */
constexpr unsigned MAX_PADDING_BLOCKS = 4;
/* A call site may include the nop that follows its last call. */
constexpr uint64_t MAX_CALL_SITE_TAIL = 4;

static void record_stack_operands(Cfg *cfg, const Instruction *instruction, Register sp)
{
    for (unsigned i = 0; i < instruction->operation_count; i++) {
        const Operation *operation = &instruction->operations[i];
        if ((operation->kind == OP_ADD_REGISTER || operation->kind == OP_SUBTRACT_REGISTER) &&
            (operation->reg == sp || operation->base == sp))
            cfg->stack_addends |= REGISTER_BIT(operation->other);
        else if (operation->kind == OP_ADD && operation->reg == sp && operation->base != sp)
            cfg->stack_sources |= REGISTER_BIT(operation->base);
        else if ((operation->kind == OP_LOAD && operation->reg == sp) ||
                 (operation->kind == OP_LOAD_SET && REGISTER_BIT(sp) & (uint32_t)operation->offset))
            cfg->stack_sources |= STACK_BIT;
    }
    cfg->compares_stack_pointer |= instruction->operations[0].kind == OP_COMPARE;
}

/* True also for OP_COMPARE, which follows OP_ADD_REGISTER in OperationKind. */
static bool may_have_stack_operand(const Instruction *instruction, Register sp)
{
    const Operation *first = &instruction->operations[0];
    return (first->kind >= OP_ADD_REGISTER) | (first->reg == sp) |
           (instruction->operation_count > 1);
}

/* Collects the instructions that may end a block or otherwise affect the CFG. */
static void find_terminator_candidates(Cfg *cfg, const Disassembly *disassembly)
{
    const Instruction *const instructions = disassembly->instructions.items;
    const uint8_t *const flags = disassembly->byte_flags.items;
    const uint32_t last = (uint32_t)disassembly->instructions.count - 1;
    vec_reserve(&cfg->terminator_candidates, disassembly->instructions.count);
    const Register sp = disassembly->arch->abi->stack_pointer;
    uint32_t *candidate = cfg->terminator_candidates.items;
    for (uint32_t i = 0; i < last; i++) {
        *candidate = i;
        candidate += (instructions[i].flow > FLOW_PADDING) |
                     may_have_stack_operand(&instructions[i], sp) |
                     !!(flags[instructions[i + 1].offset] & CODE_BYTE_LABEL);
    }
    *candidate++ = last;
    cfg->terminator_candidates.count = (size_t)(candidate - cfg->terminator_candidates.items);
}

static bool never_returns(const Instruction *call, const Disassembly *disassembly,
                          const CfgOptions *options)
{
    return options->reads_summaries && callee_get_return(disassembly, call).kind == RETURN_NEVER;
}

/* Stores the offset of a landing pad in block->target; link_call converts it to a block index. */
static bool call_ends_block(BasicBlock *block, const Instruction *call,
                            const Disassembly *disassembly, const CfgOptions *options)
{
    const uint64_t end = disassembly->code.address + instruction_get_end(call);
    const LsdaCallSite *call_site =
        exception_edges_find_call_site(options->exception_edges, end - 1);
    if (call_site && disassembly_contains(disassembly, call_site->landing_pad)) {
        block->target = disassembly_get_offset(disassembly, call_site->landing_pad);
        block->ends_call_site = call_site->code.end - end <= MAX_CALL_SITE_TAIL;
    }
    return call_site || disassembly_is_local_call(disassembly, call) ||
           (call != vec_last(&disassembly->instructions) && call[1].flow == FLOW_PADDING) ||
           never_returns(call, disassembly, options);
}

static BasicBlock *open_block(Cfg *cfg, const Disassembly *disassembly, uint32_t first)
{
    const uint32_t offset = disassembly->instructions.items[first].offset;
    cfg->block_by_offset.items[offset] = (uint32_t)cfg->blocks.count;
    BasicBlock *block = &cfg->blocks.items[cfg->blocks.count++];
    *block = (BasicBlock){offset, .first_instruction = first, .fallthrough = NO_BLOCK,
                          .target = NO_BLOCK, .preceding_call = NO_BLOCK};
    return block;
}

static void close_block(BasicBlock *block, uint32_t last, const Disassembly *disassembly)
{
    const Instruction *first_non_padding = block_get_first(block, disassembly);
    while (first_non_padding->flow == FLOW_PADDING &&
           first_non_padding < &disassembly->instructions.items[last])
        first_non_padding++;
    block->instruction_count = last - block->first_instruction + 1;
    block->end_offset = instruction_get_end(&disassembly->instructions.items[last]);
    block->is_padding = first_non_padding->flow == FLOW_PADDING;
}

static void split_blocks(Cfg *cfg, const Disassembly *disassembly, const CfgOptions *options)
{
    const Register sp = disassembly->arch->abi->stack_pointer;
    find_terminator_candidates(cfg, disassembly);
    vec_reserve(&cfg->blocks, cfg->terminator_candidates.count);
    const uint32_t last = (uint32_t)disassembly->instructions.count - 1;
    BasicBlock *block = open_block(cfg, disassembly, 0);
    vec_each (candidate, &cfg->terminator_candidates) {
        const Instruction *instruction = &disassembly->instructions.items[*candidate];
        cfg->has_system_call |= instruction->flow == FLOW_SYSTEM_CALL;
        if (may_have_stack_operand(instruction, sp))
            record_stack_operands(cfg, instruction, sp);
        /* Each instruction sequence of the disassembly starts at a label. */
        const bool ends_block =
            (instruction->flow == FLOW_CALL &&
             call_ends_block(block, instruction, disassembly, options)) ||
            instruction->flow > FLOW_CALL || *candidate == last ||
            disassembly->byte_flags.items[instruction[1].offset] & CODE_BYTE_LABEL;
        if (!ends_block)
            continue;
        close_block(block, *candidate, disassembly);
        if (*candidate != last)
            block = open_block(cfg, disassembly, *candidate + 1);
    }
}

/* Returns the block that starts at the end of `block`, or NO_BLOCK. */
static inline uint32_t find_next_block(const Cfg *cfg, const BasicBlock *block,
                                       const Disassembly *disassembly)
{
    return cfg_find_block(cfg, disassembly, disassembly->code.address + block->end_offset);
}

/* A call before a landing pad or before another function does not return. */
static bool may_follow_call(const BasicBlock *block, const Disassembly *disassembly)
{
    if (block->is_landing_pad || disassembly->region->function_count == 1)
        return !block->is_landing_pad;
    const uint64_t address = disassembly->code.address + block->offset;
    const Function *function = region_find_function(disassembly->region, address);
    return function->code.start != address || function_is_adjacent_fragment(disassembly, function);
}

static void link_call(Cfg *cfg, BasicBlock *block, const Disassembly *disassembly,
                      const CfgOptions *options)
{
    BasicBlock *const blocks = cfg->blocks.items;
    const Instruction *call = block_get_last(block, disassembly);
    for (unsigned i = 0; i < MAX_PADDING_BLOCKS; i++) {
        if (block->fallthrough == NO_BLOCK || !blocks[block->fallthrough].is_padding)
            break;
        block->fallthrough = find_next_block(cfg, &blocks[block->fallthrough], disassembly);
    }
    if (block->fallthrough != NO_BLOCK &&
        (!may_follow_call(&blocks[block->fallthrough], disassembly) ||
         never_returns(call, disassembly, options))) {
        blocks[block->fallthrough].preceding_call = (uint32_t)(block - blocks);
        block->fallthrough = NO_BLOCK;
    }
    if (block->target != NO_BLOCK)
        block->target = cfg_find_block(cfg, disassembly, disassembly->code.address + block->target);
    const uint32_t callee = call->target_kind == TARGET_DIRECT
                                ? cfg_find_block(cfg, disassembly, call->target)
                                : NO_BLOCK;
    if (callee != NO_BLOCK) {
        blocks[callee].is_called = true;
        cfg->has_subroutine |= disassembly_is_local_call(disassembly, call);
    }
}

static bool ends_thread(const Disassembly *disassembly, const BasicBlock *block)
{
    const SystemCalls *calls = &disassembly->arch->abi->system_calls;
    const Instruction *instruction = block_get_last(block, disassembly);
    while (instruction > &disassembly->instructions.items[block->first_instruction] &&
           instruction->flow == FLOW_PADDING)
        instruction--;
    return instruction->flow == FLOW_SYSTEM_CALL && calls->exit &&
           find_preceding_constant(disassembly, instruction, calls->number_register) == calls->exit;
}

static void link_block(Cfg *cfg, BasicBlock *block, const Disassembly *disassembly,
                       const CfgOptions *options)
{
    const Instruction *last = block_get_last(block, disassembly);
    if (instruction_falls_through(last) &&
        !(cfg->has_system_call && ends_thread(disassembly, block)))
        block->fallthrough = find_next_block(cfg, block, disassembly);
    if (last->flow == FLOW_CALL) {
        link_call(cfg, block, disassembly, options);
        return;
    }
    const uint32_t next =
        last->flow == FLOW_TRAP ? find_next_block(cfg, block, disassembly) : NO_BLOCK;
    if (next != NO_BLOCK)
        cfg->blocks.items[next].preceding_call = (uint32_t)(block - cfg->blocks.items);
    if (last->target_kind == TARGET_DIRECT)
        block->target = cfg_find_block(cfg, disassembly, last->target);
    if (block->fallthrough != NO_BLOCK && !block->is_padding && last->flow != FLOW_SYSTEM_CALL)
        cfg->blocks.items[block->fallthrough].has_predecessor = true;
    if (block->target != NO_BLOCK)
        cfg->blocks.items[block->target].has_predecessor = true;
}

/* Marks the last jump to itself, and the literal pool after it, as padding if no edge reaches them.
 */
static void mark_literal_pool(Cfg *cfg)
{
    const BasicBlock *blocks = cfg->blocks.items;
    uint32_t guard = 0;
    for (uint32_t index = 0; index < cfg->blocks.count; index++)
        if (blocks[index].instruction_count == 1 && blocks[index].target == index &&
            blocks[index].fallthrough == NO_BLOCK && blocks[index].offset > guard)
            guard = blocks[index].offset;
    if (guard == 0)
        return;
    vec_each (block, &cfg->blocks)
        if (block->offset < guard &&
            ((block->fallthrough != NO_BLOCK && blocks[block->fallthrough].offset >= guard) ||
             (block->target != NO_BLOCK && blocks[block->target].offset >= guard)))
            return;
    vec_each (block, &cfg->blocks)
        block->is_padding |= block->offset >= guard;
}

static void mark_new_threads(Cfg *cfg, const Disassembly *disassembly, const Abi *abi)
{
    for (uint32_t index = 0; index < cfg->blocks.count; index++) {
        const BasicBlock *block = &cfg->blocks.items[index];
        const Instruction *current = block_get_last(block, disassembly);
        for (uint32_t remaining = block->instruction_count;
             remaining > 1 && current->flow != FLOW_SYSTEM_CALL; remaining--)
            current--;
        if (current->flow == FLOW_SYSTEM_CALL)
            cfg_mark_new_thread(cfg, disassembly, abi, index, current);
    }
}

void cfg_build(Cfg *cfg, const Disassembly *disassembly, const CfgOptions *options)
{
    const size_t size = disassembly->code.bytes.size;
    if (size > cfg->block_by_offset.count) {
        vec_reserve(&cfg->block_by_offset, size);
        memset(cfg->block_by_offset.items + cfg->block_by_offset.count, 0,
               (size - cfg->block_by_offset.count) * sizeof *cfg->block_by_offset.items);
        cfg->block_by_offset.count = size;
    }
    cfg->blocks.count = 0;
    cfg->stack_addends = cfg->stack_sources = 0;
    cfg->has_system_call = cfg->has_subroutine = cfg->compares_stack_pointer = false;
    if (disassembly->instructions.count > 0)
        split_blocks(cfg, disassembly, options);
    vec_each (call_site, &options->exception_edges->call_sites) {
        const uint32_t pad = cfg_find_block(cfg, disassembly, call_site->landing_pad);
        if (pad != NO_BLOCK)
            cfg->blocks.items[pad].is_landing_pad = true;
    }
    vec_each (target, &disassembly->jump_targets) {
        const uint32_t index = cfg_find_block(cfg, disassembly, *target);
        if (index != NO_BLOCK)
            cfg->blocks.items[index].is_case = true;
    }
    vec_each (current, &cfg->blocks)
        link_block(cfg, current, disassembly, options);
    if (options->guards_literal_pools && disassembly->region->function_count == 1)
        mark_literal_pool(cfg);
    if (cfg->has_system_call)
        mark_new_threads(cfg, disassembly, disassembly->arch->abi);
}

void cfg_deinit(Cfg *cfg)
{
    vec_free(&cfg->blocks);
    vec_free(&cfg->block_by_offset);
    vec_free(&cfg->terminator_candidates);
}

/* Searches only the containing block, since many functions may share the disassembly. */
const Instruction *cfg_find_instruction(const Cfg *cfg, const Disassembly *disassembly,
                                        uint64_t address)
{
    for (uint64_t start = address; disassembly_contains(disassembly, start); start--) {
        const uint32_t index = cfg_find_block(cfg, disassembly, start);
        if (index == NO_BLOCK)
            continue;
        const BasicBlock *block = &cfg->blocks.items[index];
        for (const Instruction *current =
                 &disassembly->instructions.items[block->first_instruction];
             current <= block_get_last(block, disassembly); current++)
            if (current->offset == disassembly_get_offset(disassembly, address))
                return current;
        return nullptr;
    }
    return nullptr;
}
