/*
 * A source file has three keys in the InputFileIndex: its installed path, the directory of its
 * package, and its basename after a slash. No key of a debug file starts with a slash.
 */
#include "input/shipped_sources.h"

#include "file_search.h"
#include "members.h"

#define SOURCE_ROOT "/usr/src/debug/"

constexpr size_t MAX_SAME_BASENAME_COUNT = 256;

static bool is_below_source_root(const char *path)
{
    return strncmp(path, SOURCE_ROOT, strlen(SOURCE_ROOT)) == 0;
}

/* Returns, for example, "/usr/src/debug/example-1.0/". `path` must be below SOURCE_ROOT. */
static char *make_directory_key(const char *path)
{
    const size_t length = strlen(SOURCE_ROOT) + strcspn(path + strlen(SOURCE_ROOT), "/");
    return mem_printf("%.*s/", (int)length, path);
}

void shipped_sources_add(InputFileIndex *file_index, const char *path)
{
    if (!strstr(path, &SOURCE_ROOT[1]))
        return;
    AUTO_FREE char *absolute_path = path_normalize(path);
    const char *installed_path = strstr(absolute_path, SOURCE_ROOT);
    if (!installed_path)
        return;
    AUTO_FREE char *directory_key = make_directory_key(installed_path);
    file_index_add(file_index, installed_path, "");
    file_index_add(file_index, directory_key, "");
    file_index_add(file_index, strrchr(installed_path, '/'), installed_path);
    file_index->has_sources = true;
}

bool binary_has_shipped_sources(const Binary *binary)
{
    return binary->store->file_index && binary->store->file_index->has_sources;
}

/* Returns the first installed path that ends with `suffix`, which starts with a slash; or null. */
static const char *find_by_suffix(const InputFileIndex *file_index, const char *suffix)
{
    for (size_t i = 0; i < MAX_SAME_BASENAME_COUNT; i++) {
        const char *path = file_index_find(file_index, strrchr(suffix, '/'), i);
        if (!path || (strlen(path) >= strlen(suffix) &&
                      strcmp(path + strlen(path) - strlen(suffix), suffix) == 0))
            return path;
    }
    return nullptr;
}

ShippedSource binary_find_shipped_source(const Binary *binary, const char *path,
                                         const char *comp_dir)
{
    if (!binary_has_shipped_sources(binary))
        return (ShippedSource){};
    const InputFileIndex *file_index = binary->store->file_index;
    AUTO_FREE char *normalized = path_normalize(path);
    if (is_below_source_root(normalized)) {
        AUTO_FREE char *directory_key = make_directory_key(normalized);
        if (file_index_find(file_index, normalized, 0))
            return (ShippedSource){.state = SHIPPED_SOURCE_FOUND};
        return (ShippedSource){.state = file_index_find(file_index, directory_key, 0)
                                            ? SHIPPED_SOURCE_ABSENT
                                            : SHIPPED_SOURCE_UNRELATED};
    }
    /* A path that was not rewritten still has the shipped file's name relative to `comp_dir`. */
    AUTO_FREE char *directory = path_normalize(comp_dir ? comp_dir : "");
    const size_t length = strlen(directory);
    const bool is_in_build_directory =
        path[0] == '/' && strncmp(normalized, directory, length) == 0 && normalized[length] == '/';
    const char *installed_path =
        is_in_build_directory ? find_by_suffix(file_index, normalized + length) : nullptr;
    return (ShippedSource){installed_path ? SHIPPED_SOURCE_ELSEWHERE : SHIPPED_SOURCE_UNRELATED,
                           installed_path};
}
