/* The primitives that the transfer function and the meet share, inline because both are hot. */
#pragma once

#include "flow/state.h"

static inline void mark_dirty(AbstractState *state, RegisterSet registers)
{
    state->dirty |= registers;
    if (registers & state->summary.frame_registers)
        state->summary.frame_id = 0;
}

static inline void invalidate_registers(AbstractState *state, RegisterSet registers)
{
    registers &= state->summary.known | state->summary.unmodified;
    if (!registers)
        return;
    state->summary.known &= ~registers;
    state->summary.unmodified &= ~registers;
    mark_dirty(state, registers);
}

static inline void mark_untracked(AbstractState *state, RegisterSet registers)
{
    if (registers & ~state->summary.untracked)
        mark_dirty(state, STACK_BIT);
    state->summary.untracked |= registers;
}

static inline void remove_slot(AbstractState *state, unsigned index)
{
    state->slots[index] = state->slots[--state->summary.slot_count];
    mark_dirty(state, STACK_BIT);
}

/* Whether a callee-saved register, usually the frame pointer, has a known offset from the CFA. */
static inline bool has_frame_base(const AbstractState *state, const Abi *abi)
{
    for (RegisterSet remaining = state->summary.known & abi->callee_saved; remaining;
         remaining &= remaining - 1)
        if (state->registers[__builtin_ctzll(remaining)].base == VALUE_BASE_CFA)
            return true;
    return false;
}

static inline bool slot_held_frame_address(AbstractValue content)
{
    return content.base == VALUE_BASE_CFA || content.base == VALUE_BASE_OTHER;
}

/* Records that the frame address in a slot is lost, so that a row that reads it is wrong. */
static inline void mark_slot_overwritten(AbstractState *state, unsigned index)
{
    if (state->slots[index].content.base == VALUE_BASE_OTHER)
        return;
    state->slots[index].content = (AbstractValue){VALUE_BASE_OTHER, 0};
    mark_dirty(state, STACK_BIT);
}
