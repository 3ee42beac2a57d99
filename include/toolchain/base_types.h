/* What the name of a base type of C or C++ says about its encoding and size. */
#pragma once

#include "dwarf/unit.h"

typedef struct {
    const char *name;
    uint8_t encoding;             /* DW_ATE_* */
    uint8_t alternative_encoding; /* or 0 */
    uint32_t sizes;               /* a bit for each size in bytes that an ABI gives it */
} BaseTypeSpec;

/* Returns nullptr if `name` is not a base type of the language of `unit`. */
const BaseTypeSpec *base_type_find(const DwarfUnit *unit, const char *name);

static inline bool base_type_allows_encoding(const BaseTypeSpec *spec, uint64_t encoding)
{
    return encoding == spec->encoding || encoding == spec->alternative_encoding;
}

bool base_type_allows_size(const BaseTypeSpec *spec, const DwarfUnit *unit, uint64_t size);
