/* Checks the DWARF locations of variables against the analyzed code of their function. */
#pragma once

#include "findings/excuse.h"
#include "flow/analysis.h"
#include "flow/unwind_plan.h"
#include "model/model.h"
#include "model/variables.h"

typedef enum : uint8_t {
    LOCATION_CHECK_OK,
    LOCATION_CLOBBERED,          /* by the call */
    LOCATION_IN_SAVE_SLOT,       /* the slot holds the caller's value of `saved_register` */
    LOCATION_OVERLAPS_SAVE_SLOT, /* the variable's higher bytes overlap such a slot */
    LOCATION_FRAME_BASE_UNSET, /* the frame base is a register that still has the caller's value */
    LOCATION_BELOW_STACK,      /* at the call */
    LOCATION_ABOVE_FRAME,      /* a local variable, in a function without stack arguments */
    LOCATION_STORED_AFTER_PROLOGUE, /* by the instruction at `code`, which is after prologue_end */
} LocationErrorKind;

/* A function's first error under one rule, or else its first excused one. The zero value means
 * neither. */
typedef struct {
    const LocationRange *location;
    ExcuseId excuse;    /* why it is not reported, or EXCUSE_NONE */
    Range code;         /* the instruction at which the error occurs */
    int32_t cfa_offset; /* of the stack slot */
    LocationErrorKind error;
    Register saved_register;
} LocationCheckResult;

/* A function with debug info, in the region on which `analysis` ran last. */
typedef struct {
    const Model *model;
    FrameAnalysis *analysis;
    const UnwindPlan *plan; /* the table that a debugger computes the CFA from */
    const Function *function;
    LocationRanges locations; /* a view of the ranges that start in `function`, sorted by address */
} LocationCheckContext;

/* Checks that no call clobbers a register while a variable is located in it. */
LocationCheckResult locations_verify_registers(const LocationCheckContext *context);
/* Checks that every stack location lies in memory that the function owns. Assumes that the unwind
 * rows are correct. */
LocationCheckResult locations_verify_slots(const LocationCheckContext *context);
/* Checks that every parameter is stored to its slot before `prologue_end`, an address in the
 * function. */
LocationCheckResult locations_verify_prologue(const LocationCheckContext *context,
                                              uint64_t prologue_end);

DieRef location_get_die(const Function *function, const LocationRange *location);
/* Returns why a wrong `location` cannot mislead a debugger, or EXCUSE_NONE. */
ExcuseId location_find_excuse(const LocationCheckContext *context, const LocationRange *location);

/* Keeps the more severe of `best` and `check` in `best`. Returns true if that is an error to
 * report. */
static inline bool location_result_merge(LocationCheckResult *best, LocationCheckResult check)
{
    if (check.location && (!best->location || (best->excuse && !check.excuse)))
        *best = check;
    return best->location && !best->excuse;
}
