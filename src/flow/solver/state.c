/* The transfer function: how an instruction or a call changes a state. */
#include "state_internal.h"

/* The remaining slots, up to MAX_STACK_SLOTS, are reserved for saved registers. */
constexpr int MAX_ADDRESS_SLOTS = 24;

static const AbstractValue unknown = {VALUE_BASE_UNKNOWN, 0};

AbstractValue value_make_opaque(uint64_t address, Register reg, OpaqueReason reason)
{
    const uint32_t serial = (uint32_t)(address * REGISTER_COUNT + reg) % (UINT32_MAX / 4);
    return (AbstractValue){VALUE_BASE_OPAQUE + 2 * serial + reason, 0};
}

AbstractValue value_align(AbstractValue value, int32_t mask)
{
    constexpr int CFA_ALIGNMENT = 16;
    const uint32_t alignment = -(uint32_t)mask;
    if (value.base != VALUE_BASE_CFA || alignment <= CFA_ALIGNMENT || alignment & (alignment - 1))
        return unknown;
    /* A value in SCRATCH_REGISTER never outlives its instruction, so this base cannot collide. */
    const uint32_t distance = -(uint32_t)(value.offset & -CFA_ALIGNMENT);
    return value_make_opaque(2 * (uint64_t)distance + (unsigned)__builtin_ctz(alignment),
                             SCRATCH_REGISTER, OPAQUE_DYNAMIC);
}

/* Returns a set with the register whose entry value is `value`, or 0. */
static RegisterSet get_entry_register(const Abi *abi, AbstractValue value)
{
    if (value.base == VALUE_BASE_SIGNED_RETURN)
        return REGISTER_BIT(abi->return_address);
    if (value.base >= VALUE_BASE_ENTRY && value.base < VALUE_BASE_ENTRY + REGISTER_COUNT)
        return REGISTER_BIT(value.base - VALUE_BASE_ENTRY);
    return 0;
}

const StackSlot *state_find_save(const AbstractState *state, Register reg, const Abi *abi)
{
    for (unsigned i = 0; i < state->summary.slot_count; i++)
        if (value_is_entry(state->slots[i].content, reg, abi))
            return &state->slots[i];
    return nullptr;
}

static RegisterSet get_recoverable_from(AbstractValue value, const Abi *abi)
{
    return value.base == VALUE_BASE_CFA ? STACK_BIT : get_entry_register(abi, value);
}

RegisterSet state_get_recoverable(const AbstractState *state, const ExecutionContext *context)
{
    RegisterSet recoverable = state->summary.unmodified;
    for (RegisterSet remaining = state->summary.known; remaining; remaining &= remaining - 1)
        recoverable |=
            get_recoverable_from(state->registers[__builtin_ctzll(remaining)], context->abi);
    for (unsigned i = 0; i < state->summary.slot_count; i++)
        recoverable |= get_recoverable_from(state->slots[i].content, context->abi);
    return recoverable & (context->preserved | STACK_BIT);
}

void state_init_entry(AbstractState *state, const ExecutionContext *context,
                      RegisterSet extra_registers)
{
    const Abi *abi = context->abi;
    const AbstractValue stack = {VALUE_BASE_CFA, -abi->entry_cfa_offset};
    state->summary =
        (StateSummary){.unmodified = context->preserved | extra_registers,
                       .frame_registers = STACK_BIT | REGISTER_BIT(abi->stack_pointer) |
                                          REGISTER_BIT(abi->frame_pointer),
                       .min_slot_offset = INT32_MAX,
                       .max_slot_offset = INT32_MIN};
    state->dirty = STACK_BIT;
    if (abi->frame_records.count) /* tracked even if it is not callee-saved */
        state->summary.unmodified |= REGISTER_BIT(abi->frame_pointer);
    state_set_register(state, abi->stack_pointer, stack);
    if (abi->pushed_by_call) {
        state_write_slot(state, abi, stack, value_make_entry(abi->return_address));
        invalidate_registers(state, REGISTER_BIT(abi->return_address));
    }
}

void state_set_register(AbstractState *state, Register reg, AbstractValue value)
{
    const RegisterSet bit = REGISTER_BIT(reg);
    invalidate_registers(state, bit);
    if (value.base == VALUE_BASE_UNKNOWN || reg >= NO_REGISTER)
        return;
    mark_dirty(state, bit);
    if (value_equals(value, value_make_entry(reg))) {
        state->summary.unmodified |= bit;
    } else {
        state->summary.known |= bit;
        state->registers[reg] = value;
    }
}

