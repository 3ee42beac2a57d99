#include "value_builder.h"

#include "base/memory.h"

static ExpressionId add_expression(ValueEffects *effects, Expression expression)
{
    if (effects->expression_count == MAX_EXPRESSIONS)
        return 0;
    effects->expressions[effects->expression_count] = expression;
    return effects->expression_count++;
}

static ExpressionId add_unary(ValueEffects *effects, ExpressionKind kind, ExpressionId operand,
                              int64_t constant)
{
    return add_expression(effects, (Expression){constant, kind, .left = operand});
}

ExpressionId make_constant(ValueEffects *effects, int64_t value)
{
    return add_unary(effects, EXPRESSION_CONSTANT, 0, value);
}

ExpressionId make_address(ValueEffects *effects, uint64_t address)
{
    return add_unary(effects, EXPRESSION_ADDRESS, 0, (int64_t)address);
}

ExpressionId make_toc_pointer(ValueEffects *effects)
{
    return add_unary(effects, EXPRESSION_TOC, 0, 0);
}

ExpressionId make_register(ValueEffects *effects, unsigned reg)
{
    return reg == NO_REGISTER ? 0 : add_unary(effects, EXPRESSION_REGISTER, 0, reg);
}

static bool is_zero(const ValueEffects *effects, ExpressionId id)
{
    return effects->expressions[id].kind == EXPRESSION_CONSTANT &&
           effects->expressions[id].constant == 0;
}

ExpressionId make_sum(ValueEffects *effects, ExpressionId left, ExpressionId right)
{
    if (is_zero(effects, left) || is_zero(effects, right))
        return is_zero(effects, left) ? right : left;
    return add_expression(effects,
                          (Expression){.kind = EXPRESSION_ADD, .left = left, .right = right});
}

ExpressionId make_difference(ValueEffects *effects, ExpressionId left, ExpressionId right)
{
    return make_sum(effects, left, make_product(effects, right, -1));
}

ExpressionId make_offset(ValueEffects *effects, ExpressionId base, int64_t offset)
{
    return offset ? make_sum(effects, base, make_constant(effects, offset)) : base;
}

ExpressionId make_selection(ValueEffects *effects, ExpressionId left, ExpressionId right)
{
    return add_expression(effects,
                          (Expression){.kind = EXPRESSION_SELECT, .left = left, .right = right});
}

ExpressionId make_product(ValueEffects *effects, ExpressionId value, int64_t factor)
{
    const Expression *operand = &effects->expressions[value];
    if (operand->kind == EXPRESSION_CONSTANT)
        return make_constant(effects, (int64_t)((uint64_t)operand->constant * (uint64_t)factor));
    return factor == 1 ? value : add_unary(effects, EXPRESSION_MULTIPLY, value, factor);
}

ExpressionId make_left_shift(ValueEffects *effects, ExpressionId value, unsigned bit_count)
{
    return make_product(effects, value, (int64_t)(UINT64_C(1) << bit_count % 64));
}

ExpressionId make_right_shift(ValueEffects *effects, ExpressionId value, unsigned bit_count)
{
    return bit_count ? add_unary(effects, EXPRESSION_SHIFT_RIGHT, value, bit_count % 64) : value;
}

ExpressionId make_mask(ValueEffects *effects, ExpressionId value, uint64_t mask)
{
    if (mask == UINT8_MAX || mask == UINT16_MAX)
        return make_extension(effects, value, mask == UINT8_MAX ? 1 : 2, false);
    /* No table is so large that the exact width of such a mask matters. */
    if (mask >= 0xffffff && (mask & (mask + 1)) == 0)
        return make_extension(effects, value, mask > UINT32_MAX ? 8 : 4, false);
    return add_unary(effects, EXPRESSION_AND, value, (int64_t)mask);
}

ExpressionId make_rotation(ValueEffects *effects, ExpressionId value, unsigned width,
                           unsigned rotation, uint64_t mask)
{
    rotation %= width;
    if (mask == 0)
        return 0;
    if (mask >> rotation << rotation == mask)
        return make_left_shift(effects, make_mask(effects, value, mask >> rotation), rotation);
    if (mask >> rotation)
        return add_unary(effects, EXPRESSION_AND, 0, (int64_t)mask);
    return make_mask(effects, make_right_shift(effects, value, width - rotation), mask);
}

ExpressionId make_extension(ValueEffects *effects, ExpressionId value, unsigned size,
                            bool is_signed)
{
    if (size >= 8)
        return value;
    const Expression *operand = &effects->expressions[value];
    if (operand->kind == EXPRESSION_CONSTANT) {
        const uint64_t bits = (uint64_t)operand->constant & get_bit_mask(8 * size - 1, 0);
        return make_constant(effects, is_signed ? sign_extend(bits, 8 * size) : (int64_t)bits);
    }
    return add_expression(effects,
                          (Expression){0, EXPRESSION_EXTEND, value, 0, (uint8_t)size, is_signed});
}

ExpressionId make_load(ValueEffects *effects, ExpressionId address, unsigned size, bool is_signed)
{
    if (size == 0 || size > 8)
        return 0;
    return add_expression(effects,
                          (Expression){0, EXPRESSION_LOAD, address, 0, (uint8_t)size, is_signed});
}

void add_assignment(ValueEffects *effects, unsigned reg, ExpressionId value)
{
    if (effects->assignment_count < COUNT_OF(effects->assignments))
        effects->assignments[effects->assignment_count++] =
            (typeof(*effects->assignments)){(Register)reg, value};
}

void add_store(ValueEffects *effects, ExpressionId address, unsigned size, ExpressionId value)
{
    if (effects->store_count < COUNT_OF(effects->stores))
        effects->stores[effects->store_count++] =
            (typeof(*effects->stores)){address, value, (uint8_t)size};
}

void set_comparison(ValueEffects *effects, ExpressionId left, ExpressionId right)
{
    effects->written_flags = 1;
    effects->compared_left = left;
    effects->compared_right = right;
}

void set_arm_condition(ValueEffects *effects, unsigned condition)
{
    static const Order orders[16] = {[2] = ORDER_GREATER_OR_EQUAL,  [3] = ORDER_LESS,
                                     [8] = ORDER_GREATER,           [9] = ORDER_LESS_OR_EQUAL,
                                     [10] = ORDER_GREATER_OR_EQUAL, [11] = ORDER_LESS,
                                     [12] = ORDER_GREATER,          [13] = ORDER_LESS_OR_EQUAL};
    effects->taken_order = orders[condition];
    effects->is_signed = condition >= 10;
    effects->tested_flags = 1;
}
