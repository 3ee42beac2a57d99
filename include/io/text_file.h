/* Reads a user-editable text file: a configuration or a baseline. */
#pragma once

#include <stddef.h>

/*
 * Returns the malloc'ed text without its byte-order mark. If the file is unreadable, exceeds
 * `max_size_mib` or contains a NUL byte, prints an error that names `description` and returns null.
 */
[[nodiscard]] char *text_file_read(const char *path, const char *description, size_t max_size_mib);
