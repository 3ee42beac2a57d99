/* The meet of two states at a join. */
#include "state_internal.h"

/* Paths that share a prologue have their slots in the same order. */
static bool has_slot(const AbstractState *state, const StackSlot *slot, unsigned likely_index)
{
    return (likely_index < state->summary.slot_count &&
            memcmp(&state->slots[likely_index], slot, sizeof *slot) == 0) ||
           value_equals(state_read_slot(state, slot->address), slot->content);
}

/* Meets a slot that `other` lacks. A frame address that one path overwrites counts as overwritten.
 */
static void meet_differing_slot(AbstractState *state, unsigned index, const AbstractState *other)
{
    const AbstractValue content = state->slots[index].content,
                        other_content = state_read_slot(other, state->slots[index].address);
    if (slot_held_frame_address(content) && slot_held_frame_address(other_content) &&
        content.base != other_content.base)
        mark_slot_overwritten(state, index);
    else
        remove_slot(state, index);
}

static void remove_slot_at(AbstractState *state, AbstractValue address)
{
    for (unsigned i = state->summary.slot_count; i-- > 0;)
        if (value_equals(state->slots[i].address, address))
            remove_slot(state, i);
}

/*
 * The register arguments make the result differ from a value that an instruction at the same
 * address creates. SHADOW_REGISTER marks a join of a value that was already untracked.
 */
static AbstractValue join_stack_pointers(const AbstractState *state, AbstractValue a,
                                         AbstractValue b, const ExecutionContext *context)
{
    const AbstractValue own = value_make_opaque(context->address, NO_REGISTER, OPAQUE_UNTRACKED);
    if ((value_is_opaque(a, OPAQUE_UNTRACKED) && a.base != own.base) ||
        (value_is_opaque(b, OPAQUE_UNTRACKED) && b.base != own.base))
        return value_make_opaque(context->address, SHADOW_REGISTER, OPAQUE_UNTRACKED);
    return has_frame_base(state, context->abi)
               ? own
               : value_make_opaque(context->address, NO_REGISTER, OPAQUE_DYNAMIC);
}

bool state_meet(AbstractState *state, const AbstractState *other, const ExecutionContext *context)
{
    const Register sp = context->abi->stack_pointer;
    const AbstractValue stack = state_get_register(state, sp),
                        other_stack = state_get_register(other, sp);
    RegisterSet differing = state->summary.unmodified & ~other->summary.unmodified;
    for (RegisterSet remaining = state->summary.known & ~REGISTER_BIT(sp); remaining;
         remaining &= remaining - 1) {
        const Register reg = (Register)__builtin_ctzll(remaining);
        if (!value_equals(state->registers[reg], state_get_register(other, reg)))
            differing |= REGISTER_BIT(reg);
    }

    const bool keeps_chain =
        context->abi->has_back_chain &&
        value_equals(state_read_slot(state, stack), state_read_slot(other, other_stack));
    const AbstractValue chain = keeps_chain ? state_read_slot(state, stack) : (AbstractValue){};
    state->dirty = 0;
    invalidate_registers(state, differing);
    mark_untracked(state, other->summary.untracked);
    for (unsigned i = state->summary.slot_count; i-- > 0;)
        if (!has_slot(other, &state->slots[i], i) &&
            !(keeps_chain && value_equals(state->slots[i].address, stack)))
            meet_differing_slot(state, i, other);

    if (!value_equals(stack, other_stack)) {
        const AbstractValue joined = join_stack_pointers(state, stack, other_stack, context);
        if (!value_equals(stack, joined)) {
            state_set_register(state, sp, joined);
            if (keeps_chain) {
                remove_slot_at(state, stack);
                if (chain.base != VALUE_BASE_UNKNOWN)
                    state_write_slot(state, context->abi, joined, chain);
            }
        }
    }
    return state->dirty != 0;
}
