/* Finds a shared library in the order of ld.so(8). */
#pragma once

#include "loader_config.h"

/* A file in one program's load order. */
typedef struct {
    const LoadableFile *file;
    char *path;          /* under which it was found; its directory is $ORIGIN */
    size_t loader_index; /* of the file that first needed it */
} LoadedFile;

/* The search for the libraries of one program. */
typedef struct {
    LoadableFileCache *cache;
    const char *sysroot;          /* or nullptr */
    const char *library_path;     /* LD_LIBRARY_PATH, or nullptr */
    const LoaderConfig *roots[2]; /* the systems to search, in order; the second may be null */
    VEC(LoadedFile) loaded;       /* the first is the program */
    void *loaded_names;           /* a tsearch tree of the DT_SONAMEs and file names of `loaded` */
    void *loaded_files;           /* a tsearch tree of its LoadableFiles */
    size_t probe_count;           /* of paths so far */
    bool is_musl;                 /* the program's loader is musl's, and not glibc's */
} LibrarySearch;

constexpr size_t MAX_LIBRARY_PROBES = 250'000;

/* Whether musl's loader provides the library `name` itself, such as libc.so or libm.so.6. */
bool is_musl_library_name(const char *name);

/* Searches `name` for search->loaded.items[index]. The result has no `file` if none is found, or
 * after MAX_LIBRARY_PROBES. */
LoadedFile library_search_find(LibrarySearch *search, size_t index, const char *name);
