/* The chain of unit headers in .debug_info or .debug_types (DWARF 5, 7.5.1). */
#pragma once

#include "dwarf/file.h"
#include "dwarf/form.h"

typedef struct {
    DebugSectionId section;
    uint64_t offset;
    uint64_t root; /* the offset of its first DIE */
    uint64_t end;
    bool is_usable; /* if false, an error was reported, and only the offsets above are set */
    UnitFormat format;
    uint8_t type; /* DW_UT_*; before version 5, as the section implies */
    uint64_t abbrev_offset;
    uint64_t id; /* a type unit's signature, or a split unit's id */
    uint64_t type_offset;
} UnitHeader;

typedef VEC(UnitHeader) UnitHeaders;

/* Appends every unit of `section`. After an invalid header it resumes at the next valid one. */
void unit_headers_read(UnitHeaders *headers, const DwarfFile *file, DebugSectionId section,
                       ParseErrors *errors);

/* Reads one .debug_info header from `cursor`, which need not point into `file`. Returns false if it
 * is invalid. */
[[nodiscard]] bool unit_header_read(UnitHeader *header, const DwarfFile *file, Cursor cursor);

bool unit_header_is_type(const UnitHeader *header);
