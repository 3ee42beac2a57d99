/* Formats an unwind table's row beside the derived one. */
#include "evidence_internal.h"

#include <stdarg.h>
#include <stdio.h>

/* More would not fit beside the instructions. */
constexpr int MAX_SHOWN_SAVES = 2;

static const Row *find_row(const UnwindPlan *plan, uint32_t offset)
{
    return &plan->rows.items[plan_find_row(plan, offset, 0)];
}

static RowRule get_save(const UnwindPlan *plan, const Row *row, Register reg)
{
    for (uint32_t i = 0; i < (uint32_t)row->save_count + row->scratch_save_count; i++)
        if (plan->saves.items[row->first_save + i].reg == reg)
            return plan->saves.items[row->first_save + i];
    return (RowRule){ROW_RULE_NONE, reg, NO_REGISTER, 0};
}

PRINTF(2, 3) static void append_text(RowText *row, const char *format, ...)
{
    const size_t length = strlen(row->text);
    va_list args;
    va_start(args, format);
    vsnprintf(row->text + length, sizeof row->text - length, format, args);
    va_end(args);
}

static const char *get_register_name(const Abi *abi, Register reg)
{
    return reg < (Register)SCRATCH_REGISTER ? abi->registers[reg].name : "(other register)";
}

static RowText format_rule(const Abi *abi, RowRule rule)
{
    RowText text = {};
    switch ((RowRuleKind)rule.kind) {
    case ROW_RULE_NONE:
        return (RowText){"same"};
    case ROW_RULE_UNDEFINED:
        return (RowText){"undefined"};
    case ROW_RULE_AT_EXPRESSION:
        return (RowText){"[expression]"};
    case ROW_RULE_EXPRESSION:
        return (RowText){"expression"};
    case ROW_RULE_AT_CFA:
        append_text(&text, "[CFA%+d]", rule.offset);
        break;
    case ROW_RULE_CFA_PLUS:
        append_text(&text, "CFA%+d", rule.offset);
        break;
    case ROW_RULE_REGISTER:
        append_text(&text, "%s", get_register_name(abi, rule.base));
        if (rule.reg == NO_REGISTER || rule.offset)
            append_text(&text, "%+d", rule.offset);
        break;
    }
    return text;
}

static RowText format_cfa(const UnwindPlan *plan, const Row *row, const char *gap_text)
{
    RowText text = {};
    RowRule cfa = row->cfa;
    cfa.reg = NO_REGISTER;
    if (row->kind == ROW_FRAME)
        append_text(&text, "CFA=%s", format_rule(plan->abi, cfa).text);
    else
        append_text(&text, "%s",
                    row->kind == ROW_OUTERMOST      ? "outermost frame"
                    : row->entry == NO_UNWIND_ENTRY ? gap_text
                                                    : "(not modelled)");
    return text;
}

static RowText format_save(const UnwindPlan *plan, const Row *row, Register reg)
{
    RowText text = {};
    if (row->kind == ROW_FRAME)
        append_text(&text, " %s=%s",
                    reg == plan->abi->return_address ? "RA" : get_register_name(plan->abi, reg),
                    format_rule(plan->abi, get_save(plan, row, reg)).text);
    return text;
}

RegisterSet plans_find_different_saves(const UnwindPlan *declared, const UnwindPlan *derived,
                                       uint32_t offset)
{
    const Row *first = find_row(declared, offset), *second = find_row(derived, offset);
    RegisterSet registers = 0;
    for (Register reg = 0;
         reg < (Register)SCRATCH_REGISTER && first->kind == ROW_FRAME &&
         second->kind == ROW_FRAME && __builtin_popcountll(registers) < MAX_SHOWN_SAVES;
         reg++)
        if (reg != declared->abi->stack_pointer &&
            strcmp(format_save(declared, first, reg).text,
                   format_save(derived, second, reg).text) != 0)
            registers |= REGISTER_BIT(reg);
    return registers;
}

static void append_rules(RowPair *pair, RowText declared, RowText derived)
{
    const size_t start = strlen(pair->declared.text);
    append_text(&pair->declared, "%s", declared.text);
    append_text(&pair->derived, "%s", derived.text);
    if (range_is_empty(pair->difference) && strcmp(declared.text, derived.text) != 0)
        pair->difference = (Range){start + (start > 0), strlen(pair->declared.text)};
}

RowPair plans_format_rows(const UnwindPlan *declared, const UnwindPlan *derived, uint32_t offset,
                          RegisterSet registers)
{
    const Row *first = find_row(declared, offset), *second = find_row(derived, offset);
    RowPair pair = {};
    append_rules(&pair, format_cfa(declared, first, "(no row)"),
                 format_cfa(derived, second, "(unknown)"));
    for (; registers; registers &= registers - 1) {
        const Register reg = (Register)__builtin_ctzll(registers);
        append_rules(&pair, format_save(declared, first, reg), format_save(derived, second, reg));
    }
    return pair;
}