static void discard_slot(AbstractState *state, unsigned index)
{
    if (slot_held_frame_address(state->slots[index].content))
        mark_slot_overwritten(state, index);
    else
        remove_slot(state, index);
}

/* Invalidates the slots that overlap the `size` bytes at `address`, where `content` is stored. */
[[gnu::always_inline]] static inline void overwrite_slots(AbstractState *state, const Abi *abi,
                                                          AbstractValue address, uint32_t size,
                                                          AbstractValue content)
{
    const uint32_t last_byte = (uint32_t)address.offset + size - 1;
    for (unsigned i = state->summary.slot_count; i-- > 0;) {
        const StackSlot *slot = &state->slots[i];
        if (slot->address.base != address.base ||
            last_byte - (uint32_t)slot->address.offset >= abi->word_size + size - 1)
            continue;
        /* Code may overwrite a saved value on purpose, as to change its return address. So the
         * register's rule becomes undecided, not wrong. */
        if (!value_equals(slot->content, content))
            mark_untracked(state, get_entry_register(abi, slot->content));
        if (value_is_on_stack(content) || get_entry_register(abi, content))
            remove_slot(state, i);
        else
            discard_slot(state, i);
    }
}

static void add_slot(AbstractState *state, const Abi *abi, AbstractValue address,
                     AbstractValue content)
{
    const RegisterSet entry_register = get_entry_register(abi, content);
    const bool is_full =
        state->summary.slot_count >= (entry_register ? MAX_STACK_SLOTS : MAX_ADDRESS_SLOTS);
    if (is_full || !value_is_on_stack(address) || value_is_opaque(address, OPAQUE_UNTRACKED))
        mark_untracked(state, entry_register);
    if (is_full || !value_is_on_stack(address))
        return;
    state->slots[state->summary.slot_count++] = (StackSlot){address, content};
    const int32_t min_offset = address.base == VALUE_BASE_CFA ? address.offset : INT32_MIN;
    if (min_offset < state->summary.min_slot_offset)
        state->summary.min_slot_offset = min_offset;
    const int32_t max_offset = address.base == VALUE_BASE_CFA ? address.offset : INT32_MAX;
    if (max_offset > state->summary.max_slot_offset)
        state->summary.max_slot_offset = max_offset;
    mark_dirty(state, STACK_BIT);
}

void state_write_slot(AbstractState *state, const Abi *abi, AbstractValue address,
                      AbstractValue content)
{
    overwrite_slots(state, abi, address, 1, content);
    if (value_is_on_stack(content) || get_entry_register(abi, content))
        add_slot(state, abi, address, content);
}

/*
 * Classifies a new, unknown stack pointer. If the old one was all that located the frame, the code
 * has left that frame. Otherwise it may restore a value that the analysis failed to track.
 */
static OpaqueReason classify_new_stack(const AbstractState *state, const Abi *abi)
{
    return state_get_register(state, abi->stack_pointer).base == VALUE_BASE_CFA &&
                   !has_frame_base(state, abi)
               ? OPAQUE_DYNAMIC
               : OPAQUE_UNTRACKED;
}

static void copy_into_register(AbstractState *state, Register reg, AbstractValue value,
                               const ExecutionContext *context)
{
    if (reg == context->abi->stack_pointer && !value_is_on_stack(value))
        value = value_make_opaque(context->address, reg, classify_new_stack(state, context->abi));
    state_set_register(state, reg, value);
}

static void clobber_registers(AbstractState *state, RegisterSet registers,
                              const ExecutionContext *context)
{
    const Register sp = context->abi->stack_pointer;
    invalidate_registers(state, registers);
    if (registers & REGISTER_BIT(sp))
        state_set_register(state, sp, value_make_opaque(context->address, sp, OPAQUE_DYNAMIC));
}

static void execute_load(AbstractState *state, const Operation *operation,
                         const ExecutionContext *context)
{
    const AbstractValue address =
        value_add(state_get_register(state, operation->base), operation->offset);
    AbstractValue content = value_is_on_stack(address) ? state_read_slot(state, address) : unknown;
    if (content.base == VALUE_BASE_OTHER)
        content = unknown;
    if (content.base == VALUE_BASE_UNKNOWN && value_is_opaque(address, OPAQUE_UNTRACKED))
        mark_untracked(state, REGISTER_BIT(operation->reg) & context->preserved);
    copy_into_register(state, operation->reg, content, context);
}

