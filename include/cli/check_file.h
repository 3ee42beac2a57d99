/* The pipeline for one input. Different inputs may be checked on different threads. */
#pragma once

#include "cli/options.h"
#include "gate/baseline.h"
#include "input/inputs.h"

typedef struct {
    const Options *options;
    Baseline *baseline;    /* or nullptr */
    const IrLibrary *llvm; /* or nullptr; set by check_paths */
} Checker;

/*
 * Fills the newly created `file`, or sets its error. Unless `apply_baseline` is set, the caller
 * must apply the baseline.
 */
void check_binary(const Checker *checker, const Input *input, CheckedFile *file, unsigned jobs,
                  bool apply_baseline);
/* The same for an INPUT_IR. */
void check_ir(const Checker *checker, const Input *input, CheckedFile *file, bool apply_baseline);

/* Creates the entries of `file`, which is `module` of a core, or the core itself if that is null.
 * `lint` is null if no binary was checked. */
void finish_core_file(const Checker *checker, const Modules *modules, const Module *module,
                      CheckedFile *file, Lint *lint);

/* Returns null, with the error in `file`, if no part of the profile can be read. */
CheckedProfile *check_profile(const Checker *checker, const Input *input, CheckedFile *file);
