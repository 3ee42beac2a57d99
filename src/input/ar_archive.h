/* Archives in the GNU, BSD and thin forms. libelf cannot read the last two. */
#pragma once

#include "base/cursor.h"

typedef struct {
    Cursor cursor;
    bool is_thin;
    Bytes long_names;
    /* The offset of the last member that the symbol index refers to. */
    uint64_t last_indexed_offset;
    const char *error;
} Archive;

typedef struct {
    Bytes name;  /* in a thin archive, a path relative to the archive's directory */
    Bytes bytes; /* empty in a thin archive */
} ArchiveMember;

Archive ar_begin_iteration(Bytes bytes, bool is_thin);
/* Returns false at the end, or on failure with archive->error set. Skips symbol indexes. */
bool ar_read_next_member(Archive *archive, ArchiveMember *member);
