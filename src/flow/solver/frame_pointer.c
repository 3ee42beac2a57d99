#include "frame_pointer.h"

static AbstractValue read_word(const AbstractState *state, AbstractValue pointer, int8_t offset)
{
    return state_read_slot(state, value_add(pointer, offset));
}

/* Go links a second frame record to the first around calls to duffcopy and duffzero. */
static AbstractValue find_own_record(const AbstractState *state, const ExecutionContext *context,
                                     const FrameRecord *layout)
{
    const AbstractValue pointer = state_get_register(state, layout->pointer);
    if (!context->convention.saves_fp_below_sp)
        return pointer;
    const AbstractValue link = read_word(state, pointer, layout->saved_pointer_offset);
    return value_is_on_stack(link) ? link : pointer;
}

static bool has_frame_record(const AbstractState *state, const ExecutionContext *context,
                             const FrameRecord *layout)
{
    const AbstractValue record = find_own_record(state, context, layout);
    if (!value_is_on_stack(record) ||
        !value_equals(read_word(state, record, layout->saved_pointer_offset),
                      value_make_entry(layout->pointer)))
        return false;
    const AbstractValue return_address = read_word(state, record, layout->return_address_offset);
    return return_address.base == VALUE_BASE_SIGNED_RETURN ||
           value_equals(return_address, value_make_entry(context->abi->return_address));
}

static unsigned get_record_flags(const AbstractState *state, const ExecutionContext *context)
{
    const Abi *abi = context->abi;
    for (unsigned i = 0; i < abi->frame_records.count; i++) {
        const FrameRecord *layout = &abi->frame_records.items[i];
        if (has_frame_record(state, context, layout))
            return CALLS_WITH_RECORD |
                   (layout->pointer == abi->frame_pointer ? 0 : CALLS_WITH_ALTERNATE_REGISTER);
    }
    return CALLS_WITHOUT_RECORD;
}

unsigned get_call_flags(const AbstractState *state, const ExecutionContext *context)
{
    const Abi *abi = context->abi;
    return get_record_flags(state, context) | (state_has_frame(state, abi) ? CALLS_WITH_FRAME : 0) |
           (state_get_register(state, abi->stack_pointer).base != VALUE_BASE_CFA
                ? CALLS_ON_DYNAMIC_STACK
                : 0);
}

/* The return address may be stored later. If the frame record is below the frame pointer, as on ARM
 * and RISC-V, a leaf function may save the frame pointer in the return address slot. */
static bool points_to_saved_fp(const AbstractState *state, const ExecutionContext *context,
                               const FrameRecord *layout)
{
    const AbstractValue record = find_own_record(state, context, layout);
    const AbstractValue link = value_make_entry(layout->pointer);
    return value_equals(read_word(state, record, layout->saved_pointer_offset), link) ||
           (layout->saved_pointer_offset < 0 &&
            value_equals(read_word(state, record, layout->return_address_offset), link));
}

/* Whether `writer` may reload the caller's frame pointer from an untracked location. */
static bool may_restore(const AbstractState *state, const Instruction *writer, const Abi *abi)
{
    for (unsigned i = 0; i < writer->operation_count; i++)
        if (writer->operations[i].kind == OP_LOAD &&
            writer->operations[i].reg == abi->frame_pointer)
            return state->summary.untracked & REGISTER_BIT(abi->frame_pointer) ||
                   state_get_register(state, abi->stack_pointer).base != VALUE_BASE_CFA;
    return false;
}

bool frame_pointer_is_clobbered(const AbstractState *state, const Instruction *writer,
                                const ExecutionContext *context)
{
    const Abi *abi = context->abi;
    if (state->summary.unmodified & REGISTER_BIT(abi->frame_pointer) ||
        may_restore(state, writer, abi))
        return false;
    const AbstractValue pointer = state_get_register(state, abi->frame_pointer);
    if (!value_is_on_stack(pointer))
        return true;
    if (is_callers_record(pointer, context))
        return false;
    for (unsigned i = 0; i < abi->frame_records.count; i++) {
        const FrameRecord *layout = &abi->frame_records.items[i];
        if (layout->pointer == abi->frame_pointer && points_to_saved_fp(state, context, layout))
            return false;
    }
    return true;
}
