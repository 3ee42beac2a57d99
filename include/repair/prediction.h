/* Predicts which findings --fix would repair, for the help and the summary of the text report. */
#pragma once

#include "input/inputs.h"
#include "rules/lint.h"

/*
 * Like lint_run, and sets `is_repairable` in the findings of `report`. Sets `*is_estimated` if that
 * is only an upper bound, since `binary` has too much code to derive new rows in a plain run.
 */
[[nodiscard]] Lint *lint_and_predict_repairs(const Input *input, const Binary *binary,
                                             const LintOptions *options, FileReport *report,
                                             bool *is_estimated);
