#pragma once

#include "findings/finding.h"

/* The address of the instruction of `step`, as nm prints it. */
uint64_t get_fix_step_address(const Finding *finding, const FixStep *step);

/* Formats step `index` of a described finding's fix, with `file` as its source path. The caller
 * frees the result. */
[[nodiscard]] char *format_fix_step(const Finding *finding, size_t index, const char *file);
