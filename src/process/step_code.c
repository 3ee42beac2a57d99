/* Unwinds a frame by evaluating its abstract state on the dumped registers and memory. */
#include "step.h"

typedef struct {
    Process *process;
    const Registers *registers;
    const AbstractState *state;
    const Abi *abi;
    UnwindValue cfa;
} FrameContext;

static const UnwindValue unknown_register = {UNWIND_ERROR_UNKNOWN_REGISTER, 0};

static UnwindValue read_register(const FrameContext *frame, Register reg)
{
    return reg < SCRATCH_REGISTER && frame->abi->registers[reg].name
               ? process_get_register(frame->process, frame->registers,
                                      frame->abi->registers[reg].column)
               : unknown_register;
}

/* Evaluates a stack `address` from one of the `allowed` registers that has a known offset from it.
 */
static UnwindValue evaluate_address(const FrameContext *frame, AbstractValue address,
                                    RegisterSet allowed)
{
    if (address.base == VALUE_BASE_CFA && !frame->cfa.error)
        return (UnwindValue){UNWIND_ERROR_NONE, frame->cfa.value + (uint64_t)address.offset};
    const RegisterSet candidates[] = {REGISTER_BIT(frame->abi->stack_pointer),
                                      frame->abi->callee_saved, ~(RegisterSet)0};
    for (size_t i = 0; i < COUNT_OF(candidates); i++) {
        for (RegisterSet remaining = candidates[i] & allowed & frame->state->summary.known;
             remaining; remaining &= remaining - 1) {
            const Register reg = (Register)__builtin_ctzll(remaining);
            const AbstractValue value = frame->state->registers[reg];
            const UnwindValue base =
                value.base == address.base ? read_register(frame, reg) : unknown_register;
            if (!base.error)
                return (UnwindValue){UNWIND_ERROR_NONE,
                                     base.value +
                                         (uint64_t)((int64_t)address.offset - value.offset)};
        }
    }
    return unknown_register;
}

static UnwindValue load_slot(const FrameContext *frame, const StackSlot *slot)
{
    const UnwindValue address = evaluate_address(frame, slot->address, ~(RegisterSet)0);
    return address.error ? address
                         : process_load_value(frame->process, address.value, frame->abi->word_size);
}

/* A function that realigns its stack may have the CFA only in a stack slot. A callee may have
 * overwritten a scratch register, so that is the last resort. */
static UnwindValue find_cfa(const FrameContext *frame)
{
    const AbstractValue address = {VALUE_BASE_CFA, 0};
    UnwindValue cfa = evaluate_address(
        frame, address, REGISTER_BIT(frame->abi->stack_pointer) | frame->abi->callee_saved);
    for (unsigned i = 0; cfa.error && i < frame->state->summary.slot_count; i++) {
        const StackSlot *slot = &frame->state->slots[i];
        if (slot->content.base != VALUE_BASE_CFA)
            continue;
        cfa = load_slot(frame, slot);
        cfa.value -= (uint64_t)slot->content.offset;
    }
    const UnwindValue by_scratch =
        cfa.error ? evaluate_address(frame, address, ~(RegisterSet)0) : cfa;
    return by_scratch.error ? cfa : by_scratch;
}

/* Tries `reg` itself first, since a popped slot may have been reused. */
static UnwindValue recover_entry_value(const FrameContext *frame, Register reg)
{
    const AbstractState *state = frame->state;
    UnwindValue value = value_is_entry(state_get_register(state, reg), reg, frame->abi)
                            ? read_register(frame, reg)
                            : unknown_register;
    for (unsigned i = 0; value.error && i < state->summary.slot_count; i++)
        if (value_is_entry(state->slots[i].content, reg, frame->abi))
            value = load_slot(frame, &state->slots[i]);
    for (RegisterSet remaining = state->summary.known;
         value.error == UNWIND_ERROR_UNKNOWN_REGISTER && remaining; remaining &= remaining - 1) {
        const Register source_register = (Register)__builtin_ctzll(remaining);
        if (value_is_entry(state->registers[source_register], reg, frame->abi))
            value = read_register(frame, source_register);
    }
    return value;
}

UnwindStep step_by_state(Process *process, const Registers *registers, const AbstractState *state)
{
    const Abi *abi = process->target->arch->abi;
    FrameContext frame = {process, registers, state, abi, unknown_register};
    frame.cfa = find_cfa(&frame);
    const UnwindValue pc =
        frame.cfa.error ? frame.cfa : recover_entry_value(&frame, abi->return_address);
    UnwindStep step = {.error = pc.error, .origin = FOUND_IN_CODE};
    if (step.error)
        return step;
    for (RegisterSet remaining = abi->callee_saved; remaining; remaining &= remaining - 1) {
        const Register reg = (Register)__builtin_ctzll(remaining);
        const UnwindValue value = recover_entry_value(&frame, reg);
        if (!value.error && abi->registers[reg].column < TARGET_REGISTER_COUNT)
            register_set(&step.caller, abi->registers[reg].column, value.value);
    }
    register_set(&step.caller, process->abi->stack_pointer,
                 frame.cfa.value + (uint64_t)abi_get_caller_sp_offset(abi));
    step_finish_return(process, &step, pc.value);
    return step;
}
