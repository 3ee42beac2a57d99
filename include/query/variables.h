/* Formats the location of a variable at one address. */
#pragma once

#include "arch/arch.h"
#include "dwarf/scan.h"

typedef struct {
    char *text; /* such as "parameter n: in rdi"; the caller frees it */
    Range code; /* the range around the address where `text` applies, clipped to the scope */
} VariableDescription;

/* Such as "in rdi". The caller frees the result. `abi` may be null. */
[[nodiscard]] char *variable_describe_location(const DwarfUnit *unit, const Abi *abi,
                                               const DieScan *scan, const Variable *variable,
                                               const VariableLocation *location);

/* `scope` is the range of the variable's scope that contains `address`. `abi` may be null. */
[[nodiscard]] VariableDescription variable_describe(const DwarfUnit *unit, const Abi *abi,
                                                    const DieScan *scan, const Variable *variable,
                                                    Range scope, uint64_t address);
