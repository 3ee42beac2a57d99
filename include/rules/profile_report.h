/* The rules for profiles. */
#pragma once

#include "profile/summary.h"
#include "rules/core_report.h"

MessageEntry profile_get_break_cause(const ProfileBreak *stack_break);

/* Adds a finding for each break to `file`, the initialised report of the profile. */
void profile_lint_stacks(const ProfileSummary *summary, const LintOptions *options,
                         FileReport *file);

/* Whether the file of `module` is missing, unreadable or possibly another build. */
bool profile_has_module_problem(const Module *module);
/* Fills `file`, the initialised report of such a module, which has frames of `sample_count`
 * samples. */
void profile_lint_module(const Module *module, uint64_t sample_count, const LintOptions *options,
                         FileReport *file);

/* Such as "12.5%". It is 0% or 100% only if that is exact. */
typedef struct {
    char text[16];
} SampleShare;
SampleShare profile_format_share(const ProfileSummary *summary, uint64_t sample_count);
