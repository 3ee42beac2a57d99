/* Path conversions for CI services. The caller frees each result. */
#pragma once

/* Removes "." and "..", and makes `path` relative if it is under the current directory. */
[[nodiscard]] char *path_shorten(const char *path);

/* As path_shorten, but the result is always relative. */
[[nodiscard]] char *path_make_relative(const char *path);
