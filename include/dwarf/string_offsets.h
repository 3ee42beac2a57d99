/* .debug_str_offsets (DWARF 5, 7.26). */
#pragma once

#include "dwarf/debug_info.h"

/* Checks the entries of each table that a unit uses, once however many units share it. */
void string_offsets_check(const DebugInfo *info, ParseErrors *errors);

/* Whether `index` is past the unit's table only because its unit_length is too small: the entry is
 * inside the section, and no other table follows the declared end. */
bool string_offsets_is_cut_off(const DwarfUnit *unit, uint64_t index);
