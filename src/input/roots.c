#include "input/roots.h"

#include "base/memory.h"
#include "elf/spool.h"

#include <limits.h>
#include <unistd.h>

constexpr unsigned MAX_SYMLINKS = 40; /* MAXSYMLINKS in Linux */

/* A path that is being resolved, component by component. All strings are malloc'ed. */
typedef struct {
    char *resolved;
    char *remaining;
    const char *next; /* points into `remaining` */
    unsigned symlink_count;
} PathResolver;

static void replace_string(char **text, char *replacement)
{
    free(*text);
    *text = replacement;
}

/* Drops the last component, unless it is within the first `min_length` bytes. */
static void pop_component(PathResolver *resolver, size_t min_length)
{
    char *slash = strrchr(resolver->resolved + min_length, '/');
    if (slash)
        *slash = '\0';
}

/* Appends the next component other than "." and ".." to `resolved`. Returns false at the end. */
static bool push_next_component(PathResolver *resolver, size_t min_length)
{
    while (*resolver->next && resolver->symlink_count <= MAX_SYMLINKS) {
        const char *name = resolver->next;
        const size_t length = strcspn(name, "/");
        resolver->next += length + (name[length] == '/');
        if (length == 2 && name[0] == '.' && name[1] == '.') {
            pop_component(resolver, min_length);
        } else if (length > 1 || (length == 1 && name[0] != '.')) {
            replace_string(&resolver->resolved,
                           mem_printf("%s/%.*s", resolver->resolved, (int)length, name));
            return true;
        }
    }
    return false;
}

/* The last component is a symlink to `target`. The first `root_length` bytes name the root. */
static void follow_symlink(PathResolver *resolver, const char *target, size_t root_length)
{
    if (target[0] == '/')
        resolver->resolved[root_length] = '\0';
    else
        pop_component(resolver, root_length);
    replace_string(&resolver->remaining, mem_printf("%s/%s", target, resolver->next));
    resolver->next = resolver->remaining;
    resolver->symlink_count++;
}

static char *finish_resolution(PathResolver *resolver)
{
    free(resolver->remaining);
    if (resolver->symlink_count > MAX_SYMLINKS)
        resolver->resolved[0] = '\0';
    return resolver->resolved;
}

size_t root_get_package_prefix_length(const char *path)
{
    if (spool_is_empty())
        return 0;
    AUTO_FREE char *prefix = mem_strdup(path);
    for (char *slash; (slash = strrchr(prefix, '/'));) {
        *slash = '\0';
        const SpoolEntry *entry = spool_find(prefix);
        if (entry && entry->is_package)
            return (size_t)(slash - prefix);
    }
    return 0;
}

static char *resolve_in_package(const char *path, size_t root_length)
{
    PathResolver resolver = {.resolved = mem_printf("%.*s", (int)root_length, path),
                             .next = path + root_length};
    while (push_next_component(&resolver, root_length)) {
        const SpoolEntry *entry = spool_find(resolver.resolved);
        if (entry && entry->link_target)
            follow_symlink(&resolver, entry->link_target, root_length);
    }
    return finish_resolution(&resolver);
}

static char *resolve_on_disk(const char *path, const char *root, bool is_confined)
{
    AUTO_FREE char *working_directory = path[0] == '/' ? mem_strdup("") : realpath(".", nullptr);
    if (!working_directory)
        return mem_strdup(path);
    const size_t length = strlen(root);
    PathResolver resolver = {
        .resolved = mem_strdup(strcmp(working_directory, "/") == 0 ? "" : working_directory),
        .next = path};
    /* A ".." in `path` may leave the root; one in a symlink target may not. */
    size_t min_length = 0;
    bool is_redirected = false;
    while (push_next_component(&resolver, min_length)) {
        char target[PATH_MAX];
        const ssize_t size = readlink(resolver.resolved, target, sizeof target - 1);
        if (size < 0)
            continue;
        target[size] = '\0';
        const bool uses_root = (is_confined || target[0] == '/') &&
                               strncmp(resolver.resolved, root, length) == 0 &&
                               resolver.resolved[length] == '/';
        is_redirected |= uses_root;
        if (uses_root && is_confined)
            min_length = length;
        follow_symlink(&resolver, target, uses_root ? length : min_length);
    }
    char *resolved = finish_resolution(&resolver);
    if (!is_redirected)
        replace_string(&resolved, mem_strdup(path));
    return resolved;
}

char *root_resolve_path(const char *path, const char *sysroot)
{
    if (spool_find_file(path))
        return mem_strdup(path);
    const size_t prefix_length = root_get_package_prefix_length(path);
    if (prefix_length > 0)
        return resolve_in_package(path, prefix_length);
    AUTO_FREE char *root = sysroot ? realpath(sysroot, nullptr) : nullptr;
    return root ? resolve_on_disk(path, root, true) : mem_strdup(path);
}

char *root_resolve_in_directory(const char *path, const char *directory)
{
    AUTO_FREE char *root = realpath(directory, nullptr);
    return root ? resolve_on_disk(path, root, false) : mem_strdup(path);
}
