/* Fix-it hints: the .cfi_* directives to add to the source so that a region's rows become correct.
 */
#pragma once

#include "flow/table_check.h"

typedef enum {
    /* The code does not determine the row, or no simple directive expresses it. */
    DIRECTIVE_UNAVAILABLE,
    DIRECTIVE_STARTPROC,
    DIRECTIVE_KEY_B,
    DIRECTIVE_DEF_CFA,
    DIRECTIVE_DEF_CFA_OFFSET,
    DIRECTIVE_ADJUST_CFA_OFFSET,
    DIRECTIVE_OFFSET,
    DIRECTIVE_VAL_OFFSET,
    DIRECTIVE_REGISTER,
    DIRECTIVE_RESTORE,
    DIRECTIVE_NEGATE_RA_STATE,
    DIRECTIVE_ENDPROC,
} CfiDirectiveKind;

typedef struct {
    uint64_t address; /* of the adjacent instruction */
    /* If false, insert directly before the instruction, after any existing directives. */
    bool is_after;
    CfiDirectiveKind kind;
    Register reg, saved_in;
    int64_t offset;
} CfiDirective;

typedef VEC(CfiDirective) CfiDirectives;

/* What the existing instructions of an FDE do at one address, even if no rule changes its value. */
typedef struct {
    uint64_t address;
    RegisterSet registers;  /* whose rules they set */
    bool may_restore_state; /* a DW_CFA_remember_state is pending */
} RuleUpdate;

typedef VEC(RuleUpdate) RuleUpdates;

/*
 * Appends the directives for the last run of `check`, sorted by address. If the plan comes from
 * plan_build_empty, the region must be one function, and the directives form a complete FDE.
 * `updates` has one item for each row of the plan, by address.
 */
void table_check_suggest_directives(TableCheck *check, const RuleUpdates *updates,
                                    CfiDirectives *directives);
