/* The report of --fix-diff: a unified diff that adds CFI directives to assembly sources. */
#pragma once

#include "gate/result.h"

#include <stdio.h>

/*
 * Sets `patch_error` in each reported fix that `patch -p0` cannot apply in the current directory,
 * or that conflicts with another. Call it before the functions below.
 */
void source_patch_validate(Report *report);

/* Writes nothing if there is no fix to apply. Returns false, after printing an error, if a source
 * has become unreadable. */
[[nodiscard]] bool write_source_patch(FILE *out, const Report *report);

/* Prints to stderr each function that the patch omits, with the reason. Unless `all` is set, only
 * the first few of each file. */
void source_patch_print_omissions(const Report *report, bool all);
