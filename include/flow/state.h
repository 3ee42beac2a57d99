/* The abstract state: register and stack values that hold at an instruction on every path. */
#pragma once

#include "base/vec.h"
#include "flow/convention.h"

#include <stdckdint.h>

/* A value is a symbolic base plus a constant. An opaque base names an unknown number, such as the
 * stack pointer after alloca, so that offsets from it can still be tracked. */
enum {
    VALUE_BASE_UNKNOWN,
    VALUE_BASE_ZERO,
    VALUE_BASE_CFA,
    VALUE_BASE_OTHER,         /* unknown, but no frame address; never in a register */
    VALUE_BASE_SIGNED_RETURN, /* the return address, with the Signing in the offset */
    VALUE_BASE_ENTRY,         /* plus a Register: its value at the function's entry */
    VALUE_BASE_OPAQUE = VALUE_BASE_ENTRY + REGISTER_COUNT + (VALUE_BASE_ENTRY + REGISTER_COUNT) % 2,
};

/* Why a register has an opaque value. Stored in the lowest bit of AbstractValue.base. */
typedef enum {
    OPAQUE_DYNAMIC,   /* the code changed it by a non-constant amount */
    OPAQUE_UNTRACKED, /* the analysis lost track of it */
} OpaqueReason;

typedef struct {
    uint32_t base;
    int32_t offset;
} AbstractValue;

/* A word of stack that holds a preserved register's entry value or a frame address. Once a frame
 * address is overwritten, the content is VALUE_BASE_OTHER. */
typedef struct {
    AbstractValue address, content;
} StackSlot;

constexpr int MAX_STACK_SLOTS = 40;
constexpr int MAX_WORD_SIZE = 8; /* upper bound on the size of a slot */

typedef struct {
    RegisterSet unmodified; /* registers that hold their own entry value */
    RegisterSet known;     /* registers that hold another value, given in AbstractState.registers */
    RegisterSet untracked; /* registers whose entry value may also be at an unknown location */
    RegisterSet frame_registers; /* the stack pointer, the frame pointer and STACK_BIT */
    /* States of one pool with the same nonzero id agree on `frame_registers`. */
    uint32_t frame_id;
    /* Lower bound on slot offsets; INT32_MIN if a slot is not CFA-relative. */
    int32_t min_slot_offset;
    /* Upper bound on slot offsets; INT32_MAX if a slot is not CFA-relative. */
    int32_t max_slot_offset;
    uint8_t slot_count;
    bool is_scaled; /* offsets may hold multiples of SAMPLE_VECTOR_LENGTH */
} StateSummary;

typedef struct {
    StateSummary summary;
    RegisterSet dirty;         /* written since the last state_save or state_load */
    RegisterSet known_at_save; /* registers that had a known value at that time */
    AbstractValue registers[REGISTER_COUNT];
    StackSlot slots[MAX_STACK_SLOTS];
} AbstractState;

/* The context in which an instruction executes. */
typedef struct {
    const Abi *abi;
    CallingConvention convention;
    RegisterSet preserved; /* see convention_get_preserved */
    /* Registers added to the stack pointer; constants are tracked only in these. */
    RegisterSet stack_addends;
    RegisterSet stack_sources; /* see Cfg */
    uint64_t address;
} ExecutionContext;

static inline bool value_equals(AbstractValue a, AbstractValue b)
{
    return a.base == b.base && a.offset == b.offset;
}

static inline AbstractValue value_add(AbstractValue value, int32_t amount)
{
    const bool allows_offset = value.base == VALUE_BASE_ZERO || value.base == VALUE_BASE_CFA ||
                               value.base >= VALUE_BASE_OPAQUE;
    if ((amount && !allows_offset) || ckd_add(&value.offset, value.offset, amount))
        return (AbstractValue){VALUE_BASE_UNKNOWN, 0};
    return value;
}

static inline AbstractValue value_make_entry(Register reg)
{
    return (AbstractValue){VALUE_BASE_ENTRY + (uint32_t)reg, 0};
}

static inline bool value_is_opaque(AbstractValue value, OpaqueReason reason)
{
    return value.base >= VALUE_BASE_OPAQUE && value.base % 2 == reason;
}

static inline bool value_is_on_stack(AbstractValue value)
{
    return value.base == VALUE_BASE_CFA || value.base >= VALUE_BASE_OPAQUE;
}

/* Returns an opaque value that is distinct for each `address` and `reg`. */
AbstractValue value_make_opaque(uint64_t address, Register reg, OpaqueReason reason);
/* Returns the same opaque value for `value & mask` wherever it is computed. The result is unknown
 * unless `mask` rounds a CFA-relative `value` down to a multiple of 32 or more. */
AbstractValue value_align(AbstractValue value, int32_t mask);

static inline AbstractValue state_get_register(const AbstractState *state, Register reg)
{
    if (state->summary.known & REGISTER_BIT(reg))
        return state->registers[reg];
    return state->summary.unmodified & REGISTER_BIT(reg) ? value_make_entry(reg)
                                                         : (AbstractValue){};
}

/* Returns the content of the slot at `address`, or an unknown value. */
static inline AbstractValue state_read_slot(const AbstractState *state, AbstractValue address)
{
    for (unsigned i = 0; i < state->summary.slot_count; i++)
        if (value_equals(state->slots[i].address, address))
            return state->slots[i].content;
    return (AbstractValue){};
}

/* Whether a slot with the same base as `address` holds a frame address. */
static inline bool state_has_frame_address_near(const AbstractState *state, AbstractValue address)
{
    for (unsigned i = 0; i < state->summary.slot_count; i++)
        if (state->slots[i].address.base == address.base &&
            state->slots[i].content.base == VALUE_BASE_CFA)
            return true;
    return false;
}

