#include "entry_points.h"

constexpr uint32_t MAX_LOOKAHEAD_INSTRUCTIONS = 256;
constexpr unsigned MAX_LOOKBACK_INSTRUCTIONS = 32;
/* Of a system call's result: one for failure, one for the child. */
constexpr unsigned MAX_RESULT_TESTS = 2;

bool function_is_adjacent_fragment(const Disassembly *disassembly, const Function *function)
{
    const Program *program = disassembly->program;
    const Function *first = disassembly->region->functions;
    return function != first && program->is_fragment_of(program->context, function, first);
}

int32_t find_preceding_constant(const Disassembly *disassembly, const Instruction *instruction,
                                Register reg)
{
    for (unsigned count = 0; count < MAX_LOOKBACK_INSTRUCTIONS; count++) {
        if (instruction == disassembly->instructions.items)
            break;
        const uint32_t offset = instruction->offset;
        instruction--;
        if (instruction_get_end(instruction) != offset || !instruction_falls_through(instruction) ||
            instruction->flow == FLOW_CALL || instruction->clobbers & REGISTER_BIT(reg))
            break;
        for (unsigned i = instruction->operation_count; i-- > 0;) {
            const Operation *operation = &instruction->operations[i];
            if (operation->reg != reg || operation->kind == OP_STORE)
                continue;
            if (operation->kind == OP_CONSTANT)
                return operation->offset;
            if (operation->kind != OP_ADD || operation->offset != 0)
                return -1;
            reg = operation->base;
        }
    }
    return -1;
}

/* Summarizes the code up to the first branch. */
typedef struct {
    bool has_call, pops_before_call, has_indirect_call;
    bool ends_thread; /* a system call or a trap follows the call */
    uint32_t last_block;
} PathSummary;

static PathSummary summarize_path(const Cfg *cfg, const Disassembly *disassembly, Register sp,
                                  uint32_t index)
{
    PathSummary path = {};
    int64_t sp_change = 0;
    uint32_t remaining = MAX_LOOKAHEAD_INSTRUCTIONS;
    while (index != NO_BLOCK && cfg->blocks.items[index].instruction_count <= remaining) {
        const BasicBlock *block = &cfg->blocks.items[index];
        const Instruction *last = block_get_last(block, disassembly);
        remaining -= block->instruction_count;
        path.last_block = index;
        for (const Instruction *current = block_get_first(block, disassembly); current <= last;
             current++) {
            sp_change += instruction_get_stack_delta(current, sp);
            path.ends_thread |=
                path.has_call && (current->flow == FLOW_SYSTEM_CALL || current->flow == FLOW_TRAP);
            if (current->flow == FLOW_CALL && !path.has_call) {
                path.has_call = true;
                path.pops_before_call = sp_change > 0;
                path.has_indirect_call = current->target_kind >= TARGET_INDIRECT;
            }
        }
        index = last->flow <= FLOW_CALL && !path.ends_thread ? block->fallthrough : NO_BLOCK;
        if (index != NO_BLOCK && cfg->blocks.items[index].has_predecessor)
            break;
    }
    return path;
}

/*
 * A child without a new stack, as after fork, continues in a copy of the frame. A child with its
 * own stack loads its start routine from that stack or from a register, and exits when the routine
 * returns.
 */
static void mark_if_child(Cfg *cfg, const Disassembly *disassembly, const Abi *abi, uint32_t index,
                          bool result_is_zero)
{
    const PathSummary path = summarize_path(cfg, disassembly, abi->stack_pointer, index);
    if (!(path.ends_thread && (path.pops_before_call || path.has_indirect_call)) &&
        !(result_is_zero && path.pops_before_call))
        return;
    cfg->blocks.items[index].is_on_new_stack = true;
    BasicBlock *end = &cfg->blocks.items[path.last_block];
    const Flow flow = block_get_last(end, disassembly)->flow;
    if (flow == FLOW_SYSTEM_CALL || flow == FLOW_CALL)
        end->ends_thread = true;
}

void cfg_mark_new_thread(Cfg *cfg, const Disassembly *disassembly, const Abi *abi, uint32_t index,
                         const Instruction *call)
{
    const int32_t number =
        find_preceding_constant(disassembly, call, abi->system_calls.number_register);
    if (number != abi->system_calls.clone && number != abi->system_calls.clone3)
        return;
    if (call == block_get_last(&cfg->blocks.items[index], disassembly))
        index = cfg->blocks.items[index].fallthrough;
    for (unsigned count = 0; count < MAX_RESULT_TESTS && index != NO_BLOCK; count++) {
        const BasicBlock *test = &cfg->blocks.items[index];
        const Flow flow = block_get_last(test, disassembly)->flow;
        if (flow < FLOW_BRANCH || flow >= FLOW_JUMP)
            return;
        if (flow != FLOW_BRANCH_IF_NOT_EQUAL)
            mark_if_child(cfg, disassembly, abi, test->target, flow == FLOW_BRANCH_IF_EQUAL);
        if (flow != FLOW_BRANCH_IF_EQUAL)
            mark_if_child(cfg, disassembly, abi, test->fallthrough,
                          flow == FLOW_BRANCH_IF_NOT_EQUAL);
        if (flow != FLOW_BRANCH)
            return;
        index = test->fallthrough;
    }
}
