#include "elf/spool.h"

#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <search.h>
#include <unistd.h>

constexpr uint64_t SPOOL_DEVICE = UINT64_MAX;

constexpr size_t BLOCK_SIZE = 4096;

/* Global, like the file system that it extends. */
static struct {
    unsigned reference_count;
    void *entries; /* a tsearch tree, by path */
    int descriptor;
    uint64_t end;
    uint64_t last_inode;
} spool = {.descriptor = -1};

static int compare_paths(const void *a, const void *b)
{
    return strcmp(((const SpoolEntry *)a)->path, ((const SpoolEntry *)b)->path);
}

static void entry_free(void *pointer)
{
    SpoolEntry *entry = pointer;
    free(entry->path);
    free(entry->display_path);
    free(entry->link_target);
    free(entry);
}

void spool_retain(void)
{
    spool.reference_count++;
}

void spool_release(void)
{
    if (--spool.reference_count > 0)
        return;
    tdestroy(spool.entries, entry_free);
    if (spool.descriptor >= 0)
        close(spool.descriptor);
    spool = (typeof(spool)){.descriptor = -1};
}

static SpoolEntry *find_entry(const char *path)
{
    const SpoolEntry key = {.path = (char *)path};
    SpoolEntry **entry = tfind(&key, &spool.entries, compare_paths);
    return entry ? *entry : nullptr;
}

SpoolEntry *spool_get_or_add_entry(const char *path, const char *display_path)
{
    SpoolEntry *entry = find_entry(path);
    if (entry)
        return entry;
    entry = mem_alloc(1, sizeof *entry);
    *entry = (SpoolEntry){.path = mem_strdup(path), .display_path = mem_strdup(display_path)};
    if (!tsearch(entry, &spool.entries, compare_paths))
        mem_exit_out_of_memory();
    return entry;
}

void spool_begin_file(SpoolEntry *file)
{
    const uint64_t page_size = (uint64_t)sysconf(_SC_PAGESIZE);
    free(file->link_target);
    *file = (SpoolEntry){.path = file->path,
                         .display_path = file->display_path,
                         .member_offsets = file->member_offsets,
                         .has_contents = true,
                         .id = {SPOOL_DEVICE, ++spool.last_inode},
                         .offset = (spool.end + page_size - 1) / page_size * page_size};
}

/* /tmp is often a tmpfs. */
static const char *get_temporary_directory(void)
{
    const char *directory = getenv("TMPDIR");
    return directory && *directory ? directory : "/var/tmp";
}

static bool create_spool_file(void)
{
    AUTO_FREE char *path = mem_printf("%s/dwlint-XXXXXX", get_temporary_directory());
    spool.descriptor = mkostemp(path, O_CLOEXEC);
    return spool.descriptor >= 0 && unlink(path) == 0;
}

static char *format_write_error(void)
{
    return mem_printf("cannot write a temporary file in %s: %s; set TMPDIR to another directory",
                      get_temporary_directory(), strerror(errno));
}

static bool is_zero(Bytes bytes)
{
    return bytes.data[0] == 0 && memcmp(bytes.data, bytes.data + 1, bytes.size - 1) == 0;
}

/* Returns the length of the leading run of blocks that are all zero (if `is_zero_run`) or not. */
static size_t get_run_length(Bytes bytes, uint64_t offset, bool is_zero_run)
{
    size_t length = 0;
    while (length < bytes.size) {
        const size_t capacity = BLOCK_SIZE - (offset + length) % BLOCK_SIZE,
                     remaining = bytes.size - length;
        const Bytes block = {bytes.data + length, remaining < capacity ? remaining : capacity};
        if (is_zero(block) != is_zero_run)
            break;
        length += block.size;
    }
    return length;
}

/* Zero blocks become holes in a sparse file, since a core dump is mostly zeros. */
char *spool_append(SpoolEntry *file, Bytes bytes)
{
    if (spool.descriptor < 0 && !create_spool_file())
        return format_write_error();
    bool ends_in_hole = false;
    while (bytes.size > 0) {
        const uint64_t offset = file->offset + file->size;
        ssize_t count = (ssize_t)get_run_length(bytes, offset, true);
        ends_in_hole = count > 0;
        if (!ends_in_hole)
            count = pwrite(spool.descriptor, bytes.data, get_run_length(bytes, offset, false),
                           (off_t)offset);
        if (count < 0)
            return format_write_error();
        bytes = (Bytes){bytes.data + count, bytes.size - (size_t)count};
        file->size += (uint64_t)count;
        spool.end = file->offset + file->size;
    }
    return ends_in_hole && ftruncate(spool.descriptor, (off_t)spool.end) != 0 ? format_write_error()
                                                                              : nullptr;
}

void spool_share_contents(SpoolEntry *link, const SpoolEntry *file)
{
    link->has_contents = true;
    link->is_executable = file->is_executable;
    link->id = file->id;
    link->offset = file->offset;
    link->size = file->size;
}

const char *spool_add_anonymous_file(const SpoolEntry *file)
{
    /* /dev/null is not a directory, so no file on disk has this path. */
    AUTO_FREE char *path = mem_printf("/dev/null/%" PRIu64, file->id.inode);
    SpoolEntry *entry = spool_get_or_add_entry(path, path);
    spool_share_contents(entry, file);
    return entry->path;
}

bool spool_is_empty(void)
{
    return !spool.entries;
}

const SpoolEntry *spool_find(const char *path)
{
    return find_entry(path);
}

const SpoolEntry *spool_find_file(const char *path)
{
    const SpoolEntry *entry = find_entry(path);
    return entry && entry->has_contents ? entry : nullptr;
}

const char *spool_get_display_path(const char *path)
{
    const SpoolEntry *entry = find_entry(path);
    return entry ? entry->display_path : path;
}

int spool_get_descriptor(void)
{
    return spool.descriptor;
}

MemberOffsets spool_get_member_offsets(const char *path)
{
    const SpoolEntry *entry = find_entry(path);
    return entry ? entry->member_offsets : (MemberOffsets){};
}

typedef struct {
    void (*visit)(void *context, const SpoolEntry *entry);
    void *context;
} EntryVisitor;

static void visit_node(const void *node, VISIT order, void *context)
{
    const EntryVisitor *visitor = context;
    if (order == postorder || order == leaf) /* <search.h> calls the in-order visit postorder */
        visitor->visit(visitor->context, *(const SpoolEntry *const *)node);
}

void spool_visit_entries(void (*visit)(void *context, const SpoolEntry *entry), void *context)
{
    twalk_r(spool.entries, visit_node, &(EntryVisitor){visit, context});
}
