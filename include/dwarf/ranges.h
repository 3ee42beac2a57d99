/* The address ranges of a DIE: DW_AT_low_pc and DW_AT_high_pc, or a range list (DWARF 5, 2.17). */
#pragma once

#include "dwarf/unit.h"

/* Offsets from a base of all ones would wrap into low memory, but that base marks dead code. */
static inline Range range_from_base(uint64_t base, uint64_t start, uint64_t end, uint64_t mask)
{
    if (base >= mask - 1)
        return (Range){base, base};
    return (Range){(base + start) & mask, (base + end) & mask};
}

/*
 * Appends the ranges as they are written: empty, inverted and dead ones too. If they cannot all be
 * read, appends none and returns false. Errors are reported at the offset `die`.
 */
bool ranges_read(const DwarfUnit *unit, uint64_t die, const CodeAttributes *code, Ranges *ranges,
                 ParseErrors *errors);

/*
 * Before DWARF 5, a linker that writes (0, 0) for discarded code ends a range list early. Appends
 * the entries after the first such pair of the list `value`, for as long as they start in the set
 * `code` or are discarded. Returns the position of that pair.
 */
SectionOffset ranges_read_after_terminator(const DwarfUnit *unit, FormValue value,
                                           const Ranges *code, Ranges *ranges);
