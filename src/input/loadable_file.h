/* What the dynamic loader reads from one executable or library. */
#pragma once

#include "base/arena.h"
#include "elf/file.h"

typedef VEC(const char *) StringList;

typedef struct {
    FileId id;
    const char *error; /* why the fields below could not be read; or nullptr */
    const char *soname, *interpreter, *rpath, *runpath; /* each may be nullptr */
    StringList needed;
    uint16_t machine;
    uint8_t address_size;
    bool big_endian;
    bool ignores_default_paths; /* DF_1_NODEFLIB */
} LoadableFile;

/* Empty when zero-initialized. */
typedef struct {
    void *tree; /* of LoadableFile, for tsearch */
    Arena arena;
} LoadableFileCache;

/* Returns nullptr unless `path` is a regular file. `cache` owns the result. */
const LoadableFile *loadable_file_read(LoadableFileCache *cache, const char *path);
void loadable_file_cache_deinit(LoadableFileCache *cache);
