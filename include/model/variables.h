/* Variable data retained after a unit's scan: coverage totals, and locations to check against code.
 */
#pragma once

#include "arch/instruction.h"
#include "base/range.h"
#include "dwarf/die.h"
#include "findings/coverage.h"

/* Totals for one function, including its fragments. */
typedef struct {
    Coverage variables, parameters, inlined;
} ScopeMetrics;

typedef enum : uint8_t {
    STORAGE_REGISTER,   /* in `base` or derived from it, and a call may clobber `base` */
    STORAGE_STACK_SLOT, /* on the stack at base + offset; NO_REGISTER denotes the CFA */
} StorageKind;

/* The DW_AT_location of a variable, or of a piece of it, over one address range of its scope. */
typedef struct {
    uint64_t start;
    uint32_t size;
    uint32_t die; /* unit-relative offset */
    int32_t offset;
    Register base;
    StorageKind kind;
    bool is_parameter : 1; /* of the function itself, not of an inlined call */
    bool is_from_list
        : 1; /* else a single location applies to the entire scope, prologue included */
    bool uses_frame_base : 1;
    bool is_uninitialised : 1;
    bool is_entire_variable
        : 1; /* the slot contains the entire variable, not a piece or its address */
} LocationRange;

typedef VEC(LocationRange) LocationRanges;

/* The attributes of a variable's DIE that the rules use. */
typedef struct {
    uint64_t die;  /* unit-relative offset */
    uint64_t size; /* in bytes, from its type */
    DieNames names;
} VariableInfo;

/* A named variable whose location is one address, or one offset in thread-local storage. */
typedef struct {
    uint64_t address; /* or that offset */
    uint64_t size;    /* from its type, or UNKNOWN_SIZE */
    uint64_t die;
    DieNames names;
    bool is_thread_local;
    bool is_scalar;
} StaticVariable;

static inline Range location_range_get_code(const LocationRange *location)
{
    return range_from_size(location->start, location->size);
}
