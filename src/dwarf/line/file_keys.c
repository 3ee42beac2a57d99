/* Gives each file of a line table a key that does not depend on how its path is spelled. */
#include "paths.h"

constexpr uint32_t FNV_PRIME = 16777619;
/* Odd, and not FNV_PRIME, or a change in one component could cancel a change in another. */
constexpr uint32_t WEIGHT_STEP = 0x2545f491;

/* Hashes the trailing components of a path. It is a weighted sum, so each directory is hashed only
 * once. */
typedef struct {
    uint32_t sum;
    uint32_t weight;     /* of the preceding component */
    uint32_t name_hash;  /* of the basename, or 0 */
    size_t parent_count; /* ".." components that have yet to cancel a name */
    bool is_absolute;
} PathHash;

static PathHash prepend_component(PathHash hash, const char *name, size_t length)
{
    uint32_t component_hash = 1;
    for (size_t i = 0; i < length; i++)
        component_hash = (component_hash ^ (uint8_t)name[i]) * FNV_PRIME;
    return (PathHash){hash.sum + hash.weight * component_hash, hash.weight * WEIGHT_STEP,
                      .name_hash = hash.name_hash ? hash.name_hash : component_hash};
}

static PathHash prepend_path(PathHash hash, const char *path)
{
    for (size_t end = strlen(path); end > 0;) {
        size_t start = end;
        while (start > 0 && path[start - 1] != '/' && path[start - 1] != '\\')
            start--;
        const size_t length = end - start;
        if (length <= 2 && strncmp(path + start, "..", length) == 0)
            hash.parent_count += length == 2;
        else if (hash.parent_count > 0)
            hash.parent_count--;
        else
            hash = prepend_component(hash, path + start, length);
        end = start ? start - 1 : 0;
    }
    hash.is_absolute = !path_is_relative(path);
    return hash;
}

static PathHash hash_directory(const PathTables *paths, uint64_t index, const char *comp_dir,
                               size_t parent_count)
{
    /* In version 5, directory 0 repeats the unit's. */
    const char *path = index == 0 && comp_dir ? "" : paths->directories.items[index].path;
    PathHash hash = {.weight = 1, .parent_count = parent_count};
    if (!path)
        return hash;
    hash = prepend_path(hash, path);
    if (!hash.is_absolute && comp_dir) {
        hash = prepend_path(hash, comp_dir);
        hash.is_absolute = true;
    }
    return hash;
}

/* `directories` caches the hash of each directory; entries not yet computed are zero. */
static FileKey compute_file_key(const PathEntry *file, const PathTables *paths,
                                const char *comp_dir, PathHash *directories)
{
    if (!file->path || file->directory >= paths->directories.count)
        return UNKNOWN_FILE;
    PathHash hash = prepend_path((PathHash){.weight = 1}, file->path);
    if (!hash.is_absolute) {
        PathHash *cached = &directories[file->directory];
        if (cached->weight == 0)
            *cached = hash_directory(paths, file->directory, comp_dir, 0);
        const PathHash directory_hash =
            hash.parent_count ? hash_directory(paths, file->directory, comp_dir, hash.parent_count)
                              : *cached;
        if (!directory_hash.is_absolute)
            return UNKNOWN_FILE;
        hash.sum += hash.weight * directory_hash.sum;
        hash.name_hash = hash.name_hash ? hash.name_hash : directory_hash.name_hash;
    }
    return (hash.name_hash & 0xffff0000) | hash.sum * FNV_PRIME >> 16;
}

FileKey *file_keys_make(const PathTables *paths, size_t first_file, const char *comp_dir)
{
    AUTO_FREE PathHash *directories = mem_alloc(paths->directories.count, sizeof *directories);
    FileKey *keys = mem_alloc(paths->files.count + 1, sizeof *keys);
    for (size_t i = first_file; i < paths->files.count; i++)
        keys[i] = compute_file_key(&paths->files.items[i], paths, comp_dir, directories);
    return keys;
}
