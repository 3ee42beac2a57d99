/* The properties of a source file that a line table is checked against. */
#pragma once

#include "findings/excuse.h"

#include <nettle/md5.h>
#include <stdint.h>

typedef struct {
    uint32_t line_count;
    uint8_t md5[MD5_DIGEST_SIZE];
} SourceFile;

/* Returns why the file was not read, or EXCUSE_NONE on success. `path` is untrusted. */
[[nodiscard]] ExcuseId source_file_read(const char *path, SourceFile *file);

/* Returns the malloc'ed contents of the untrusted `path`. Returns null if it is unreadable, or has
 * a NUL byte or a CR without an LF. */
[[nodiscard]] char *source_file_read_text(const char *path);
