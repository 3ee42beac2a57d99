#include "archive_reader.h"

#include "libarchive.h"

#include <locale.h>

constexpr size_t TAR_BLOCK_SIZE = 512;
constexpr unsigned MAX_CPIO_RESTARTS = 8;

typedef struct {
    MemberList *members;
    FormatKind kind;
    const Libarchive *library;
    struct archive *archive;
    struct archive_entry *entry;
    uint8_t *buffer;
    uint64_t data_end; /* the offset after the bytes of the last member */
} ArchiveReader;

static char *read_member_chunk(void *context, Bytes *chunk)
{
    const ArchiveReader *reader = context;
    const Libarchive *library = reader->library;
    *chunk = (Bytes){};
    /* libarchive 3.6 fails on an empty zip member with LZMA compression. */
    if (library->entry_size(reader->entry) == 0 &&
        strstr(library->format_name(reader->archive), "lzma"))
        return nullptr;
    const la_ssize_t size = library->read_data(reader->archive, reader->buffer, MEMBER_CHUNK_SIZE);
    if (size < 0)
        return libarchive_format_error(reader->archive);
    *chunk = (Bytes){reader->buffer, (size_t)size};
    return nullptr;
}

static char *read_member(ArchiveReader *reader)
{
    const Libarchive *library = reader->library;
    struct archive_entry *entry = reader->entry;
    const mode_t type = library->entry_filetype(entry);
    const char *symlink_target = library->entry_symlink(entry);
    const char *hardlink_target = library->entry_hardlink(entry);
    MemberHeader header = {.kind = type == AE_IFDIR ? MEMBER_DIRECTORY : MEMBER_SPECIAL,
                           .name = library->entry_pathname(entry),
                           .size = (uint64_t)library->entry_size(entry),
                           .is_executable = library->entry_perm(entry) & S_IXUSR,
                           .is_ambiguous = reader->kind == FORMAT_ZIP};
    if (!header.name)
        return mem_strdup("corrupt archive: cannot read the name of a member");
    const bool is_tar_link = hardlink_target && reader->kind == FORMAT_TAR;
    if (symlink_target && *symlink_target) {
        header.kind = MEMBER_SYMLINK;
        header.target = symlink_target;
    } else if (is_tar_link && header.size == 0) {
        header.kind = MEMBER_HARD_LINK;
        header.target = hardlink_target;
    } else if (type == AE_IFREG || is_tar_link) {
        header.kind = MEMBER_FILE;
        if (reader->kind == FORMAT_CPIO && library->entry_nlink(entry) > 1)
            header.inode =
                (FileId){library->entry_dev(entry), (uint64_t)library->entry_ino64(entry) + 1};
    }
    reader->data_end = (uint64_t)library->filter_bytes(reader->archive, 0) + header.size;
    return members_add(reader->members, &header, read_member_chunk, reader);
}

/* libarchive returns ARCHIVE_WARN both for a name in another encoding and for a corrupt header. */
static bool is_status_acceptable(const ArchiveReader *reader, int status)
{
    const char *warning = reader->library->error_string(reader->archive);
    return status == ARCHIVE_OK ||
           (status == ARCHIVE_WARN && warning && strstr(warning, "convert"));
}

static char *read_members(ArchiveReader *reader, void *source, archive_read_callback *callback)
{
    const Libarchive *library = reader->library;
    if (library->read_open(reader->archive, source, nullptr, callback, nullptr) != ARCHIVE_OK)
        return libarchive_format_error(reader->archive);
    /* libarchive converts names to the thread's locale. In UTF-8 it normalizes them, which merges
     * distinct names. In "C" it returns those of a tar unchanged, but drops those of a zip. */
    const locale_t locale =
        newlocale(LC_CTYPE_MASK, reader->kind == FORMAT_ZIP ? "C.UTF-8" : "C", (locale_t)0);
    const locale_t previous_locale = uselocale(locale);
    char *error = nullptr;
    for (int status; !error && (status = library->read_next_header(reader->archive,
                                                                   &reader->entry)) != ARCHIVE_EOF;)
        error = is_status_acceptable(reader, status) ? read_member(reader)
                                                     : libarchive_format_error(reader->archive);
    uselocale(previous_locale);
    if (locale)
        freelocale(locale);
    return error;
}

