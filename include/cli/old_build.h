/* The steps of --compare that read the old build. */
#pragma once

#include "cli/options.h"
#include "gate/baseline.h"

/* Checks the old build and returns it as a baseline. On failure prints to stderr and returns null.
 */
[[nodiscard]] Baseline *baseline_create_from_old_build(const Options *options);

/* Reads again those old files whose variables `report` has lost, to name the variables. */
void old_build_name_lost_variables(const Options *options, const Report *report);
