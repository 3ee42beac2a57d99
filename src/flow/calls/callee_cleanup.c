#include "callee_cleanup.h"

#include "flow/summaries.h"

constexpr unsigned MAX_LOOKAHEAD_INSTRUCTIONS = 256;
constexpr int64_t MAX_POPPED_BYTES = UINT16_MAX; /* the largest operand of `ret imm16` */

static const Instruction *find_block_start(const Cfg *cfg, const Disassembly *disassembly,
                                           uint64_t address)
{
    const uint32_t block = cfg_find_block(cfg, disassembly, address);
    return block == NO_BLOCK ? nullptr : block_get_first(&cfg->blocks.items[block], disassembly);
}

/* Returns the next instruction if no conditional branch is taken, or nullptr. */
static const Instruction *find_successor(const Cfg *cfg, const Disassembly *disassembly,
                                         const Instruction *instruction)
{
    const uint32_t end = instruction_get_end(instruction);
    if (instruction_falls_through(instruction))
        return instruction != vec_last(&disassembly->instructions) && instruction[1].offset == end
                   ? instruction + 1
                   : find_block_start(cfg, disassembly, disassembly->code.address + end);
    if (instruction->target_kind == TARGET_DIRECT)
        return find_block_start(cfg, disassembly, instruction->target);
    const JumpTable *table = disassembly_find_jump_table(disassembly, instruction);
    return table ? find_block_start(cfg, disassembly,
                                    disassembly->jump_targets.items[table->first_target])
                 : nullptr;
}

static bool overwrites_sp(const Instruction *instruction, Register sp)
{
    for (unsigned i = 0; i < instruction->operation_count; i++) {
        const Operation *operation = &instruction->operations[i];
        if (operation->reg == sp && operation->kind != OP_STORE &&
            (operation->kind != OP_ADD || operation->base != sp))
            return true;
    }
    return instruction->clobbers & REGISTER_BIT(sp);
}

bool call_requires_alignment(const Disassembly *disassembly, const Instruction *call)
{
    return callee_get_return(disassembly, call).kind != RETURN_KNOWN ||
           callee_get_effects(disassembly, call).escapes;
}

static int32_t infer_from_alignment(const Cfg *cfg, const Disassembly *disassembly,
                                    const Instruction *call)
{
    const Abi *abi = disassembly->arch->abi;
    int64_t change = 0;
    const Instruction *current = call;
    for (unsigned count = 0; count < MAX_LOOKAHEAD_INSTRUCTIONS; count++) {
        current = find_successor(cfg, disassembly, current);
        if (!current || overwrites_sp(current, abi->stack_pointer))
            break;
        change += instruction_get_stack_delta(current, abi->stack_pointer);
        if (current->flow == FLOW_RETURN)
            return (int32_t)(-(uint64_t)(change + abi->pushed_by_call) %
                             abi->callee_cleanup_alignment);
        if (current->flow != FLOW_CALL)
            continue;
        if (call_requires_alignment(disassembly, current))
            return (int32_t)(-(uint64_t)change % abi->callee_cleanup_alignment);
        change += callee_get_return(disassembly, current).popped_bytes;
    }
    return 0;
}

static int32_t infer_from_reallocation(const Cfg *cfg, const Disassembly *disassembly,
                                       const Instruction *call)
{
    const Instruction *next = find_successor(cfg, disassembly, call);
    const int64_t size =
        next && next->operation_count == 1
            ? -instruction_get_stack_delta(next, disassembly->arch->abi->stack_pointer)
            : 0;
    return size > 0 && size <= MAX_POPPED_BYTES ? (int32_t)size : 0;
}

bool find_callee_cleanups(const Cfg *cfg, const Disassembly *disassembly,
                          CleanupInference inference, CalleeCleanups *cleanups)
{
    const bool uses_alignment =
        inference == CLEANUP_BY_ALIGNMENT && disassembly->arch->abi->callee_cleanup_alignment;
    bool is_inferred = false;
    cleanups->count = 0;
    vec_each (call, &disassembly->instructions) {
        if (call->flow != FLOW_CALL)
            continue;
        const CalleeReturn callee = callee_get_return(disassembly, call);
        CalleeCleanup cleanup = {call->offset, callee.popped_bytes, false};
        if (callee.kind == RETURN_UNKNOWN && uses_alignment)
            cleanup =
                (CalleeCleanup){call->offset, infer_from_alignment(cfg, disassembly, call), true};
        else if (callee.kind == RETURN_UNKNOWN && inference == CLEANUP_BY_REALLOCATION)
            cleanup.popped_bytes = infer_from_reallocation(cfg, disassembly, call);
        is_inferred |= cleanup.popped_bytes != callee.popped_bytes;
        if (cleanup.popped_bytes)
            vec_push(cleanups, cleanup);
    }
    vec_sort_by(cleanups, offset);
    return is_inferred;
}
