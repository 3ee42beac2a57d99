/* An index of the debug files, dwz files and modules among the inputs, for lookup regardless of
 * path. */
#pragma once

#include "base/cursor.h"
#include "base/vec.h"

typedef struct {
    char *key; /* a build id in hex, a basename, or a result of debug_link_make_key */
    char *path;
} InputFileIndexEntry;

typedef struct InputFileIndex {
    VEC(InputFileIndexEntry) entries;
    void *visited_files; /* the set of all files among the inputs, checked or not */
    bool has_sources;    /* see shipped_sources.h */
} InputFileIndex;

void file_index_add(InputFileIndex *file_index, const char *key, const char *path);
/* Call it after the last addition. */
void file_index_sort(InputFileIndex *file_index);
/* Returns path number `match_index` among those with `key`, or null. `file_index` may be null. */
const char *file_index_find(const InputFileIndex *file_index, const char *key, size_t match_index);
void file_index_deinit(InputFileIndex *file_index);
