/* Splits a section into entries, and resynchronizes after an invalid length. */
#pragma once

#include "dwarf/frame.h"

typedef enum {
    FRAME_ENTRY_TERMINATOR,
    FRAME_ENTRY_CIE,
    FRAME_ENTRY_FDE,
} FrameEntryKind;

typedef struct {
    FrameEntryKind kind;
    uint64_t offset;
    uint64_t body; /* the offset past the CIE id or pointer */
    uint64_t end;
    uint64_t cie;             /* of an FDE: the offset of its CIE */
    const char *length_error; /* if set, `end` is where the next entry was found */
} FrameEntry;

typedef VEC(FrameEntry) FrameEntries;

/* Appends every entry of the section, in order. */
void frame_entries_split(const FrameSection *section, FrameEntries *entries);
