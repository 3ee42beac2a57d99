/* The directories and files of a line table, as its header lists them. */
#pragma once

#include "dwarf/line.h"

typedef struct {
    const char *path; /* nullptr if its string is out of bounds */
    uint64_t directory;
    uint64_t offset;
    const char *source;
    const uint8_t *md5;
} PathEntry;

typedef VEC(PathEntry) PathEntries;

typedef struct {
    PathEntries directories, files;
} PathTables;

/* Names such as <built-in> and <stdin> are not paths. A drive letter marks a build on Windows. */
static inline bool path_is_relative(const char *path)
{
    return path[0] != '/' && path[0] != '<' && !(path[0] && path[1] == ':');
}

/* Returns one key for each file. The caller frees the array. `comp_dir` may be null. */
[[nodiscard]] FileKey *file_keys_make(const PathTables *paths, size_t first_file,
                                      const char *comp_dir);
