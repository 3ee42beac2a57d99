#include "rpm_payload.h"

#include <inttypes.h>

enum {
    TAG_FILESIZES = 1028,
    TAG_FILEMODES = 1030,
    TAG_FILELINKTOS = 1036,
    TAG_FILEFLAGS = 1037,
    TAG_FILEDEVICES = 1095,
    TAG_FILEINODES = 1096,
    TAG_DIRINDEXES = 1116,
    TAG_BASENAMES = 1117,
    TAG_DIRNAMES = 1118,
    TAG_LONGFILESIZES = 5008,
};

constexpr uint32_t FLAG_GHOST = 1 << 6; /* the file is not in the payload */

#define TRUNCATION_ERROR "truncated RPM payload: unexpected end of data"

typedef struct {
    FileId inode;
    const char *directory, *basename, *link_target;
    uint64_t size; /* in the payload */
    uint16_t mode;
    bool is_linked;
    bool is_pending; /* it is expected in the rest of the payload */
} RpmFile;

typedef VEC(RpmFile) RpmFiles;

static Cursor find_array(RpmHeader header, uint32_t tag)
{
    Cursor array;
    rpm_header_find_tag(header, tag, &array);
    return array;
}

/* Returns false if an array is too short or a directory index is out of range. */
static bool read_file_list(RpmHeader header, RpmFiles *files)
{
    Cursor names, sizes;
    VEC(const char *) directories = {};
    for (uint32_t count = rpm_header_find_tag(header, TAG_DIRNAMES, &names);
         count > 0 && !names.error; count--)
        vec_push(&directories, cursor_read_string(&names));
    bool is_valid = !names.error;
    const unsigned size_width = rpm_header_find_tag(header, TAG_LONGFILESIZES, &sizes) ? 8 : 4;
    if (size_width == 4)
        sizes = find_array(header, TAG_FILESIZES);
    Cursor modes = find_array(header, TAG_FILEMODES), targets = find_array(header, TAG_FILELINKTOS),
           flags = find_array(header, TAG_FILEFLAGS), devices = find_array(header, TAG_FILEDEVICES),
           inodes = find_array(header, TAG_FILEINODES),
           indexes = find_array(header, TAG_DIRINDEXES);
    for (uint32_t count = rpm_header_find_tag(header, TAG_BASENAMES, &names); count > 0 && is_valid;
         count--) {
        const uint32_t directory_index = cursor_read_u32(&indexes);
        RpmFile file = {.inode = {cursor_read_u32(&devices), cursor_read_u32(&inodes)},
                        .basename = cursor_read_string(&names),
                        .link_target = cursor_read_string(&targets),
                        .size = cursor_read_uint(&sizes, size_width),
                        .mode = cursor_read_u16(&modes),
                        .is_pending = !(cursor_read_u32(&flags) & FLAG_GHOST)};
        is_valid = !names.error && !sizes.error && !modes.error && !indexes.error &&
                   directory_index < directories.count;
        file.directory = is_valid ? directories.items[directory_index] : "";
        if (!S_ISREG(file.mode) && !S_ISLNK(file.mode))
            file.size = 0;
        vec_push(files, file);
    }
    vec_free(&directories);
    return is_valid;
}

static int compare_inodes(const void *first, const void *second)
{
    const RpmFile *a = *(RpmFile *const *)first;
    const RpmFile *b = *(RpmFile *const *)second;
    const int order = file_id_compare(&a->inode, &b->inode);
    return order ? order : (a > b) - (a < b);
}

/* Only the last name of an inode has bytes in the payload. */
static void mark_hard_links(const RpmFiles *files)
{
    VEC(RpmFile *) sorted = {};
    vec_each (file, files)
        if (S_ISREG(file->mode) && file->is_pending && file->inode.inode != 0)
            vec_push(&sorted, file);
    if (sorted.count > 0)
        qsort((void *)sorted.items, sorted.count, sizeof(RpmFile *), compare_inodes);
    for (size_t i = 1; i < sorted.count; i++) {
        RpmFile *previous = sorted.items[i - 1], *file = sorted.items[i];
        if (file_id_compare(&previous->inode, &file->inode) == 0) {
            previous->size = 0;
            previous->is_linked = file->is_linked = true;
        }
    }
    vec_free(&sorted);
}

