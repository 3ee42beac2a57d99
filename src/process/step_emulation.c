/*
 * Unwinds a function whose start is unknown, as in generated code: emulates the paths from the pc
 * to a return on the frame's registers, skipping calls.
 */
#include "step.h"

#include "arch/walker.h"

constexpr int MAX_INSTRUCTIONS = 2048; /* for one frame */
constexpr int MAX_INSTRUCTIONS_PER_CORE = 8 << 20;
constexpr int MAX_FORKS = 32;
constexpr int MAX_STORES = 32;
constexpr int MAX_RETURNS = 3;
constexpr size_t MAX_INSTRUCTION_SIZE = 16;

typedef struct {
    uint64_t value;
    bool is_known;
} EmulatedValue;

typedef struct {
    uint64_t pc;
    EmulatedValue registers[REGISTER_COUNT];
    struct {
        uint64_t address;
        EmulatedValue content;
    } stores[MAX_STORES]; /* to the stack */
    unsigned store_count;
    /* Stack pointer at the last call or trap, either of which may not return. */
    EmulatedValue stack_at_call;
    unsigned instructions_since_call; /* instruction count */
    bool is_after_call;
} EmulatedPath;

typedef struct {
    Process *process;
    const Abi *abi;
    Walker walker;
    uint8_t code_bytes[MAX_INSTRUCTION_SIZE];
    unsigned return_count;
    bool is_ambiguous;
    UnwindStep step;
} Emulator;

static EmulatedValue add_offset(EmulatedValue word, uint64_t amount)
{
    word.value += amount;
    return word;
}

static EmulatedValue load_word(const Emulator *emulator, const EmulatedPath *path,
                               EmulatedValue address)
{
    if (!address.is_known)
        return (EmulatedValue){};
    for (unsigned i = 0; i < path->store_count; i++)
        if (path->stores[i].address == address.value)
            return path->stores[i].content;
    const UnwindValue word =
        process_load_value(emulator->process, address.value, emulator->abi->word_size);
    return (EmulatedValue){word.value, !word.error};
}

/* Returns false if `path->stores` is full. */
static bool store_word(EmulatedPath *path, EmulatedValue address, EmulatedValue content)
{
    if (!address.is_known)
        return true;
    unsigned i = 0;
    while (i < path->store_count && path->stores[i].address != address.value)
        i++;
    if (i == MAX_STORES)
        return false;
    path->store_count += i == path->store_count;
    path->stores[i].address = address.value;
    path->stores[i].content = content;
    return true;
}

static void invalidate_registers(EmulatedPath *path, RegisterSet registers)
{
    for (; registers; registers &= registers - 1)
        if (__builtin_ctzll(registers) < REGISTER_COUNT)
            path->registers[__builtin_ctzll(registers)].is_known = false;
}

/* Returns false if `operation` cannot be emulated. */
static bool emulate_operation(const Emulator *emulator, EmulatedPath *path,
                              const Operation *operation)
{
    const EmulatedValue base = path->registers[operation->base],
                        other = path->registers[operation->other];
    const EmulatedValue sum = add_offset(base, (uint64_t)operation->offset);
    EmulatedValue *result = &path->registers[operation->reg];
    switch (operation->kind) {
    case OP_ADD:
        *result = sum;
        break;
    case OP_LOAD:
        *result = load_word(emulator, path, sum);
        break;
    case OP_STORE:
        return store_word(path, sum, *result);
    case OP_CONSTANT:
        *result = (EmulatedValue){(uint64_t)operation->offset, true};
        break;
    case OP_ADD_REGISTER:
        *result = (EmulatedValue){base.value + other.value, base.is_known && other.is_known};
        break;
    case OP_SUBTRACT_REGISTER:
        *result = (EmulatedValue){base.value - other.value, base.is_known && other.is_known};
        break;
    case OP_COMPARE:
    case OP_SIGN:
        break;
    case OP_STORE_SET:
    case OP_MILLICODE:
        return false;
    case OP_LOAD_SET:
        for (uint32_t remaining = (uint32_t)operation->offset, offset = 0; remaining;
             remaining &= remaining - 1) {
            path->registers[__builtin_ctz(remaining)] =
                load_word(emulator, path, add_offset(base, offset));
            offset += emulator->abi->word_size;
        }
        break;
    default:
        result->is_known = false;
    }
    invalidate_registers(path, REGISTER_BIT(NO_REGISTER));
    return true;
}

static void skip_call(const Emulator *emulator, EmulatedPath *path)
{
    invalidate_registers(path, abi_get_scratch_registers(emulator->abi) |
                                   REGISTER_BIT(emulator->abi->return_address));
    path->stack_at_call = path->registers[emulator->abi->stack_pointer];
    path->instructions_since_call = 0;
}

