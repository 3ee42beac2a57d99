/* Chooses the rules that describe a state. A rule that is still correct is kept. */
#pragma once

#include "flow/state.h"
#include "flow/unwind_plan.h"

typedef struct {
    const AbstractState *state;
    const Abi *abi;
    RegisterSet usable; /* the registers that a rule may read */
} RuleContext;

static inline bool row_rule_equals(RowRule a, RowRule b)
{
    return a.kind == b.kind && a.offset == b.offset &&
           (a.kind != ROW_RULE_REGISTER || a.base == b.base);
}

/* Returns a usable register whose value has the base `base`, or NO_REGISTER. Tries `preferred`
 * first. */
Register rule_find_base_register(const RuleContext *context, uint32_t base, Register preferred);

/* Returns ROW_RULE_NONE if no usable register has a known offset from the CFA. */
RowRule rule_select_cfa(const RuleContext *context, RowRule old);

/* Returns the value that an unwinder recovers for `reg` with `rule`, which is no expression. */
AbstractValue rule_evaluate_save(const RuleContext *context, RowRule rule, Register reg);

/* Optional changes to a rule that is still correct. By convention, tables make both. */
typedef enum {
    SAVE_DESCRIBES_PUSH = 1 << 0,
    SAVE_DESCRIBES_POP = 1 << 1,
} SaveOption;

/* Updates `rule`. Returns false if only an expression could recover the entry value of `reg`.
 * `options` is a set of SaveOption. */
bool rule_select_save(const RuleContext *context, Register reg, unsigned options, RowRule *rule);