static bool reader_init(ArchiveReader *reader, MemberList *members, FormatKind kind)
{
    *reader = (ArchiveReader){.members = members, .kind = kind, .library = libarchive_get_api()};
    if (!reader->library)
        return false;
    reader->archive = reader->library->read_new();
    if (!reader->archive)
        mem_exit_out_of_memory();
    reader->buffer = mem_resize(nullptr, MEMBER_CHUNK_SIZE, 1);
    return true;
}

static void reader_deinit(const ArchiveReader *reader)
{
    reader->library->read_free(reader->archive);
    free(reader->buffer);
}

/* A chunk is consumed only when libarchive requests the next, since the archive may end in it. */
typedef struct {
    DecompressionStream *stream;
    uint64_t chunk_offset; /* from the start of the archive */
    size_t chunk_size;
    bool needs_padding; /* to a multiple of TAR_BLOCK_SIZE */
} StreamSource;

static la_ssize_t read_stream_callback(struct archive *archive, void *context, const void **data)
{
    (void)archive;
    static const uint8_t padding[TAR_BLOCK_SIZE];
    StreamSource *source = context;
    stream_consume(source->stream, source->chunk_size);
    source->chunk_offset += source->chunk_size;
    Bytes bytes = stream_peek_chunk(source->stream);
    source->chunk_size = bytes.size;
    if (bytes.size == 0 && source->needs_padding) {
        source->needs_padding = false;
        bytes = (Bytes){padding, (size_t)(-source->chunk_offset % TAR_BLOCK_SIZE)};
    }
    *data = bytes.data;
    return stream_get_error(source->stream) ? ARCHIVE_FATAL : (la_ssize_t)bytes.size;
}

/* libarchive accepts a tar archive that is truncated at a member boundary. */
static bool has_end_of_archive_marker(const ArchiveReader *reader)
{
    return reader->library->filter_bytes(reader->archive, 0) >=
           reader->library->read_header_position(reader->archive) + (int)TAR_BLOCK_SIZE;
}

static char *read_tar(MemberList *members, DecompressionStream *stream, bool is_layer)
{
    ArchiveReader reader;
    if (!reader_init(&reader, members, FORMAT_TAR))
        return mem_strdup(LIBARCHIVE_LOAD_ERROR);
    reader.library->read_support_format_tar(reader.archive);
    /* Otherwise a zeroed header would end the archive. */
    reader.library->read_set_options(reader.archive, "tar:read_concatenated_archives");
    StreamSource source = {.stream = stream, .needs_padding = is_layer};
    char *error = read_members(&reader, &source, read_stream_callback);
    if (!error && !has_end_of_archive_marker(&reader)) {
        if (!is_layer)
            error = mem_strdup("truncated tar archive: the end-of-archive marker is missing");
        else if (reader.data_end > source.chunk_offset + source.chunk_size)
            error = mem_strdup("truncated tar archive: the last member is incomplete");
    }
    reader_deinit(&reader);
    return error;
}

/* Consumes one archive, up to the end of its trailer. */
static char *read_one_cpio(MemberList *members, DecompressionStream *stream)
{
    ArchiveReader reader;
    if (!reader_init(&reader, members, FORMAT_CPIO))
        return mem_strdup(LIBARCHIVE_LOAD_ERROR);
    reader.library->read_support_format_cpio(reader.archive);
    const size_t first_index = members->count;
    StreamSource source = {.stream = stream};
    char *error = read_members(&reader, &source, read_stream_callback);
    const uint64_t size_in_chunk =
        (uint64_t)reader.library->filter_bytes(reader.archive, 0) - source.chunk_offset;
    if (!error && size_in_chunk > source.chunk_size)
        error = mem_strdup("corrupt cpio archive: cannot locate the end of its trailer");
    if (!error)
        stream_consume(stream, (size_t)size_in_chunk);
    members_resolve_inodes(members, first_index);
    reader_deinit(&reader);
    return error;
}