static void record_return(Emulator *emulator, const EmulatedPath *path)
{
    const Abi *abi = emulator->abi;
    const EmulatedValue stack = path->registers[abi->stack_pointer];
    const EmulatedValue pc = abi->pushed_by_call ? load_word(emulator, path, stack)
                                                 : path->registers[abi->return_address];
    if (!stack.is_known || !pc.is_known)
        return;
    /* No frame was popped since the call, so probably a noreturn call fell through into the next
     * function. */
    if (path->stack_at_call.is_known && stack.value == path->stack_at_call.value &&
        path->instructions_since_call > 1)
        return;
    UnwindStep step = {.origin = FOUND_IN_CODE};
    for (RegisterSet remaining = abi->callee_saved; remaining; remaining &= remaining - 1) {
        const Register reg = (Register)__builtin_ctzll(remaining);
        if (path->registers[reg].is_known && abi->registers[reg].column < TARGET_REGISTER_COUNT)
            register_set(&step.caller, abi->registers[reg].column, path->registers[reg].value);
    }
    register_set(&step.caller, emulator->process->abi->stack_pointer,
                 stack.value + abi->pushed_by_call);
    step_finish_return(emulator->process, &step, pc.value);
    if (emulator->return_count++ == 0)
        emulator->step = step;
    emulator->is_ambiguous |= !have_same_caller(emulator->process, &emulator->step, &step);
}

static Code get_code(void *context, uint64_t address)
{
    Emulator *emulator = context;
    return process_get_code(emulator->process, address, emulator->code_bytes, MAX_INSTRUCTION_SIZE);
}

/* Returns false if `path` ends. */
static bool emulate_instruction(Emulator *emulator, EmulatedPath *path,
                                const Instruction *instruction)
{
    /* Padding after a call marks the end of the function. */
    if (instruction->flow == FLOW_INVALID ||
        (instruction->flow == FLOW_PADDING && path->is_after_call))
        return false;
    for (unsigned i = 0; i < instruction->operation_count; i++)
        if (!emulate_operation(emulator, path, &instruction->operations[i]))
            return false;
    invalidate_registers(path, instruction->clobbers);
    path->instructions_since_call++;

    const bool is_first = emulator->walker.step_count == 1;
    path->is_after_call =
        instruction->flow == FLOW_CALL || (instruction->flow == FLOW_TRAP && is_first);
    if (path->is_after_call) {
        const EmulatedValue link = path->registers[emulator->abi->return_address];
        skip_call(emulator, path);
        if (instruction->flow == FLOW_TRAP)
            path->registers[emulator->abi->return_address] = link;
        return true;
    }
    if (instruction->flow == FLOW_RETURN)
        record_return(emulator, path);
    if (emulator->return_count == MAX_RETURNS)
        emulator->walker.max_step_count = 0;
    if (instruction->target_kind == TARGET_DIRECT &&
        emulator->walker.worklist.count < MAX_FORKS * sizeof *path)
        walker_add_path(&emulator->walker, instruction->target, path);
    return instruction_falls_through(instruction);
}

static EmulatedPath create_initial_path(const Emulator *emulator, const Registers *registers,
                                        bool is_in_call)
{
    EmulatedPath path = {.pc = registers->pc};
    for (unsigned reg = 0; reg < SCRATCH_REGISTER; reg++) {
        const RegisterInfo *info = &emulator->abi->registers[reg];
        const UnwindValue value = process_get_register(emulator->process, registers, info->column);
        path.registers[reg] = (EmulatedValue){value.value, info->name && !value.error};
    }
    if (is_in_call)
        skip_call(emulator, &path);
    return path;
}

UnwindStep step_by_emulation(Process *process, const Registers *registers, bool is_in_call)
{
    const Arch *arch = process->target->arch;
    /* Where there are two instruction sets, an address does not say which one it has. */
    if (!arch->abi || arch->decode_thumb ||
        process->emulated_instruction_count > MAX_INSTRUCTIONS_PER_CORE)
        return (UnwindStep){.error = UNWIND_ERROR_INVALID_RETURN};
    Emulator emulator = {.process = process, .abi = arch->abi};
    EmulatedPath path = create_initial_path(&emulator, registers, is_in_call);
    emulator.walker = walker_create(arch, &path, sizeof path, MAX_INSTRUCTIONS);
    emulator.walker.step_count = is_in_call; /* so that a trap after the call ends the path */
    emulator.walker.get_code = get_code;
    emulator.walker.context = &emulator;
    for (Instruction instruction; walker_decode_next(&emulator.walker, &instruction);)
        emulator.walker.falls_through = emulate_instruction(&emulator, &path, &instruction);
    process->emulated_instruction_count += emulator.walker.step_count;
    return emulator.return_count && !emulator.is_ambiguous
               ? emulator.step
               : (UnwindStep){.error = UNWIND_ERROR_INVALID_RETURN};
}
