/* The checks of expressions (DWARF 5, 2.5 and 7.7) and location lists (2.6.2). */
#pragma once

#include "dwarf/operation.h"
#include "dwarf/references.h"

/* A variable's location over an address range. `expression` is never empty. */
typedef struct {
    Range code; /* all addresses, for a single location and for a list's default */
    Bytes expression;
    bool is_default;
    uint32_t piece_size; /* the total of its pieces in bytes, 0 without any, or UNMEASURED_PIECES */
} VariableLocation;

constexpr uint32_t UNMEASURED_PIECES = UINT32_MAX;

typedef VEC(VariableLocation) VariableLocations;

#define ALL_ADDRESSES ((Range){0, UINT64_MAX})

/* The attribute that is being checked, and where the results go. */
typedef struct {
    const DwarfUnit *unit;
    uint64_t die;
    uint16_t attribute;
    References *references;
    ParseErrors *errors;
    VariableLocations *locations; /* receives the valid entries of a DW_AT_location; may be null */
} LocationValidator;

/* Queues the DIE references in `expression`. If it is malformed, queues none, reports an error and
 * returns false. */
bool expression_check_fully(const LocationValidator *check, Bytes expression);

/* The same, without a call for most expressions. */
CURSOR_INLINE bool expression_check(const LocationValidator *check, Bytes expression)
{
    return expression_is_simple(expression) || expression_check_fully(check, expression);
}

/* Checks the list that `value` references and its expressions, up to the first error. */
void location_list_check(const LocationValidator *check, FormValue value);
