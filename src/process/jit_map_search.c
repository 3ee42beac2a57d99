/* Finds and reads the JIT maps of a process. They grow while it runs, so they are not mapped. */
#include "process/jit_map.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <unistd.h>

constexpr size_t MAX_FILE_SIZE = 1 << 30;
constexpr size_t HEADER_SIZE = 64;
constexpr size_t MAX_MAPPED_JITDUMPS = 8;

typedef struct {
    const char *path;
    /* It was not named by the user, and may be in a directory where anyone can create files. */
    bool is_discovered;
    const Target *target; /* or null */
} MapFile;

static bool has_trusted_owner(const MapFile *file, const struct stat *status)
{
    return !file->is_discovered || status->st_uid == geteuid() ||
           (file->target && file->target->has_uid && status->st_uid == file->target->uid);
}

/* Reads up to `max_size` bytes into the malloc'ed `contents`. Returns an error message, or null. */
static const char *read_map_file(const MapFile *file, size_t max_size, Bytes *contents)
{
    *contents = (Bytes){};
    /* Opening a device can have effects, and opening a FIFO can block. */
    struct stat status;
    if (stat(file->path, &status) != 0)
        return strerror(errno);
    if (!S_ISREG(status.st_mode))
        return "not a regular file";
    const int descriptor = open(file->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY |
                                                (file->is_discovered ? O_NOFOLLOW : 0));
    if (descriptor < 0)
        return strerror(errno);
    const char *error = fstat(descriptor, &status) != 0     ? strerror(errno)
                        : !has_trusted_owner(file, &status) ? "another user owns it"
                        : (uint64_t)status.st_size > MAX_FILE_SIZE
                            ? "the file exceeds the limit of 1 GiB"
                            : nullptr;
    const size_t size = error                               ? 0
                        : (size_t)status.st_size < max_size ? (size_t)status.st_size
                                                            : max_size;
    uint8_t *data = mem_resize(nullptr, size + 1, 1);
    contents->data = data;
    for (ssize_t count = 1; count > 0 && contents->size < size;) {
        count = read(descriptor, data + contents->size, size - contents->size);
        if (count < 0)
            error = strerror(errno);
        else
            contents->size += (size_t)count;
    }
    close(descriptor);
    return error;
}

static char *parse_map_file(JitMap *map, const MapFile *file)
{
    Bytes contents;
    const char *io_error = read_map_file(file, MAX_FILE_SIZE, &contents);
    char *error = io_error ? mem_strdup(io_error) : jit_map_parse(map, contents);
    free((void *)contents.data);
    return error;
}

char *jit_map_validate_file(const char *path)
{
    JitMap map = {};
    char *error = parse_map_file(&map, &(MapFile){.path = path});
    jit_map_deinit(&map);
    return error;
}

/* Returns the process id in the name of a perf map or the header of a jitdump file, or 0. */
static uint64_t get_map_pid(const char *path)
{
    const char *name = basename(path);
    if (fnmatch("perf-[0-9]*.map", name, 0) == 0)
        return strtoull(name + strlen("perf-"), nullptr, 10);
    Bytes header;
    const char *error = read_map_file(&(MapFile){.path = path}, HEADER_SIZE, &header);
    const uint32_t pid = error ? 0 : jitdump_get_pid(header);
    free((void *)header.data);
    return pid;
}

/* A map that names another process applies only if none names this one: ids differ between PID
 * namespaces. */
static void add_explicit_maps(JitMap *map, const SearchOptions *search, uint32_t pid)
{
    bool has_own_map = false;
    vec_each (path, &search->jit_maps)
        has_own_map |= get_map_pid(*path) == pid;
    vec_each (path, &search->jit_maps) {
        const uint64_t map_pid = get_map_pid(*path);
        if (!has_own_map || map_pid == 0 || map_pid == pid)
            free(parse_map_file(map, &(MapFile){.path = *path}));
    }
}

/* A JIT compiler maps its jitdump file, so that perf records the path. */
static void add_mapped_jitdumps(JitMap *map, const Target *target, const char *root)
{
    size_t count = 0;
    vec_each (mapping, &target->mappings) {
        if (mapping->file_offset != 0 || mapping->is_deleted ||
            fnmatch("jit-[0-9]*.dump", basename(mapping->path), 0) != 0 ||
            count++ >= MAX_MAPPED_JITDUMPS)
            continue;
        AUTO_FREE char *path = mem_printf("%s%s", root, mapping->path);
        free(parse_map_file(map, &(MapFile){path, true, target}));
    }
}

void jit_map_load(JitMap *map, const SearchOptions *search, uint32_t pid, const Target *target)
{
    *map = (JitMap){};
    const bool is_live = target && target->proc_directory;
    AUTO_FREE char *root = is_live ? mem_printf("%s/root", target->proc_directory) : mem_strdup("");
    AUTO_FREE char *path =
        mem_printf("%s/tmp/perf-%" PRIu32 ".map", root, is_live ? target->namespace_pid : pid);
    if (pid)
        free(parse_map_file(map, &(MapFile){path, true, target}));
    if (target)
        add_mapped_jitdumps(map, target, root);
    add_explicit_maps(map, search, pid);
    jit_map_finish(map);
}
