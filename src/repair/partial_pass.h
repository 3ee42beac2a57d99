/* A repair pass that analyzes only the code near C functions and bytes without an FDE. */
#pragma once

#include "repair/tables.h"

/*
 * Whether partial passes may precede the full ones. The methods of a GraalVM native image reach its
 * C code only by calls, so a pass that omits them misses no frame with which that code is entered.
 */
bool image_allows_partial_pass(const Image *image);

/* Adds to `repair` what `repaired`, its current result, reveals. Returns whether there was any. */
bool run_partial_pass(TableRepair *repair, const Binary *repaired, unsigned jobs);