/* Returns the next chunk, which starts with a nonzero byte or is empty. */
static Bytes skip_padding(DecompressionStream *stream)
{
    for (;;) {
        const Bytes chunk = stream_peek_chunk(stream);
        size_t count = 0;
        while (count < chunk.size && chunk.data[count] == 0)
            count++;
        if (count == 0)
            return chunk;
        stream_consume(stream, count);
    }
}

static char *read_cpio_sequence(MemberList *members, DecompressionStream *stream,
                                unsigned restart_count);

/* The rest of `stream` may be compressed, so it becomes the input of another stream. */
static char *read_cpio_remainder(MemberList *members, DecompressionStream *stream,
                                 unsigned restart_count)
{
    if (restart_count > MAX_CPIO_RESTARTS)
        return mem_strdup("the number of compressed cpio archives that follow an uncompressed one "
                          "exceeds the limit of 8");
    SpoolEntry remainder = {};
    char *error = stream_spool(stream, &remainder);
    FileBuffer *buffer =
        error ? nullptr : file_buffer_open(spool_add_anonymous_file(&remainder), &error);
    if (!buffer)
        return error;
    DecompressionStream *inner = stream_open(buffer, buffer->bytes, &members->quota->stream_bytes);
    const Bytes head = skip_padding(inner);
    const FormatKind kind = format_detect(head).kind;
    if (kind == FORMAT_CPIO || kind == FORMAT_COMPRESSED)
        error = read_cpio_sequence(members, inner, restart_count);
    else if (head.size > 0)
        error = mem_strdup("unsupported or corrupt data after the cpio trailer: expected another "
                           "cpio archive, plain or in gzip, xz, zstd, bzip2, lz4 or lzma");
    error = stream_finish(inner, error);
    file_buffer_close(buffer);
    return error;
}

/* The kernel's Documentation/driver-api/early-userspace/buffer-format.rst: an initramfs is any
 * sequence of zeros, cpio archives and compressed cpio archives. */
static char *read_cpio_sequence(MemberList *members, DecompressionStream *stream,
                                unsigned restart_count)
{
    char *error = restart_count == 0 ? read_one_cpio(members, stream) : nullptr;
    for (Bytes head; !error && (head = skip_padding(stream)).size > 0;)
        error = head.data[0] == '0' ? read_one_cpio(members, stream)
                                    : read_cpio_remainder(members, stream, restart_count + 1);
    return error;
}

char *archive_reader_read_stream(MemberList *members, DecompressionStream *stream, FormatKind kind)
{
    return kind == FORMAT_TAR ? read_tar(members, stream, false)
                              : read_cpio_sequence(members, stream, 0);
}

char *archive_reader_read_tar(MemberList *members, const FileBuffer *buffer, Bytes bytes)
{
    DecompressionStream *stream = stream_open(buffer, bytes, &members->quota->stream_bytes);
    return stream_finish(stream, read_tar(members, stream, false));
}

char *archive_reader_read_layer(MemberList *members, const FileBuffer *buffer)
{
    DecompressionStream *stream = stream_open(buffer, buffer->bytes, &members->quota->stream_bytes);
    const bool is_empty = stream_peek_chunk(stream).size == 0;
    return stream_finish(stream, is_empty ? nullptr : read_tar(members, stream, true));
}

typedef struct {
    const FileBuffer *buffer;
    Bytes bytes;
    size_t offset;
    size_t resident_size;
} ZipSource;