/* Most stored frame addresses point to variables. These may instead serve to find the frame: a
 * saved stack pointer, the CFA, or a link between frame records. */
static bool may_locate_frame(AbstractValue content, AbstractValue address, Register source,
                             const ExecutionContext *context)
{
    const Abi *abi = context->abi;
    return content.base == VALUE_BASE_CFA &&
           (address.base != VALUE_BASE_CFA || source == abi->stack_pointer ||
            content.offset >= -abi->entry_cfa_offset || context->stack_sources & STACK_BIT ||
            (context->convention.saves_fp_below_sp && source == abi->frame_pointer));
}

static void execute_store(AbstractState *state, const Operation *operation,
                          const ExecutionContext *context)
{
    const Abi *abi = context->abi;
    const AbstractValue address =
        value_add(state_get_register(state, operation->base), operation->offset);
    const AbstractValue content = state_get_register(state, operation->reg);
    /* The size is not known: a narrow store is an OP_STORE too. */
    if (value_is_on_stack(address))
        overwrite_slots(state, abi, address, 1, content);
    if (get_entry_register(abi, content) ||
        may_locate_frame(content, address, operation->reg, context))
        add_slot(state, abi, address, content);
}

static void execute_overwrite(AbstractState *state, const Operation *operation, const Abi *abi)
{
    overwrite_slots(state, abi,
                    value_add(state_get_register(state, operation->base), operation->offset),
                    OVERWRITE_UNIT * operation->other, unknown);
}

static void execute_add_register(AbstractState *state, const Operation *operation,
                                 const ExecutionContext *context)
{
    const AbstractValue amount = state_get_register(state, operation->other);
    const AbstractValue base = state_get_register(state, operation->base);
    if (amount.base == VALUE_BASE_ZERO && amount.offset != INT32_MIN) {
        const bool adds = operation->kind == OP_ADD_REGISTER;
        copy_into_register(state, operation->reg,
                           value_add(base, adds ? amount.offset : -amount.offset), context);
    } else if (value_is_opaque(amount, OPAQUE_UNTRACKED)) {
        state_set_register(state, operation->reg,
                           value_make_opaque(context->address, operation->reg, OPAQUE_UNTRACKED));
    } else {
        clobber_registers(state, REGISTER_BIT(operation->reg), context);
    }
}

static void execute_constant(AbstractState *state, const Operation *operation,
                             const ExecutionContext *context)
{
    const Register reg = operation->reg;
    const AbstractValue old = state_get_register(state, reg);
    if (operation->kind == OP_CONSTANT && context->stack_addends & REGISTER_BIT(reg))
        state_set_register(state, reg, (AbstractValue){VALUE_BASE_ZERO, operation->offset});
    else if (operation->kind == OP_CONSTANT_HIGH && old.base == VALUE_BASE_ZERO && old.offset >= 0)
        state_set_register(
            state, reg,
            (AbstractValue){VALUE_BASE_ZERO, operation->offset | (old.offset & 0xffff)});
    else
        clobber_registers(state, REGISTER_BIT(reg), context);
}

/* Arithmetic on an untracked size, such as a vector length, yields an untracked value. */
static void execute_arithmetic(AbstractState *state, const Operation *operation,
                               const ExecutionContext *context)
{
    const AbstractValue base = state_get_register(state, operation->base);
    const int64_t result = operation->kind == OP_ADD_INTEGER
                               ? (int64_t)base.offset + operation->offset
                               : (int64_t)base.offset * operation->offset;
    const bool is_exact = operation->kind == OP_ADD_INTEGER || operation->offset != 0;
    if (base.base == VALUE_BASE_ZERO && is_exact && result == (int32_t)result)
        copy_into_register(state, operation->reg, (AbstractValue){VALUE_BASE_ZERO, (int32_t)result},
                           context);
    else if (value_is_opaque(base, OPAQUE_UNTRACKED))
        state_set_register(state, operation->reg,
                           value_make_opaque(context->address, operation->reg, OPAQUE_UNTRACKED));
    else
        clobber_registers(state, REGISTER_BIT(operation->reg), context);
}

static void execute_multiple_transfer(AbstractState *state, const Operation *operation,
                                      const ExecutionContext *context)
{
    const Abi *abi = context->abi;
    Operation current = {.base = operation->base};
    for (uint32_t remaining = (uint32_t)operation->offset; remaining; remaining &= remaining - 1) {
        current.reg = (Register)__builtin_ctz(remaining);
        (operation->kind == OP_STORE_SET ? execute_store : execute_load)(state, &current, context);
        current.offset += abi->word_size << (abi->double_word_registers >> current.reg & 1);
    }
}

