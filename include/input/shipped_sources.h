/* The source files that the input packages and directories install below /usr/src/debug. */
#pragma once

#include "input/binary.h"

struct InputFileIndex;

/* Records `path`, of a package member or a file on disk, if it is such a source file. */
void shipped_sources_add(struct InputFileIndex *file_index, const char *path);

/* Whether the inputs that `binary` was found among have any. */
bool binary_has_shipped_sources(const Binary *binary);

typedef enum {
    SHIPPED_SOURCE_UNRELATED, /* such as a system header, or a file of another package */
    SHIPPED_SOURCE_FOUND,
    SHIPPED_SOURCE_ABSENT,    /* the source directory of its package is shipped without it */
    SHIPPED_SOURCE_ELSEWHERE, /* it is shipped under another path */
} ShippedSourceState;

typedef struct {
    ShippedSourceState state;
    const char *installed_path; /* for SHIPPED_SOURCE_ELSEWHERE */
} ShippedSource;

/* Looks up the `path` from a line table. `comp_dir`, of its unit, may be null. Thread-safe. */
ShippedSource binary_find_shipped_source(const Binary *binary, const char *path,
                                         const char *comp_dir);
