#include "synthetic_rules.h"

#include "base/byte_writer.h"

#include <dwarf.h>

static ByteBuffer encode_bregx(uint32_t column, int32_t offset)
{
    ByteBuffer expression = {};
    buffer_append_u8(&expression, DW_OP_bregx);
    buffer_append_uleb(&expression, column);
    buffer_append_sleb(&expression, offset);
    return expression;
}

/* Frees `expression`. */
static RowRule make_expression_rule(UnwindPlan *plan, RowRuleKind kind, Register reg,
                                    ByteBuffer expression)
{
    const Bytes copy = {
        arena_copy(&plan->synthetic_expressions, expression.items, expression.count),
        expression.count};
    vec_free(&expression);
    return (RowRule){(uint8_t)kind, reg, NO_REGISTER, plan_add_expression(plan, copy)};
}

RowRule rule_make_at_register(UnwindPlan *plan, Register reg, uint32_t column, int32_t offset)
{
    return make_expression_rule(plan, ROW_RULE_AT_EXPRESSION, reg, encode_bregx(column, offset));
}

RowRule rule_make_register_plus(UnwindPlan *plan, Register reg, uint32_t column, int32_t offset)
{
    return make_expression_rule(plan, ROW_RULE_EXPRESSION, reg, encode_bregx(column, offset));
}

RowRule rule_make_indirect_cfa(UnwindPlan *plan, uint32_t column, int32_t offset, int32_t addend)
{
    ByteBuffer expression = encode_bregx(column, offset);
    buffer_append_u8(&expression, DW_OP_deref);
    buffer_append_u8(&expression, DW_OP_consts);
    buffer_append_sleb(&expression, addend);
    buffer_append_u8(&expression, DW_OP_plus);
    return make_expression_rule(plan, ROW_RULE_EXPRESSION, NO_REGISTER, expression);
}
