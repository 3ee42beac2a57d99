/* Matches files across builds when their names contain a version number. */
#pragma once

#include "gate/baseline.h"

typedef struct {
    uint64_t key;         /* the hash of the current name */
    const char *old_name; /* borrowed from the `before` argument of renames_detect */
} FileRename;

typedef VEC(FileRename) FileRenames;

/* The part of two names that must be equal. */
typedef enum {
    STEM_AROUND_VERSION, /* all but the version: app-1.2-amd64 and app-1.3-rc1-amd64 */
    STEM_BEFORE_VERSION, /* the prefix: app, app-1.2 and app-v1.3-5-gabc123 */
} StemKind;

/* Pairs a removed name with an added one if they have the same stem, and the pair is unique. */
void renames_detect(FileRenames *renames, StemKind kind, const FileNames *before,
                    const FileNames *current);
/* nullptr if the file was not renamed. */
const char *renames_find_old_name(const FileRenames *renames, const char *name);
