/* The location of an input's bytes, shared by the path scan and the pairing with debug files. */
#pragma once

#include "file_search.h"
#include "input/inputs.h"

struct InputOrigin {
    char *file_path;
    FileId id;
    bool is_slice; /* the input is `Input.size` bytes at `offset` */
    uint64_t offset;
    bool is_explicit;               /* on the command line, or a member of an archive that is */
    bool is_debug_file;             /* or dwz file */
    bool may_have_debug_files;      /* it may refer to a debug file or a dwz file */
    bool ignores_debug_file_option; /* --debug-file is for another image in the same file */
    const InputList *inputs;
};

/* Adds the inputs under `paths`, and records which are debug files or may refer to one. */
void inputs_scan_paths(InputList *inputs, const char *const *paths, size_t path_count,
                       const SearchOptions *search);

/* Indexes the ELF files for inputs_find_module, if any input is a core file. */
void inputs_index_modules(const InputList *inputs);

/* On failure these return null and a malloc'ed message in *error. */
[[nodiscard]] FileBuffer *origin_open_buffer(const Input *input, Bytes *bytes, char **error);
[[nodiscard]] Image *origin_open_image(const Input *input, char **error);
void input_deinit(Input *input);
