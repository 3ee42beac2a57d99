/* Writes the insertion of directives into one source file as a unified diff. */
#pragma once

#include "findings/finding.h"

#include <stdio.h>

typedef VEC(const FixStep *) FixStepList;

/* `text` is the contents of `path`. `steps` have source locations, in ascending order. Returns
 * false, having written nothing, if a location is outside `text`. */
[[nodiscard]] bool write_unified_diff(FILE *out, const char *path, const char *text,
                                      const FixStepList *steps);
