/* Reports where and why the CFI of a function cannot be verified. */
#pragma once

#include "flow/table_check.h"

/* If a function has several reasons, the lowest is reported, since it may cause the higher ones. */
typedef enum {
    UNDECIDED_NONE,
    UNDECIDED_NO_CODE,     /* the function's bytes are missing, or differ from those at run time */
    UNDECIDED_TOO_COMPLEX, /* the analysis exceeded a limit */
    UNDECIDED_UNDECODABLE, /* control flow reaches an invalid instruction */
    UNDECIDED_NO_ROW,      /* no usable unwind entry covers the instruction */
    UNDECIDED_UNSUPPORTED_RULE, /* the row has a rule that is not modelled */
    UNDECIDED_STACK_SWITCH,     /* the row puts the caller on another stack, as in longjmp */
    UNDECIDED_CFA_EXPRESSION,   /* the CFA expression cannot be evaluated */
    UNDECIDED_CFA_REGISTER,     /* the value of `reg`, the CFA base register, is unknown */
    UNDECIDED_SAVE,             /* unknown whether the rule for `reg` recovers its entry value */
    UNDECIDED_CALLEE,           /* the row reads `reg`, which the callee may clobber */
    UNDECIDED_UNKNOWN_CALLEE,   /* the row changes across a call to unknown code */
    UNDECIDED_UNKNOWN_TARGETS,  /* an indirect jump has no known jump table */
    UNDECIDED_EXPLICIT_CALL,    /* a jump with a frame is a call only if it has a return address */
    UNDECIDED_STACK_MISMATCH,   /* paths join with different stack depths */
    UNDECIDED_LOST_REGISTER,    /* the caller's `reg` was overwritten, and no rule locates it */
    UNDECIDED_NO_PREDECESSOR,   /* no known predecessor, and no assumed state fits the rows */
    UNDECIDED_SIGNAL_FRAME,     /* the row describes a signal frame that the kernel pushed */
    /* Inside a conditional epilogue, where two frame layouts are possible. */
    UNDECIDED_CONDITIONAL_EXIT,
    UNDECIDED_REASON_COUNT,
} UndecidedReason;

typedef struct {
    Range code; /* the instruction */
    UndecidedReason reason;
    Register reg;
} UndecidedPoint;

/* Replaces `best` if `other` has a lower reason, or the same reason and a lower address. */
void undecided_merge(UndecidedPoint *best, UndecidedPoint other);

/*
 * Merges what the last run could not verify into `undecided`, which has one element per function of
 * the region. A function with neither an undecided point nor an error is verified.
 */
void table_check_find_undecided(TableCheck *check, UndecidedPoint *undecided);
