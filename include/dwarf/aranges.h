/* .debug_aranges (DWARF 5, 6.1.2), in the order in which it is written. */
#pragma once

#include "dwarf/file.h"

typedef struct {
    Range code;
    uint64_t offset;
} ArangeTuple;

typedef struct {
    uint64_t offset;
    uint64_t unit_offset;
    size_t first_tuple, tuple_count;
    uint64_t early_terminator; /* the offset of a (0, 0) that other tuples follow, or NO_OFFSET */
} ArangeSet;

typedef struct {
    VEC(ArangeSet) sets;
    VEC(ArangeTuple) tuples;
    bool is_complete; /* no set was skipped */
} Aranges;

/* Fills a zeroed `aranges`. An invalid set is skipped and reported to `errors`. */
void aranges_read(Aranges *aranges, const DwarfFile *file, ParseErrors *errors);
void aranges_deinit(Aranges *aranges);
