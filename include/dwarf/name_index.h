/* .debug_names (DWARF 5, 6.1.1). */
#pragma once

#include "dwarf/file.h"

typedef struct {
    uint64_t offset;
    VEC(uint64_t) compile_units; /* offsets in .debug_info */
    VEC(uint64_t) type_units;
    bool is_from_gdb; /* gdb lists any kind of unit, and qualifies its names */
} NameIndex;

/* An entry that names a DIE of a compile unit. */
typedef struct {
    uint64_t offset;
    const char *name;
    uint64_t tag;
    size_t unit;  /* an index into `compile_units` */
    uint64_t die; /* from the start of that unit, or of its split unit */
} NameEntry;

/* A callback returns false to skip the rest of the current index. */
typedef struct {
    bool (*begin)(void *context, const NameIndex *index);
    bool (*entry)(void *context, const NameIndex *index, const NameEntry *entry);
    void (*end)(void *context, const NameIndex *index); /* only if the index was read completely */
    void *context;
} NameIndexVisitor;

/* Reads every index of the section, and reports at most one error for each. */
void name_indexes_read(const DwarfFile *file, const NameIndexVisitor *visitor, ParseErrors *errors);
