/* The rule groups that lint_run calls after the model is built. */
#pragma once

#include "flow/calls.h"
#include "rules/emit.h"

/* Checks the separate debug files and the presence of a build ID. */
void check_debug_files(Lint *lint);

/* Checks the program headers against the section headers. */
void check_segments(Lint *lint);

/* Checks the results of libdw against the line and unwind tables. */
void check_libdw(Lint *lint);

/* Validates the unwind tables and checks that they cover each function. Counts COVERAGE_UNWIND. */
void check_unwind(Lint *lint);

/* Receives the calls of one function, sorted by address. May run on any thread. */
typedef void CallsVisitor(void *context, const Function *function, const Calls *calls);

/* Checks that a function with landing pads has an LSDA. */
void check_landing_pads(Lint *lint, const Function *function, const Calls *calls);

/* Decodes each function once, for the CFI rules and `visit`. Counts COVERAGE_CFI_VERIFIED. */
void check_code(Lint *lint, CallsVisitor *visit, void *context);
