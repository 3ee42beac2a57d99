/* Finds where in an assembly source the steps of a fix belong. */
#pragma once

#include "findings/finding.h"
#include "findings/options.h"
#include "model/model.h"

/*
 * For each of `findings` that has a fix, either sets the source location of every step, or sets
 * `patch_error`. Removes the steps if the assembler has no CFI directives. Strings go to `text`.
 */
void fix_resolve_locations(const Model *model, const LintOptions *options, Finding *const *findings,
                           size_t count, Arena *text);
