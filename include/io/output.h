/* Atomic file output: writes a temporary file and renames it. */
#pragma once

#include "io/temporary_file.h"

#include <signal.h>
#include <stdio.h>

typedef struct {
    FILE *stream;
    const char *name;
    char *target_path; /* nullptr if the file is written in place */
    TemporaryFile temporary;
    sigset_t signal_mask; /* saved before the temporary file is created */
} OutputFile;

/*
 * A null `path` selects stdout. These functions print their errors to stderr. While a temporary
 * file exists, signals are blocked until output_close, so no other thread may be running.
 */
[[nodiscard]] bool output_open(OutputFile *output, const char *path);
/* Renames the temporary file to target_path if every write succeeded. */
[[nodiscard]] bool output_close(OutputFile *output);

/*
 * Returns the malloc'ed path of the regular file to replace or create for `path`, with symlinks
 * resolved. Returns null if `path` must be written in place: a device, a pipe, or a descriptor such
 * as /dev/stdout, whatever it refers to.
 */
[[nodiscard]] char *output_resolve_target(const char *path);
/* Fails early if `path` is not writable. */
[[nodiscard]] bool output_check_path(const char *path);
