#include "millicode.h"

#include "arch/walker.h"

constexpr unsigned MAX_INSTRUCTIONS = 512;
constexpr unsigned INSTRUCTIONS_PER_BUDGET_UNIT = 16;
constexpr uint64_t MAX_INSTRUCTION_SIZE = 16;

static Code get_code(void *context, uint64_t address)
{
    const Program *program = context;
    return program->get_code(program->context, range_from_size(address, MAX_INSTRUCTION_SIZE));
}

/* Millicode has no conditional branches. Returns false if the callee has one, or cannot be decoded
 * up to its return. */
static bool execute_callee(AbstractState *state, const Disassembly *disassembly, uint64_t address,
                           const ExecutionContext *context, unsigned *count)
{
    ExecutionContext callee_context = *context;
    callee_context.stack_addends = ~(RegisterSet)0;
    Walker walker = walker_create(disassembly->arch, &address, sizeof address, MAX_INSTRUCTIONS);
    walker.get_code = get_code;
    walker.context = (void *)disassembly->program;
    bool returns = false;
    for (Instruction current; walker_decode_next(&walker, &current); ++*count) {
        state_execute(state, &current, &callee_context);
        if (current.flow == FLOW_JUMP && current.target_kind == TARGET_DIRECT)
            walker_add_path(&walker, current.target, &address);
        walker.falls_through = current.flow < FLOW_CALL;
        returns = current.flow == FLOW_RETURN;
    }
    return returns;
}

/* In an object file the callee is an undefined symbol. Returns false unless the ABI specifies its
 * effect. */
static bool execute_import(AbstractState *state, const Disassembly *disassembly,
                           const Instruction *call, const ExecutionContext *context)
{
    const Program *program = disassembly->program;
    const char *name = program->find_import(program->context, call->target);
    SavedFrame frame;
    if (!name || !context->abi->get_millicode_frame ||
        !context->abi->get_millicode_frame(context->abi, name, program->elf_flags,
                                           context->convention.has_exact_millicode_frames, &frame))
        return false;
    AbstractValue slot_address = state_get_register(state, context->abi->stack_pointer);
    for (RegisterSet remaining = frame.registers; remaining; remaining &= remaining - 1) {
        slot_address = value_add(slot_address, -context->abi->word_size);
        state_write_slot(state, context->abi, slot_address,
                         state_get_register(state, (Register)__builtin_ctzll(remaining)));
    }
    state_adjust_sp(state, context->abi, -frame.size);
    return true;
}

unsigned millicode_execute(AbstractState *state, const Disassembly *disassembly,
                           const Instruction *call, const ExecutionContext *context)
{
    const Instruction unknown_effect = {
        .operations = {{OP_UNTRACKED_COPY, 0, NO_REGISTER, NO_REGISTER, -1},
                       {OP_UNMODELLED, context->abi->stack_pointer, NO_REGISTER, NO_REGISTER, 0}},
        .operation_count = 2,
    };
    unsigned count = 0;
    state_execute(state, call, context);
    if (!execute_import(state, disassembly, call, context) &&
        !execute_callee(state, disassembly, call->target, context, &count))
        state_execute(state, &unknown_effect, context);
    return count / INSTRUCTIONS_PER_BUDGET_UNIT;
}

static bool writes_register(const Instruction *instruction, Register reg)
{
    for (unsigned i = 0; i < instruction->operation_count; i++)
        if (instruction->operations[i].reg == reg && instruction->operations[i].kind != OP_STORE)
            return true;
    return instruction->clobbers & REGISTER_BIT(reg);
}

/* glibc's __syscall_error only copies the return address, and falls through into the next function.
 */
static bool follows_copy_into(const Disassembly *disassembly, Register link)
{
    const Program *program = disassembly->program;
    const uint64_t start = disassembly->code.address;
    const Function *previous = nullptr;
    for (uint64_t distance = 1; !previous && distance <= MAX_INSTRUCTION_SIZE && distance <= start;
         distance++)
        previous = program->find_function(program->context,
                                          start - distance); /* padding may lie between */
    if (!previous || start - previous->code.start > MAX_INSTRUCTION_SIZE)
        return false;
    uint64_t address = previous->code.start;
    Walker walker = walker_create(disassembly->arch, &address, sizeof address, MAX_INSTRUCTIONS);
    walker.code = program->get_code(program->context, (Range){address, start});
    bool is_set = false;
    for (Instruction current; walker_decode_next(&walker, &current);) {
        walker.falls_through = current.flow <= FLOW_PADDING;
        is_set = walker.falls_through && (is_set || writes_register(&current, link));
    }
    return is_set;
}

bool disassembly_is_millicode(const Disassembly *disassembly)
{
    const Register link = disassembly->arch->abi->millicode_link;
    if (!link)
        return false;
    bool returns_by_link = false;
    vec_each (current, &disassembly->instructions) {
        if (writes_register(current, link))
            return false;
        returns_by_link |= current->flow == FLOW_RETURN && current->operations[0].base == link;
    }
    return returns_by_link && !follows_copy_into(disassembly, link);
}

void millicode_init_entry_state(AbstractState *state, const Abi *abi)
{
    state_set_register(state, abi->millicode_link, value_make_entry(abi->return_address));
    state_set_register(state, abi->return_address, (AbstractValue){VALUE_BASE_UNKNOWN, 0});
}
