/* Expands the command-line paths into the list of inputs to check. */
#pragma once

#include "base/member_offsets.h"
#include "input/binary.h"
#include "ir/module.h"

typedef enum {
    INPUT_BINARY, /* an ELF file, an archive member or an appended image */
    INPUT_CORE,
    INPUT_PROFILE,
    INPUT_IR, /* LLVM IR text or bitcode; a file or an archive member */
    INPUT_REJECTED,
} InputKind;

typedef struct {
    InputKind kind;
    char *path;                   /* as reports show it */
    char *error;                  /* for INPUT_REJECTED: the reason and a suggested fix */
    MemberOffsets member_offsets; /* in `path` */
    uint64_t size;
    uint32_t pid;          /* for an INPUT_CORE that is a running process; otherwise 0 */
    bool is_appended;      /* embedded in a preceding input */
    bool is_dependency;    /* only --dependencies added it */
    VEC(char *) loaded_by; /* with --dependencies, the paths of the inputs that load it */
    struct InputOrigin *origin;
} Input;

/* A vector; empty when zero-initialized. */
typedef struct {
    Input *items;
    size_t count, capacity;
    size_t skipped_count; /* files and members with nothing to check */
    struct InputFileIndex *file_index;
    IrLibrary *llvm; /* null until the first IR input */
    void *file_set;  /* the files that produced inputs */
} InputList;

/*
 * Expands directories and archives, in a stable order and with each file once. A debug file in a
 * directory is omitted if it will be checked with its binary. Call it once for all paths, and
 * do not move `inputs` afterwards.
 */
void inputs_collect(InputList *inputs, const char *const *paths, size_t path_count,
                    const SearchOptions *search);
/* Appends a running process, as /proc/PID. Call it before inputs_collect. */
void inputs_add_process(InputList *inputs, uint32_t pid);
void inputs_free(InputList *inputs);

/* Like binary_open. Thread-safe. */
[[nodiscard]] Binary *input_open(const Input *input, const SearchOptions *search, char **error);
/* Like input_open, as if the file of `input` had `contents`, which are copied. */
[[nodiscard]] Binary *input_open_replacement(const Input *input, Bytes contents,
                                             const SearchOptions *search, char **error);
/* Returns whether the file of `image` is in the list that contains `input`. Thread-safe. */
bool input_list_has_image(const Input *input, const Image *image);
/* Like image_open: opens only the ELF file of an INPUT_BINARY. Thread-safe. */
[[nodiscard]] Image *input_open_image(const Input *input, char **error);
/* Like ir_module_read, for an INPUT_IR. Thread-safe. */
[[nodiscard]] char *input_read_ir(const Input *input, IrModule *module);

/* The path to open for `input`, and the list that contains it. `input` must not be INPUT_REJECTED.
 */
const char *input_get_file_path(const Input *input);
const InputList *input_get_list(const Input *input);

typedef enum {
    MODULE_KEY_BUILD_ID, /* in hex */
    MODULE_KEY_NAME,     /* the basename */
} ModuleKeyKind;

/* Finds a core's module among the inputs: the ELF file number `match_index` with this key, or null.
 */
const char *inputs_find_module(const InputList *inputs, ModuleKeyKind key_kind, const char *value,
                               size_t match_index);
/*
 * Like binary_open, for the byte range `slice` of any file, or {0, WHOLE_FILE}. Also searches
 * `inputs` for its debug file. Thread-safe.
 */
[[nodiscard]] Binary *inputs_open_slice(const InputList *inputs, const char *name, const char *file,
                                        Range slice, const SearchOptions *search, char **error);
