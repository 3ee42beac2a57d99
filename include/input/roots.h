/* Resolves symlinks inside a package or --sysroot as chroot would: they cannot leave that root. */
#pragma once

#include <stddef.h>

/*
 * Returns the malloc'ed path to open instead of `path`. It equals `path` unless that is inside a
 * package or passes through a symlink under `sysroot`, which may be null. A symlink loop yields "".
 */
[[nodiscard]] char *root_resolve_path(const char *path, const char *sysroot);
/*
 * Like root_resolve_path, but `directory` is the root only for the absolute targets of its
 * symlinks. A ".." may leave it.
 */
[[nodiscard]] char *root_resolve_in_directory(const char *path, const char *directory);

/* Returns the length of the prefix of `path` that names the innermost enclosing package, or 0. */
size_t root_get_package_prefix_length(const char *path);