/* Whether `value` is the entry value of `reg`, signed or not. */
static inline bool value_is_entry(AbstractValue value, Register reg, const Abi *abi)
{
    return value_equals(value, value_make_entry(reg)) ||
           (reg == abi->return_address && value.base == VALUE_BASE_SIGNED_RETURN);
}

/* Returns a slot that holds the entry value of `reg`, or nullptr. */
const StackSlot *state_find_save(const AbstractState *state, Register reg, const Abi *abi);

/* Returns the preserved registers whose entry value is somewhere, and STACK_BIT if the CFA is. */
RegisterSet state_get_recoverable(const AbstractState *state, const ExecutionContext *context);

/* Whether the stack pointer is not known to be that of the function's entry. */
static inline bool state_has_frame(const AbstractState *state, const Abi *abi)
{
    return !value_equals(state_get_register(state, abi->stack_pointer),
                         (AbstractValue){VALUE_BASE_CFA, -abi->entry_cfa_offset});
}

/* False if the stack pointer is known to lack Abi.callee_cleanup_alignment, which must not be 0. */
static inline bool state_is_aligned(const AbstractState *state, const Abi *abi)
{
    const AbstractValue stack = state_get_register(state, abi->stack_pointer);
    return stack.base != VALUE_BASE_CFA || stack.offset % abi->callee_cleanup_alignment == 0;
}

/* Sets the state that the ABI specifies at function entry. The entry values of `extra_registers`
 * are tracked too. */
void state_init_entry(AbstractState *state, const ExecutionContext *context,
                      RegisterSet extra_registers);
/* An unknown `value` invalidates `reg`. */
void state_set_register(AbstractState *state, Register reg, AbstractValue value);
/* Stores a word, replacing the slot that contains `address`. Only stack addresses are tracked. */
void state_write_slot(AbstractState *state, const Abi *abi, AbstractValue address,
                      AbstractValue content);

/* False if `overwrite`, an OP_OVERWRITE, is known to miss all slots. */
static inline bool state_may_lose_slot(const AbstractState *state, const Operation *overwrite)
{
    const AbstractValue base = state->registers[overwrite->base];
    return state->summary.known & REGISTER_BIT(overwrite->base) &&
           (base.base != VALUE_BASE_CFA ||
            (int64_t)base.offset + overwrite->offset + OVERWRITE_UNIT * overwrite->other >
                state->summary.min_slot_offset);
}

/* False if state_execute can be skipped, as for most instructions. */
static inline bool state_is_affected(const AbstractState *state, const Instruction *instruction,
                                     const ExecutionContext *context)
{
    const RegisterSet tracked = state->summary.known | state->summary.unmodified;
    if (instruction->clobbers & tracked)
        return true;
    if (instruction->operation_count != 1)
        return instruction->operation_count > 1;
    const Operation *operation = &instruction->operations[0];
    if (operation->kind > OP_CONSTANT)
        return operation->kind != OP_OVERWRITE || state_may_lose_slot(state, operation);
    if ((tracked | context->stack_addends) >> operation->reg & 1)
        return true;
    if (!(tracked >> operation->base & 1))
        return false;
    const AbstractValue base = state->registers[operation->base];
    const int64_t offset = (int64_t)base.offset + operation->offset;
    const bool misses_slots = (operation->kind == OP_LOAD || operation->kind == OP_STORE) &&
                              base.base == VALUE_BASE_CFA &&
                              (offset < state->summary.min_slot_offset) |
                                  (offset - MAX_WORD_SIZE >= state->summary.max_slot_offset);
    return !misses_slots;
}

/* Applies the effects of the instruction, without those of a callee. */
void state_execute(AbstractState *state, const Instruction *instruction,
                   const ExecutionContext *context);
/* Invalidates the link register and the slots below the stack pointer, as a call does at once. */
void state_enter_call(AbstractState *state, const ExecutionContext *context);

/* Returns the scratch registers whose stack address the code may still need after a call. */
RegisterSet state_get_needed_scratch(const AbstractState *state, const ExecutionContext *context);

/* Invalidates the scratch registers, except `unclobbered`, as a callee does. */
void state_leave_call(AbstractState *state, const ExecutionContext *context,
                      RegisterSet unclobbered);

/* Forgets what may differ between two instructions that run in the same complete frame. */
void state_keep_only_frame(AbstractState *state, const ExecutionContext *context);
/* Adds `amount` to the stack pointer, as a callee does when it pops its arguments. */
void state_adjust_sp(AbstractState *state, const Abi *abi, int32_t amount);

/* Keeps only the values on which `state` and `other` agree. context->address is the join point.
 * Returns true if `state` changed. */
bool state_meet(AbstractState *state, const AbstractState *other, const ExecutionContext *context);

/* Equal states with their slots in the same order have the same hash. */
uint64_t state_hash(const AbstractState *state);

/* Serialized states; only known registers and used slots are stored. */
typedef VEC(uint64_t) StatePool;
typedef uint32_t StateId;
constexpr StateId NO_STATE = UINT32_MAX;

/* An id is valid until `pool` is cleared. Both functions reset the dirty set. */
StateId state_save(AbstractState *state, StatePool *pool);
void state_load(AbstractState *state, const StatePool *pool, StateId id);

/* Compares with the last state_save or state_load. A register that was unknown then and is unknown
 * again, as after a call, does not count. */
static inline bool state_is_unchanged(const AbstractState *state)
{
    return !(state->dirty &
             (state->known_at_save | state->summary.known | state->summary.unmodified));
}
