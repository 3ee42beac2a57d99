#include "rule_selection.h"

Register rule_find_base_register(const RuleContext *context, uint32_t base, Register preferred)
{
    const Abi *abi = context->abi;
    const RegisterSet candidates[] = {REGISTER_BIT(preferred), REGISTER_BIT(abi->stack_pointer),
                                      REGISTER_BIT(abi->frame_pointer), abi->callee_saved,
                                      ~(RegisterSet)0};
    for (size_t i = 0; i < COUNT_OF(candidates); i++) {
        for (RegisterSet remaining =
                 candidates[i] & context->usable & context->state->summary.known;
             remaining; remaining &= remaining - 1) {
            const AbstractValue value = context->state->registers[__builtin_ctzll(remaining)];
            /* DW_CFA_def_cfa has an unsigned offset. */
            if (value.base == base && value.offset != INT32_MIN &&
                (base != VALUE_BASE_CFA || value.offset <= 0))
                return (Register)__builtin_ctzll(remaining);
        }
    }
    return NO_REGISTER;
}

RowRule rule_select_cfa(const RuleContext *context, RowRule old)
{
    const Register base = rule_find_base_register(
        context, VALUE_BASE_CFA, old.kind == ROW_RULE_REGISTER ? old.base : NO_REGISTER);
    if (base == NO_REGISTER)
        return (RowRule){};
    return (RowRule){ROW_RULE_REGISTER, NO_REGISTER, base, -context->state->registers[base].offset};
}

AbstractValue rule_evaluate_save(const RuleContext *context, RowRule rule, Register reg)
{
    if (rule.kind == ROW_RULE_AT_CFA)
        return state_read_slot(context->state, (AbstractValue){VALUE_BASE_CFA, rule.offset});
    if (rule.kind == ROW_RULE_REGISTER && context->usable & REGISTER_BIT(rule.base))
        return state_get_register(context->state, rule.base);
    return rule.kind == ROW_RULE_NONE ? state_get_register(context->state, reg) : (AbstractValue){};
}

static bool recovers_entry_value(const RuleContext *context, RowRule rule, Register reg)
{
    return value_is_entry(rule_evaluate_save(context, rule, reg), reg, context->abi);
}

static bool is_popped(const RuleContext *context, RowRule rule)
{
    const AbstractValue stack = state_get_register(context->state, context->abi->stack_pointer);
    return rule.kind == ROW_RULE_AT_CFA && stack.base == VALUE_BASE_CFA &&
           rule.offset < stack.offset;
}

/* Returns the address of the highest slot that holds the entry value of `reg`, if any. */
static AbstractValue find_highest_slot(const RuleContext *context, Register reg)
{
    AbstractValue best = {};
    for (unsigned i = 0; i < context->state->summary.slot_count; i++) {
        const StackSlot *slot = &context->state->slots[i];
        if (value_is_entry(slot->content, reg, context->abi) &&
            (best.base != VALUE_BASE_CFA ||
             (slot->address.base == VALUE_BASE_CFA && slot->address.offset > best.offset)))
            best = slot->address;
    }
    return best;
}

bool rule_select_save(const RuleContext *context, Register reg, unsigned options, RowRule *rule)
{
    const RowRule none = {.reg = reg};
    const AbstractValue address = find_highest_slot(context, reg);
    const RowRule saved = {ROW_RULE_AT_CFA, reg, NO_REGISTER, address.offset};
    const bool is_saved = address.base == VALUE_BASE_CFA,
               is_unmodified = recovers_entry_value(context, none, reg);
    if (recovers_entry_value(context, *rule, reg)) {
        if (options & SAVE_DESCRIBES_PUSH && rule->kind == ROW_RULE_NONE && is_saved &&
            !is_popped(context, saved))
            *rule = saved;
        else if (options & SAVE_DESCRIBES_POP && is_unmodified && is_popped(context, *rule))
            *rule = none;
        return true;
    }
    if (is_saved || is_unmodified) {
        *rule = is_saved && !(is_unmodified && is_popped(context, saved)) ? saved : none;
        return true;
    }
    for (RegisterSet remaining = context->state->summary.known & context->usable; remaining;
         remaining &= remaining - 1) {
        *rule = (RowRule){ROW_RULE_REGISTER, reg, (Register)__builtin_ctzll(remaining), 0};
        if (recovers_entry_value(context, *rule, reg))
            return true;
    }
    *rule = none;
    return address.base == VALUE_BASE_UNKNOWN && reg != context->abi->return_address &&
           !(context->state->summary.untracked & REGISTER_BIT(reg));
}
