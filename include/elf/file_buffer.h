/* The contents of a regular file. If the file is modified while it is mapped, the program exits
 * with status 2. */
#pragma once

#include "base/cursor.h"
#include "elf/file_id.h"

#include <sys/stat.h>

constexpr uint64_t WHOLE_FILE = UINT64_MAX;

typedef struct FileBuffer {
    Bytes bytes;
    FileId id; /* zero for a copy */
    char *path;
    struct timespec mtime;
    bool is_mapped;
    struct FileBuffer *previous, *next; /* list of mapped files */
} FileBuffer;

static inline FileId file_id_from_stat(const struct stat *status)
{
    return (FileId){status->st_dev, status->st_ino};
}

/* For tsearch and qsort: takes two FileIds, or structs that start with one. */
int file_id_compare(const void *a, const void *b);

/* Opens a regular or spooled file. On failure returns null, with a malloc'ed message in `*error`.
 */
[[nodiscard]] FileBuffer *file_buffer_open(const char *path, char **error);
/* For an archive member: loads at least `size` bytes at `offset`, and sets `*part` to them. */
[[nodiscard]] FileBuffer *file_buffer_open_part(const char *path, uint64_t offset, uint64_t size,
                                                Bytes *part, char **error);
/* Copies `bytes` into a buffer that has no backing file. */
[[nodiscard]] FileBuffer *file_buffer_copy_bytes(Bytes bytes);
void file_buffer_close(FileBuffer *buffer); /* `buffer` may be null */

/* Evicts the pages of `part` (MADV_DONTNEED), if `buffer` maps them. */
void file_buffer_evict_pages(const FileBuffer *buffer, Bytes part);
