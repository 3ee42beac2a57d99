/* .debug_macro (DWARF 5, 6.3, and GNU's version 4 of it) and .debug_macinfo (DWARF 4, 6.3). */
#pragma once

#include "dwarf/debug_info.h"

/*
 * Reads each list that a unit references or imports, once, and reports the first error of each.
 * Imports are followed into the dwz file. A section that could not be loaded is skipped.
 */
void macros_check(const DebugInfo *info, ParseErrors *errors);