static void execute_set_bits(AbstractState *state, const Operation *operation,
                             const ExecutionContext *context)
{
    const AbstractValue old = state_get_register(state, operation->base);
    clobber_registers(state, REGISTER_BIT(operation->reg), context);
    if (old.base == VALUE_BASE_ZERO)
        copy_into_register(state, operation->reg,
                           (AbstractValue){VALUE_BASE_ZERO, old.offset | operation->offset},
                           context);
}

static void execute_align(AbstractState *state, const Operation *operation,
                          const ExecutionContext *context)
{
    const AbstractValue aligned =
        value_align(state_get_register(state, operation->base), operation->offset);
    clobber_registers(state, REGISTER_BIT(operation->reg), context);
    if (aligned.base != VALUE_BASE_UNKNOWN)
        state_set_register(state, operation->reg, aligned);
}

static void execute_sign(AbstractState *state, const Operation *operation, const Abi *abi)
{
    const AbstractValue unsigned_address = value_make_entry(abi->return_address);
    const AbstractValue old = state_get_register(state, operation->reg);
    if (operation->offset && value_equals(old, unsigned_address))
        state_set_register(state, operation->reg,
                           (AbstractValue){VALUE_BASE_SIGNED_RETURN, operation->offset});
    else if (!operation->offset && old.base == VALUE_BASE_SIGNED_RETURN)
        state_set_register(state, operation->reg, unsigned_address);
}

static void execute_add_scaled(AbstractState *state, const Operation *operation,
                               const ExecutionContext *context)
{
    const AbstractValue sum = value_add(state_get_register(state, operation->base),
                                        operation->offset * SAMPLE_VECTOR_LENGTH);
    state->summary.is_scaled = true;
    state_set_register(state, operation->reg,
                       value_is_on_stack(sum)
                           ? sum
                           : value_make_opaque(context->address, operation->reg, OPAQUE_UNTRACKED));
}

static void execute_operation(AbstractState *state, const Operation *operation,
                              const ExecutionContext *context)
{
    switch ((OperationKind)operation->kind) {
    case OP_ADD:
        copy_into_register(state, operation->reg,
                           value_add(state_get_register(state, operation->base), operation->offset),
                           context);
        break;
    case OP_LOAD:
        execute_load(state, operation, context);
        break;
    case OP_STORE:
        execute_store(state, operation, context);
        break;
    case OP_OVERWRITE:
        execute_overwrite(state, operation, context->abi);
        break;
    case OP_CONSTANT:
    case OP_CONSTANT_HIGH:
        execute_constant(state, operation, context);
        break;
    case OP_ADD_REGISTER:
    case OP_SUBTRACT_REGISTER:
        execute_add_register(state, operation, context);
        break;
    case OP_STORE_SET:
    case OP_LOAD_SET:
        execute_multiple_transfer(state, operation, context);
        break;
    case OP_ADD_INTEGER:
    case OP_SCALE_INTEGER:
        execute_arithmetic(state, operation, context);
        break;
    case OP_SET_BITS:
        execute_set_bits(state, operation, context);
        break;
    case OP_ALIGN:
        execute_align(state, operation, context);
        break;
    case OP_MILLICODE:
        clobber_registers(state, REGISTER_BIT(operation->reg), context);
        break;
    case OP_COMPARE:
        break;
    case OP_UNMODELLED:
        state_set_register(state, operation->reg,
                           value_make_opaque(context->address, operation->reg, OPAQUE_UNTRACKED));
        break;
    case OP_UNTRACKED_COPY:
        mark_untracked(state, (RegisterSet)operation->offset << operation->reg);
        break;
    case OP_ADD_SCALED:
        execute_add_scaled(state, operation, context);
        break;
    case OP_SIGN:
        execute_sign(state, operation, context->abi);
        break;
    }
}

void state_execute(AbstractState *state, const Instruction *instruction,
                   const ExecutionContext *context)
{
    for (unsigned i = 0; i < instruction->operation_count; i++)
        execute_operation(state, &instruction->operations[i], context);
    clobber_registers(state, instruction->clobbers | REGISTER_BIT(SCRATCH_REGISTER), context);
}

/* Whether the callee receives a copy of the return address and restores the link register from it.
 */
