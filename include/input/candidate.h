/*
 * Probes candidate paths for a file that belongs to an input. *io_error reports a failure of the
 * environment, such as a missing permission: it is no defect of the input, and a retry may succeed.
 * It is malloc'ed, and only the first error is retained.
 */
#pragma once

#include "elf/file.h"

/* Returns whether `path` is a regular file. If that is undeterminable, returns false and sets
 * *io_error. */
bool candidate_exists(const char *path, FileId *id, char **io_error);

/* On failure returns null and sets either *io_error or, for invalid contents, *parse_error. */
[[nodiscard]] Image *candidate_open(const char *path, char **parse_error, char **io_error);
