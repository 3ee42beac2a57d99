/* The checks of single attribute values that the scan runs. */
#pragma once

#include "dwarf/location.h"

typedef struct {
    LocationValidator context;
    uint64_t bounds[BOUND_COUNT];
    Ranges *scratch;
    Bitmap reported_attributes; /* the DW_AT codes whose invalid form was reported */
    bool has_reported_short_table;
} ValueCheck;

void value_check_init(ValueCheck *check, const DwarfUnit *unit, References *references,
                      Ranges *scratch, ParseErrors *errors);
void value_check_deinit(ValueCheck *check);

/* `check->context.die` is the DIE that has `value`. */
void value_check_attribute(ValueCheck *check, const Abbrev *abbrev, const Attribute *attribute,
                           FormValue value);
