/* .gdb_index, versions 7 to 9 (the gdb manual, "Index Section Format"). */
#pragma once

#include "dwarf/file.h"

typedef struct {
    Range bytes; /* of the unit, in .debug_info */
    uint64_t offset;
    bool has_names; /* at least one symbol references it */
} GdbIndexUnit;

typedef struct {
    Range code;
    size_t unit; /* an index into `units` */
    uint64_t offset;
} GdbIndexAddress;

typedef struct {
    VEC(GdbIndexUnit) units;
    VEC(GdbIndexAddress) addresses;
    bool has_symbol_table; /* without one, gdb does not use the index */
} GdbIndex;

/* Returns false if the section is absent, has a version that gdb ignores, or is malformed. */
[[nodiscard]] bool gdb_index_read(GdbIndex *index, const DwarfFile *file, ParseErrors *errors);
void gdb_index_deinit(GdbIndex *index);