typedef struct {
    DecompressionStream *stream;
    uint64_t remaining; /* of the current member */
    uint8_t *buffer;
} PayloadReader;

static char *read_chunk(void *context, Bytes *chunk)
{
    PayloadReader *reader = context;
    const size_t size =
        reader->remaining < MEMBER_CHUNK_SIZE ? (size_t)reader->remaining : MEMBER_CHUNK_SIZE;
    if (!stream_copy_bytes(reader->stream, reader->buffer, size))
        return mem_strdup(TRUNCATION_ERROR);
    reader->remaining -= size;
    *chunk = (Bytes){reader->buffer, size};
    return nullptr;
}

static char *read_file(MemberList *members, PayloadReader *reader, const RpmFile *file)
{
    AUTO_FREE char *name = mem_printf("%s%s", file->directory, file->basename);
    const MemberHeader header = {.kind = S_ISREG(file->mode)   ? MEMBER_FILE
                                         : S_ISLNK(file->mode) ? MEMBER_SYMLINK
                                                               : MEMBER_SPECIAL,
                                 .name = name,
                                 .target = S_ISLNK(file->mode) ? file->link_target : nullptr,
                                 .size = file->size,
                                 .inode = file->is_linked ? file->inode : (FileId){},
                                 .is_executable = file->mode & S_IXUSR};
    reader->remaining = file->size;
    char *error = members_add(members, &header, read_chunk, reader);
    /* Skip a symlink's bytes, and the padding to a multiple of 4. */
    reader->remaining += -file->size % 4;
    for (Bytes chunk; !error && reader->remaining > 0;)
        error = read_chunk(reader, &chunk);
    return error;
}

/* A header is the magic, 8 hex digits and 2 bytes of padding. The trailer is not stripped. */
static char *read_files(MemberList *members, DecompressionStream *stream, const RpmFiles *files)
{
    constexpr size_t HEADER_SIZE = 16;
    constexpr size_t MAGIC_SIZE = sizeof RPM_STRIPPED_MAGIC - 1;
    AUTO_FREE uint8_t *buffer = mem_resize(nullptr, MEMBER_CHUNK_SIZE, 1);
    PayloadReader reader = {.stream = stream, .buffer = buffer};
    size_t pending_count = 0;
    vec_each (file, files)
        pending_count += file->is_pending;
    char *error = nullptr;
    for (; !error && pending_count > 0; pending_count--) {
        char header[HEADER_SIZE + 1] = "";
        if (!stream_copy_bytes(stream, header, HEADER_SIZE))
            return mem_strdup(TRUNCATION_ERROR);
        char *end;
        const uint64_t index = strtoull(header + MAGIC_SIZE, &end, 16);
        if (memcmp(header, RPM_STRIPPED_MAGIC, MAGIC_SIZE) != 0 || end != header + MAGIC_SIZE + 8)
            return mem_printf("corrupt RPM payload: expected the magic " RPM_STRIPPED_MAGIC
                              " and a file index, with %zu files remaining",
                              pending_count);
        if (index >= files->count || !files->items[index].is_pending)
            return mem_printf("corrupt RPM payload: the file index %" PRIu64
                              " is repeated or not in RPMTAG_BASENAMES",
                              index);
        files->items[index].is_pending = false;
        error = read_file(members, &reader, &files->items[index]);
    }
    char trailer[MAGIC_SIZE];
    if (!error && (!stream_copy_bytes(stream, trailer, MAGIC_SIZE) ||
                   memcmp(trailer, "070701", MAGIC_SIZE) != 0))
        error = mem_strdup("corrupt RPM payload: no cpio trailer follows the last file");
    return error;
}

char *rpm_payload_read_stripped(MemberList *members, RpmHeader header, DecompressionStream *stream)
{
    RpmFiles files = {};
    char *error;
    if (read_file_list(header, &files)) {
        mark_hard_links(&files);
        error = read_files(members, stream, &files);
        members_resolve_inodes(members, 0);
    } else {
        error = mem_strdup("corrupt RPM header: cannot read the file list");
    }
    vec_free(&files);
    return error;
}
