/* Keeps text within the width of a terminal. */
#pragma once

#include <stddef.h>
#include <stdio.h>

constexpr size_t TEXT_COLUMNS = 120;

/* Writes `text`, which must be escaped. A line above TEXT_COLUMNS is wrapped at a space and
 * indented. */
void put_wrapped(FILE *out, const char *text);

/* Shortens `name` to at most `width` bytes; `width` must be >= 8. The caller frees the result. */
[[nodiscard]] char *truncate_function_name(const char *name, size_t width);

/* Returns the trailing components of `path` that fit in `width` bytes, and at least the last one.
 */
const char *get_path_suffix(const char *path, size_t width);
