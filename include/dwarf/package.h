/* The indexes of a .dwp package (DWARF 5, 7.3.5, and GNU's version 2 before it). */
#pragma once

#include "dwarf/file.h"

typedef struct {
    uint64_t id;
    DebugSectionId unit_section;
    uint64_t unit_offset;
    Range contributions[DEBUG_SECTION_COUNT]; /* to each section; empty if the unit has none */
    SectionOffset position;
} PackageRow;

typedef VEC(PackageRow) PackageRows;

/* Appends the valid rows of .debug_cu_index or .debug_tu_index. Returns false if any is invalid. */
bool package_index_read(PackageRows *rows, const DwarfFile *file, DebugSectionId id,
                        ParseErrors *errors);

/* A view of `file` restricted to the contributions of `row`. Unit offsets stay section-relative. */
DwarfFile package_make_view(const DwarfFile *file, const PackageRow *row);
