/* Extracts the contents of a package, a compressed file or standard input into the spool. */
#pragma once

#include "elf/file_buffer.h"
#include "elf/format.h"
#include "file_tree.h"
#include "manifests.h"

#define STANDARD_INPUT "-"

typedef struct {
    char *error;                    /* malloc'ed; if set, the other fields are invalid */
    const SpoolEntry *decompressed; /* for a single compressed file that may contain code */
    FileFormat format;              /* of the decompressed data, or else of the file */
} UnpackResult;

/* Fills package->members, sorted by name. The caller frees that vector. */
[[nodiscard]] UnpackResult package_unpack(Package *package, const FileBuffer *buffer);
/* Like package_unpack, for the `images` under `root_path`. Returns its error. */
[[nodiscard]] char *package_unpack_images(Package *package, const char *root_path,
                                          const ContainerImages *images);

/* Spools stdin as STANDARD_INPUT. Returns a malloc'ed error message, or null on success. */
[[nodiscard]] char *standard_input_spool(void);
/* Likewise spools the FIFO at `path`, under that path. */
[[nodiscard]] char *pipe_spool(const char *path);
