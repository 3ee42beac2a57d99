/* .debug_pubnames and .debug_pubtypes (DWARF 4, 6.1.1), and GNU's variants of them. */
#pragma once

#include "dwarf/file.h"

typedef struct {
    uint64_t offset;
    uint64_t unit_offset;
    Cursor entries; /* failed if the set cannot be read */
    uint8_t offset_size;
    bool has_flags;
} PubnamesSet;

typedef struct {
    uint64_t offset;
    uint64_t die; /* from the start of the unit, or of its split unit */
    const char *name;
} Pubname;

/* Advances `section` past the set. */
PubnamesSet pubnames_set_read(Cursor *section, DebugSectionId id);

/* False at the end of the set, and where its cursor fails. */
bool pubnames_next(PubnamesSet *set, Pubname *entry);