static la_ssize_t read_zip_callback(struct archive *archive, void *context, const void **data)
{
    (void)archive;
    constexpr size_t MAX_RESIDENT_SIZE = 4 << 20;
    constexpr size_t MAX_EXTENSION = 32;
    ZipSource *source = context;
    const uint8_t *start = source->bytes.data + source->offset;
    const size_t remaining = source->bytes.size - source->offset;
    size_t size = remaining;
    if (remaining > MEMBER_CHUNK_SIZE + MAX_EXTENSION) {
        /* libarchive 3.6 fails if a chunk ends in LZMA's end marker, so extend it to a header. */
        const bool is_near_header = memmem(start + MEMBER_CHUNK_SIZE, MAX_EXTENSION, "PK", 2);
        size = MEMBER_CHUNK_SIZE + (is_near_header ? MAX_EXTENSION : 0);
    }
    source->resident_size += size;
    if (source->resident_size > MAX_RESIDENT_SIZE) {
        file_buffer_evict_pages(source->buffer, source->bytes);
        source->resident_size = 0;
    }
    *data = start;
    source->offset += size;
    return (la_ssize_t)size;
}

static la_int64_t seek_zip_callback(struct archive *archive, void *context, la_int64_t offset,
                                    int whence)
{
    (void)archive;
    ZipSource *source = context;
    const size_t size = source->bytes.size;
    const size_t base = whence == SEEK_SET ? 0 : whence == SEEK_CUR ? source->offset : size;
    const uint64_t target = base + (uint64_t)offset;
    if (target > size)
        return ARCHIVE_FATAL;
    source->offset = (size_t)target;
    return (la_int64_t)target;
}

constexpr size_t ZIP_END_RECORD_SIZE = 22;

typedef struct {
    Bytes without_comment; /* empty if there is no end of central directory record */
    size_t prefix_size;    /* of the data before the archive's offset 0 */
} ZipExtent;

/* libarchive searches only 16 KiB for the end of central directory record: APPNOTE.TXT, 4.3.16. */
static ZipExtent find_zip_extent(Bytes bytes)
{
    constexpr uint32_t SIGNATURE = 0x06054b50;
    for (size_t length = 0; length <= UINT16_MAX && length + ZIP_END_RECORD_SIZE <= bytes.size;
         length++) {
        const size_t offset = bytes.size - length - ZIP_END_RECORD_SIZE;
        Cursor record = cursor_create(bytes, offset, false);
        if (cursor_read_u32(&record) != SIGNATURE)
            continue;
        cursor_skip(&record, 4 * sizeof(uint16_t));
        const uint64_t directory_size = cursor_read_u32(&record);
        const uint64_t directory_end = directory_size + cursor_read_u32(&record);
        if (cursor_read_u16(&record) == length)
            return (ZipExtent){{bytes.data, bytes.size - length},
                               directory_end < offset ? offset - (size_t)directory_end : 0};
    }
    return (ZipExtent){};
}

/* Uses the central directory, so that a truncated file is detected. */
static char *read_one_zip(MemberList *members, const FileBuffer *buffer, Bytes bytes)
{
    ArchiveReader reader;
    if (!reader_init(&reader, members, FORMAT_ZIP))
        return mem_strdup(LIBARCHIVE_LOAD_ERROR);
    reader.library->read_support_format_zip_seekable(reader.archive);
    reader.library->read_set_seek_callback(reader.archive, seek_zip_callback);
    ZipSource source = {.buffer = buffer, .bytes = bytes};
    char *error = read_members(&reader, &source, read_zip_callback);
    reader_deinit(&reader);
    return error;
}

/* Of concatenated archives, a streaming extractor reads the first and a seeking one the last. */
char *archive_reader_read_zip(MemberList *members, const FileBuffer *buffer)
{
    ZipExtent extent = find_zip_extent(buffer->bytes);
    char *error = read_one_zip(
        members, buffer, extent.without_comment.size ? extent.without_comment : buffer->bytes);
    while (!error) {
        extent = find_zip_extent((Bytes){buffer->bytes.data, extent.prefix_size});
        if (extent.without_comment.size == 0)
            break;
        error = package_quota_charge_members(members->quota, 1);
        if (!error)
            error = read_one_zip(members, buffer, extent.without_comment);
    }
    return error;
}
