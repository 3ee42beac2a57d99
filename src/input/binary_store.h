/* The private state of a Binary, shared by the files of this layer. */
#pragma once

#include "base/arena.h"
#include "elf/file.h"
#include "file_index.h"
#include "input/binary.h"

#include <pthread.h>
#include <stdatomic.h>

typedef struct {
    uint64_t slot;
    const char *name;
} Import;

typedef VEC(const char *) PathList;

struct BinaryStore {
    SearchOptions search;
    const InputFileIndex *file_index; /* or nullptr */
    const char *package_path;         /* the package that contains the binary, or null */
    PathList debug_dirs;              /* from --debug-dir, then the system directories */
    /* The file that contains the binary: as specified, then with symlinks resolved. */
    PathList binary_paths;
    PathList binary_directories; /* the absolute directories of binary_paths */
    VEC(Image *) images;
    const Image *mini_debug; /* .gnu_debugdata, or nullptr */
    VEC(FileId) found_files; /* the debug and dwz files that were found, matching or not */

    pthread_mutex_t lock; /* guards the fields below */
    Arena strings;
    const char *io_error; /* the error that prevented a search from completing, or null */
    void *split_files;    /* a tsearch tree, by FileId */
    atomic_bool has_imports;
    VEC(Import) imports; /* sorted by slot */
};

/* Takes ownership of `image`, also on failure. `image` may be null if *error is set. */
[[nodiscard]] Binary *binary_create_from_image(Image *image, const SearchOptions *search,
                                               const InputFileIndex *file_index, char **error);

/* GCC defines this symbol in an object that contains only LTO bytecode. */
#define SLIM_LTO_SYMBOL "__gnu_lto_slim"

/* Returns why the valid ELF file `image` cannot be checked on its own, or null. */
const char *binary_get_rejection(const Image *image);
