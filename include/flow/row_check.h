/* Checks one unwind row against an abstract state. */
#pragma once

#include "flow/state.h"
#include "flow/unwind_plan.h"

/* An instruction's address, and the row that a table has for it. */
typedef struct {
    const UnwindPlan *plan;
    const Row *row;
    uint64_t address;
    RegisterSet argument_registers; /* callee-saved by the ABI, but they need no rule here */
} ProgramPoint;

typedef enum {
    ROW_CHECK_OK,
    ROW_CHECK_UNDECIDED,    /* the analysis does not know enough */
    ROW_CHECK_UNKNOWN_BASE, /* the CFA base register has no known offset from the CFA */
    ROW_CHECK_WRONG_CFA,
    ROW_CHECK_WRONG_RETURN,  /* the return address is not where the row says */
    ROW_CHECK_WRONG_SIGNING, /* it is there, but not signed as the row says */
    ROW_CHECK_WRONG_SAVE,    /* a callee-saved register is not where the row says */
} RowCheckKind;

typedef struct {
    RowCheckKind kind;
    /* The register whose rule is wrong or undecided, or whose value is lost; or NO_REGISTER. */
    Register reg;
    bool depends_on_callee; /* if set, the row reads `reg`, which the callee may clobber */
} RowCheckResult;

/* Whether the row is correct, but the code has discarded the caller's value of `check.reg`. */
static inline bool row_check_loses_register(RowCheckResult check)
{
    return check.kind == ROW_CHECK_OK && check.reg != NO_REGISTER;
}

/* Checks point->row. If `is_call`, `state` is the state on entry to the callee. */
RowCheckResult row_verify(const AbstractState *state, const ProgramPoint *point, bool is_call);

/*
 * Whether every saved register without a rule is a spill to a local variable, and is not the frame
 * pointer. Unless `is_compiled`, the row must also have at least two saves, and the spill slot must
 * not adjoin them.
 */
bool row_omits_only_spills(const AbstractState *state, const ProgramPoint *point, bool is_compiled);

typedef enum {
    VALUE_LOC_NONE,
    VALUE_LOC_UNDEFINED, /* the row marks the outermost frame */
    VALUE_LOC_EXPRESSION,
    VALUE_LOC_CFA_PLUS,      /* the value is CFA + offset */
    VALUE_LOC_REGISTER_PLUS, /* the value is reg + offset */
    VALUE_LOC_IN_REGISTER,
    VALUE_LOC_AT_CFA,      /* in memory at CFA + offset */
    VALUE_LOC_AT_REGISTER, /* in memory at reg + offset */
} ValueLocationKind;

typedef struct {
    ValueLocationKind kind;
    Register reg;
    int64_t offset;
} ValueLocation;

/* The location of the value that `check` refers to: according to the row, and according to the
 * code. */
ValueLocation row_get_declared_location(RowCheckResult check, const ProgramPoint *point);
ValueLocation state_get_actual_location(RowCheckResult check, const AbstractState *state,
                                        const ProgramPoint *point);
/* For ROW_CHECK_WRONG_SIGNING: returns the Signing flags of the return address, or 0 if it is
 * unsigned. */
unsigned state_get_actual_signing(const AbstractState *state, const ProgramPoint *point);
