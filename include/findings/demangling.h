/* Demangles the symbols in findings, in parallel. */
#pragma once

#include "findings/finding.h"

/* Sets `function` and replaces RELATED_SYMBOL_PLACEHOLDER in `message`. Slow, so call it only for
 * findings that are shown. */
void findings_demangle(Finding *const *findings, size_t count, unsigned jobs, Arena *arena);
