/* The rules that check CFI and variable locations against machine code. */
#pragma once

#include "dwarf/cfi.h"
#include "flow/calls.h"
#include "flow/driver.h"
#include "flow/frame_pointer_usage.h"
#include "flow/location_check.h"
#include "flow/undecided.h"
#include "rules/emit.h"

/* Per-thread state that is reused across regions. Zero-initialise before use. */
typedef struct {
    CfiReader readers[FRAME_KIND_COUNT];
} ConflictFinder;

/* The result of the CFI check for one function. */
typedef struct {
    UndecidedPoint undecided;
    ExcuseId excuse; /* why a wrong row is not reported, or EXCUSE_NONE */
    RuleId excused_rule;
    bool is_analyzed;
    bool has_error;     /* a mismatch was found, even if its rule is disabled */
    bool excuses_slots; /* it was reported, under a rule that location-wrong-slot can defer to */
} CfiOutcome;

/*
 * Reports wrong CFI rows. Sets `wrong_calls` to the sorted addresses of the calls with a wrong row,
 * and overwrites `outcomes`, which has one element per function of the region.
 */
void check_cfi(Lint *lint, const RegionCheck *region_check, CodeAddresses *wrong_calls,
               CfiOutcome *outcomes);

/* Returns the excuse for the mismatch that `rule` would report at `step`, or EXCUSE_NONE. */
ExcuseId find_cfi_excuse(const Model *model, const Disassembly *disassembly, FrameKind table,
                         const CheckedInstruction *step, RuleId rule);

/* Like find_cfi_excuse, for .sframe. `repeats_warning`: the DWARF CFI has the same warning. */
ExcuseId find_sframe_excuse(const Model *model, const CheckedInstruction *step,
                            bool repeats_warning);

/* Emits cfi-undecided, the excuses and `cfi_verified`. `outcomes` has one element per function. */
void report_cfi_outcomes(Lint *lint, const CfiOutcome *outcomes);

/* Whether `function` is in Go's runtime or standard library, rather than in a user's package. */
bool is_in_go_library(const Function *function);

/* Emits fp-clobbered and `frame_pointer`. `uses` has one element per function of the model. */
void report_frame_pointers(Lint *lint, const FramePointerUsage *uses);

/* Emits cfi-signal-frame and cfi-stack-switch. Records errors in the `outcomes` of check_cfi. */
void check_signal_frames(Lint *lint, const RegionCheck *region_check, CfiOutcome *outcomes);

/* The results of checking the variable locations of one function. */
typedef struct {
    LocationCheckResult registers, slots, prologue;
} FunctionLocationResults;

/* Updates `results`, one element per function of the region. An element stays null without errors.
 */
void check_locations(Lint *lint, const RegionCheck *region_check, const UnwindPlan *plan,
                     const CfiOutcome *outcomes, FunctionLocationResults **results);
/* Emits location-clobbered, location-wrong-slot and line-prologue-early. Frees each of `results`.
 */
void report_locations(Lint *lint, FunctionLocationResults **results);

/* Emits frame-conflict. `wrong_calls` comes from check_cfi. */
void check_frame_conflict(Lint *lint, ConflictFinder *finder, const RegionCheck *region_check,
                          const CodeAddresses *wrong_calls);
void conflict_finder_deinit(ConflictFinder *finder);
