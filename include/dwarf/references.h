/* References between DIEs. They are queued, and checked once the scan has passed their target. */
#pragma once

#include "dwarf/die.h"

typedef struct {
    uint64_t target; /* an offset or a signature, by its kind */
    uint32_t source; /* the DIE that refers, from the start of its unit */
    ReferenceClass class;
} Reference;

typedef VEC(Reference) References;

static inline Reference reference_make(const DwarfUnit *unit, uint64_t source, FormValue value,
                                       TagSet targets, bool is_link)
{
    return (Reference){
        value.number, (uint32_t)(source - unit->header.offset), {value.kind, targets, is_link}};
}

/*
 * Checks and removes the references whose target is in the scanned part of `unit`. `die_flags` has
 * a byte for each byte of that part: the flags of the DIE that starts there, or 0.
 */
void references_check_local(const DwarfUnit *unit, Bytes die_flags, References *references,
                            ParseErrors *errors);

/* Checks references into any unit, once all units have been scanned. */
void references_check(const DwarfUnit *unit, const References *references, ParseErrors *errors);
