/* An ELF file together with the separate files that contain its debug information. */
#pragma once

#include "elf/image.h"

typedef struct {
    const char *debug_file; /* --debug-file, or nullptr */
    VEC(const char *) debug_dirs;
    VEC(const char *) jit_maps;
    const char *sysroot;       /* or nullptr */
    const char *original_path; /* of a binary that is opened by another path; or nullptr */
    const char *libllvm;       /* --libllvm, or nullptr */
    bool debuginfod;
    bool follows_dependencies; /* --dependencies */
    bool self_contained;       /* search only the inputs and `debug_dirs` */
} SearchOptions;

typedef enum {
    LOOKUP_NOT_REFERENCED, /* nothing refers to such a file */
    LOOKUP_FOUND,
    LOOKUP_MISSING,
    LOOKUP_MISMATCH, /* the only file found belongs to another build, or is corrupt */
} FileLookupState;

typedef struct {
    FileLookupState state;
    const Image *image;        /* if found */
    const char *error_message; /* if missing or mismatched: what was expected and what was found */
} FileLookup;

typedef struct {
    const Image *image; /* the code, .eh_frame and the program headers */
    const Image
        *dwarf; /* `image` itself, the separate debug file, or nullptr if there is no DWARF */
    FileLookup debug_file;
    FileLookup supplement; /* the dwz file */
    bool has_code;         /* false for a debug file given alone */
    struct BinaryStore *store;
} Binary;

/*
 * Opens `path` and locates its debug file and dwz file. The data that `search` points to must
 * outlive the binary. Returns null and a malloc'ed message in *error if the input cannot be
 * checked.
 */
[[nodiscard]] Binary *binary_open(const char *path, const SearchOptions *search, char **error);
/* Like binary_open, for an ELF file in memory. Copies `bytes`. */
[[nodiscard]] Binary *binary_open_memory(const char *name, Bytes bytes, const SearchOptions *search,
                                         char **error);
/* Closes every image that was opened for `binary`, which may be null. */
void binary_close(Binary *binary);

/*
 * Returns the I/O error, such as an unreadable file, that made one of the lookups below fail, or
 * null. After such an error the results for `binary` are invalid. Call it after the last lookup.
 */
const char *binary_get_io_error(const Binary *binary);

/* Opens the binary's .dwp package. The state is LOOKUP_MISSING if there is none. */
FileLookup binary_open_dwp(const Binary *binary);

/* Returns whether the .dwo file `candidate` contains the requested unit. */
typedef bool DwoMatcher(void *context, const Image *candidate);

/* The .dwo file that a skeleton unit names. It lives as long as the binary. Thread-safe. */
FileLookup binary_open_dwo(const Binary *binary, const char *dwo_name, const char *comp_dir,
                           DwoMatcher *matches, void *context);
