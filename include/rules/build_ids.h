/* build-id-duplicate, the only rule that compares the inputs of a run with each other. */
#pragma once

#include "findings/finding.h"
#include "findings/options.h"
#include "input/inputs.h"

/*
 * Adds build-id-duplicate findings to `reports`, which has one entry per input. Call it before
 * lint_run. Section contents are read only for inputs whose build IDs collide.
 */
void check_build_ids(const InputList *inputs, FileReport *const *reports,
                     const LintOptions *options);
