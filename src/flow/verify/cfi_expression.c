#include "flow/cfi_expression.h"

#include "dwarf/operation.h"

#include <assert.h>
#include <stdckdint.h>

/* An expression may be evaluated at every instruction. Compilers emit fewer than 16 bytes. */
constexpr size_t MAX_EXPRESSION_SIZE = 64;

static const AbstractValue unknown = {VALUE_BASE_UNKNOWN, 0};

typedef struct {
    AbstractValue items[MAX_EXPRESSION_SIZE + 1];
    unsigned count;
} AbstractValueStack;

static AbstractValue pop_value(AbstractValueStack *stack)
{
    return stack->count ? stack->items[--stack->count] : unknown;
}

static AbstractValue make_constant(int64_t number)
{
    return number == (int32_t)number ? (AbstractValue){VALUE_BASE_ZERO, (int32_t)number} : unknown;
}

/* Unlike value_add, keeps offsets from entry values, which proves that the sum is not the CFA. */
static AbstractValue add_offset(AbstractValue value, int32_t amount)
{
    if (value.base == VALUE_BASE_UNKNOWN || ckd_add(&value.offset, value.offset, amount))
        return unknown;
    return value;
}

static AbstractValue add_values(AbstractValue a, AbstractValue b)
{
    if (a.base == VALUE_BASE_ZERO)
        return add_offset(b, a.offset);
    return b.base == VALUE_BASE_ZERO ? add_offset(a, b.offset) : unknown;
}

/* The code may align its stack in a way that is not modelled, so the result is known only if some
 * slot has the same base. */
static AbstractValue align_address(AbstractValue address, int32_t mask, const AbstractState *state)
{
    const AbstractValue result = value_align(address, mask);
    for (unsigned i = 0; i < state->summary.slot_count; i++)
        if (state->slots[i].address.base == result.base)
            return result;
    return unknown;
}

static AbstractValue evaluate_binary_op(uint8_t opcode, AbstractValue a, AbstractValue b,
                                        const AbstractState *state)
{
    const int64_t x = a.offset, y = b.offset;
    if (opcode == DW_OP_plus)
        return add_values(a, b);
    if (opcode == DW_OP_minus && b.base == VALUE_BASE_ZERO)
        return add_values(a, make_constant(-y));
    if (opcode == DW_OP_and && a.base == VALUE_BASE_CFA && b.base == VALUE_BASE_ZERO)
        return align_address(a, b.offset, state);
    if (a.base != VALUE_BASE_ZERO || b.base != VALUE_BASE_ZERO)
        return unknown;
    switch (opcode) {
    case DW_OP_and:
        return make_constant(x & y);
    case DW_OP_mul:
        return make_constant(x * y);
    case DW_OP_shl:
        return y >= 0 && y < 32 ? make_constant(x * ((int64_t)1 << y)) : unknown;
    case DW_OP_ge:
        return make_constant(x >= y);
    default:
        return unknown;
    }
}

/* The PLT's expression reads the low bits of the PC, which the load bias does not change. */
static AbstractValue read_register(uint64_t column, const AbstractState *state,
                                   const ProgramPoint *point)
{
    const Abi *abi = point->plan->abi;
    if (column && column == abi->vector_length_column)
        return make_constant(SAMPLE_VECTOR_LENGTH);
    const Register reg = abi_find_register(abi, column);
    if (reg == abi->return_address && abi->pushed_by_call)
        return make_constant((int64_t)(point->address % 4096));
    return state_get_register(state, reg);
}

bool value_is_restored_register(AbstractValue address, const AbstractState *state, const Abi *abi)
{
    const uint32_t reg = address.base - VALUE_BASE_ENTRY;
    return reg < REGISTER_COUNT && state_find_save(state, (Register)reg, abi);
}

/* If the code stored a frame address near `address` and not at it, the expression misses it. */
static AbstractValue read_memory(AbstractValue address, const AbstractState *state, const Abi *abi)
{
    const AbstractValue content = state_read_slot(state, address), other = {VALUE_BASE_OTHER, 0};
    if (content.base != VALUE_BASE_UNKNOWN)
        return content;
    return state_has_frame_address_near(state, address) ||
                   value_is_restored_register(address, state, abi)
               ? other
               : unknown;
}

/* Replaces the operands of `op` with its result. False if the operation is not modelled. */
static bool execute_op(const DwarfOp *op, AbstractValueStack *stack, const AbstractState *state,
                       const ProgramPoint *point)
{
    AbstractValue result;
    switch (op->code) {
    case DW_OP_constu:
    case DW_OP_consts:
        result = make_constant((int64_t)op->number);
        break;
    case DW_OP_bregx:
        result = add_values(read_register(op->number, state, point), make_constant(op->offset));
        break;
    case DW_OP_plus_uconst:
        result = add_values(pop_value(stack), make_constant((int64_t)op->number));
        break;
    case DW_OP_deref:
        result = read_memory(pop_value(stack), state, point->plan->abi);
        break;
    case DW_OP_plus:
    case DW_OP_minus:
    case DW_OP_and:
    case DW_OP_mul:
    case DW_OP_shl:
    case DW_OP_ge: {
        const AbstractValue second = pop_value(stack);
        result = evaluate_binary_op(op->code, pop_value(stack), second, state);
        break;
    }
    default:
        return false;
    }
    /* An operation takes at least a byte, and pushes one value. */
    assert(stack->count <= MAX_EXPRESSION_SIZE);
    stack->items[stack->count++] = result;
    return true;
}

RegisterSet expression_get_registers(Bytes expression, const ProgramPoint *point)
{
    if (expression.size > MAX_EXPRESSION_SIZE)
        return 0; /* it is not evaluated either, so its row is undecided */
    const UnwindEntry *entry = plan_get_entry(point->plan, point->row);
    OpReader reader = op_reader_open_cfi(expression, entry->address_size, entry->big_endian);
    RegisterSet registers = 0;
    for (DwarfOp op; op_read_next(&reader, &op) == OP_READ;)
        if (op.code == DW_OP_bregx || op.code == DW_OP_regx)
            registers |= REGISTER_BIT(abi_find_register(point->plan->abi, op.number));
    return registers;
}

AbstractValue expression_evaluate(Bytes expression, AbstractValue initial_value,
                                  const AbstractState *state, const ProgramPoint *point)
{
    if (expression.size > MAX_EXPRESSION_SIZE)
        return unknown;
    const UnwindEntry *entry = plan_get_entry(point->plan, point->row);
    OpReader reader = op_reader_open_cfi(expression, entry->address_size, entry->big_endian);
    AbstractValueStack stack = {.items = {initial_value}, .count = 1};
    DwarfOp op;
    OpStatus status;
    while ((status = op_read_next(&reader, &op)) == OP_READ) {
        if (!execute_op(&op, &stack, state, point))
            return unknown;
    }
    return status == OP_END ? pop_value(&stack) : unknown;
}
