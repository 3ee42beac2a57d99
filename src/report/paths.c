#include "report/paths.h"

#include "base/memory.h"

#include <string.h>
#include <unistd.h>

/* Purely lexical, since the build directory may no longer exist. */
static char *normalize_path(const char *path)
{
    AUTO_FREE char *parts = mem_strdup(path);
    char *result = mem_alloc(strlen(path) + 2, 1);
    const size_t root = path[0] == '/';
    size_t length = root;
    size_t removable = 0;
    result[0] = '/';
    char *rest = parts;
    for (const char *part; (part = strsep(&rest, "/"));) {
        const bool is_parent = strcmp(part, "..") == 0;
        if (is_parent && removable > 0) {
            const char *slash = memrchr(result + root, '/', length - root);
            length = slash ? (size_t)(slash - result) : root;
            removable--;
        } else if (*part && strcmp(part, ".") != 0 && !(is_parent && root)) {
            if (length > root)
                result[length++] = '/';
            length = (size_t)(stpcpy(result + length, part) - result);
            removable += !is_parent;
        }
    }
    if (length == 0)
        result[length++] = '.';
    result[length] = '\0';
    return result;
}

/* Returns `path` relative to `directory`, or nullptr if it is not under it. */
static const char *strip_directory_prefix(const char *directory, const char *path)
{
    if (!directory)
        return nullptr;
    const size_t length = strcmp(directory, "/") == 0 ? 0 : strlen(directory);
    const bool has_prefix = strncmp(path, directory, length) == 0 && path[length] == '/';
    return has_prefix && path[length + 1] ? path + length + 1 : nullptr;
}

char *path_shorten(const char *path)
{
    char *normalized_path = normalize_path(path);
    if (normalized_path[0] != '/')
        return normalized_path;
    /* Compilers record $PWD, which may reach the current directory through a symbolic link. */
    AUTO_FREE char *physical = realpath(".", nullptr);
    const char *tail = strip_directory_prefix(physical, normalized_path);
    if (!tail) {
        AUTO_FREE char *logical = get_current_dir_name();
        tail = strip_directory_prefix(logical, normalized_path);
    }
    if (tail)
        memmove(normalized_path, tail, strlen(tail) + 1);
    return normalized_path;
}

char *path_make_relative(const char *path)
{
    char *result = path_shorten(path);
    AUTO_FREE char *directory = result[0] == '/' ? realpath(".", nullptr) : nullptr;
    if (!directory)
        return result;

    AUTO_FREE char *absolute = result;
    size_t parent_count = 0;
    const char *tail = nullptr;
    for (char *slash; !tail && (slash = strrchr(directory, '/')); parent_count++) {
        *slash = '\0';
        tail = strip_directory_prefix(directory, absolute);
    }
    tail = tail ? tail : "";
    result = mem_alloc(3 * parent_count + strlen(tail) + 1, 1);
    char *end = result;
    for (size_t i = 0; i < parent_count; i++)
        end = stpcpy(end, "../");
    stpcpy(end, tail);
    return result;
}
