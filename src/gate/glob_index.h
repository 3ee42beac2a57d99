/* Finds the globs that match a string without testing each one. A zeroed index is empty. */
#pragma once

#include "base/vec.h"

#include <stdint.h>

typedef struct {
    const char *glob;
    const char *literal; /* a substring of `glob` that every match contains; may be empty */
    size_t literal_length;
    uint64_t owner;
} IndexedGlob;

typedef VEC(IndexedGlob) GlobIndex;

typedef struct {
    uint64_t index;
} GlobHit;

typedef VEC(GlobHit) GlobHits;

/* `glob` is not copied, and must outlive the index. */
void glob_index_add(GlobIndex *index, const char *glob, uint64_t owner);
/* Call after the last glob_index_add and before the first search. */
void glob_index_sort(GlobIndex *index);

/*
 * Adds the owner of each glob that matches `text` to the sorted set `owners`. A glob also matches
 * by string equality, since a name such as operator[](int) does not match itself under fnmatch.
 */
void glob_index_search(const GlobIndex *index, const char *text, GlobHits *owners);
bool glob_hits_contain(const GlobHits *owners, uint64_t owner);