static bool call_restores_link(const AbstractState *state, const ExecutionContext *context)
{
    const Register link = context->abi->return_address;
    for (RegisterSet remaining = context->convention.link_copies; remaining;
         remaining &= remaining - 1)
        if (value_equals(state_get_register(state, (Register)__builtin_ctzll(remaining)),
                         value_make_entry(link)))
            return state->summary.unmodified & REGISTER_BIT(link);
    return false;
}

static RegisterSet get_known_scratch(const AbstractState *state, const ExecutionContext *context)
{
    const Abi *abi = context->abi;
    const RegisterSet kept_fp =
        context->convention.saves_fp_below_sp ? REGISTER_BIT(abi->frame_pointer) : 0;
    return state->summary.known & ~context->preserved & ~REGISTER_BIT(abi->stack_pointer) &
           ~kept_fp;
}

RegisterSet state_get_needed_scratch(const AbstractState *state, const ExecutionContext *context)
{
    const Abi *abi = context->abi;
    RegisterSet needed = 0;
    for (RegisterSet remaining = get_known_scratch(state, context); remaining;
         remaining &= remaining - 1) {
        const Register reg = (Register)__builtin_ctzll(remaining);
        const AbstractValue value = state->registers[reg];
        const bool locates_frame = value.base == VALUE_BASE_CFA &&
                                   (value.offset >= -abi->entry_cfa_offset ||
                                    (state->registers[abi->stack_pointer].base != VALUE_BASE_CFA &&
                                     !has_frame_base(state, abi)));
        if (locates_frame ||
            (value_is_on_stack(value) && context->stack_sources & REGISTER_BIT(reg)))
            needed |= REGISTER_BIT(reg);
    }
    return needed;
}

/*
 * Constants, the return address and the only copy of a callee-saved register are kept even in
 * scratch registers: code that reads them after a call knows its callee, such as a stack probe or
 * an outlined sequence.
 */
static bool survives_call(const AbstractState *state, AbstractValue value, const Abi *abi)
{
    const RegisterSet owner = get_entry_register(abi, value);
    return value.base == VALUE_BASE_ZERO || owner == REGISTER_BIT(abi->return_address) ||
           (owner & abi->callee_saved & ~state->summary.unmodified &&
            !state_find_save(state, (Register)__builtin_ctzll(owner), abi));
}

void state_leave_call(AbstractState *state, const ExecutionContext *context,
                      RegisterSet unclobbered)
{
    const Abi *abi = context->abi;
    RegisterSet clobbered = state->summary.unmodified & abi_get_scratch_registers(abi);
    for (RegisterSet remaining = get_known_scratch(state, context) & ~unclobbered; remaining;
         remaining &= remaining - 1)
        if (!survives_call(state, state->registers[__builtin_ctzll(remaining)], abi))
            clobbered |= remaining & -remaining;
    invalidate_registers(state, clobbered);
}

void state_keep_only_frame(AbstractState *state, const ExecutionContext *context)
{
    const Abi *abi = context->abi;
    if (!state_has_frame(state, abi))
        return;
    for (unsigned i = 0; i < state->summary.slot_count; i++)
        invalidate_registers(state, get_entry_register(abi, state->slots[i].content) &
                                        state->summary.unmodified);
}

void state_enter_call(AbstractState *state, const ExecutionContext *context)
{
    if (!call_restores_link(state, context))
        invalidate_registers(state, REGISTER_BIT(context->abi->return_address));

    const AbstractValue stack = state_get_register(state, context->abi->stack_pointer);
    if (context->convention.saves_fp_below_sp ||
        (stack.base == VALUE_BASE_CFA && stack.offset <= state->summary.min_slot_offset))
        return;
    /* Only a callee that preserves the red zone, like ppc64's vDSO, can be called without a frame.
     */
    if (context->abi->has_back_chain && value_equals(stack, (AbstractValue){VALUE_BASE_CFA, 0}))
        return;
    for (unsigned i = state->summary.slot_count; i-- > 0;) {
        const AbstractValue address = state->slots[i].address;
        if (address.base == stack.base && address.offset < stack.offset)
            discard_slot(state, i);
    }
}

void state_adjust_sp(AbstractState *state, const Abi *abi, int32_t amount)
{
    if (!amount)
        return;
    const AbstractValue stack = value_add(state_get_register(state, abi->stack_pointer), amount);
    if (stack.base != VALUE_BASE_UNKNOWN)
        state_set_register(state, abi->stack_pointer, stack);
}
