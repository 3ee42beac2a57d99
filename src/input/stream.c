/*
 * A stream is a sequence of frames, each in any compression format, with optional zero padding
 * between them. libarchive decodes only bzip2, lz4, lzip and lzma: it does not verify gzip's
 * checksum, limits zstd's window to 128 MiB, and cannot report where an xz stream ends.
 */
#include "input/stream.h"

#include "base/memory.h"
#include "elf/format.h"
#include "libarchive.h"

#include <isa-l/igzip_lib.h>
#include <lzma.h>
#define ZLIB_CONST
#include <zstd.h>
#include <zstd_errors.h>

constexpr size_t CHUNK_SIZE = 128 << 10;
constexpr uint32_t LZ4_LEGACY_MAGIC = 0x184c2102;
constexpr uint32_t LZ4_MAX_LEGACY_BLOCK_SIZE = (8 << 20) + (8 << 20) / 255 + 16;

struct DecompressionStream {
    const FileBuffer *file_buffer;
    Bytes input;
    size_t offset, evicted_offset; /* in `input` */
    size_t frame_start, frame_end; /* `frame_end` is input.size if it is not known in advance */
    uint64_t *quota;
    Compression compression; /* of the current frame; COMPRESSION_NONE for the rest of `input` */
    bool is_between_frames;
    struct inflate_state *gzip;
    lzma_stream xz;
    ZSTD_DStream *zstd;
    struct archive *reader;
    uint8_t *buffer;
    size_t chunk_size; /* initially small, since most files are skipped after format detection */
    Bytes peeked;
    char *error;
};

/* Returns the next input bytes of the frame without consuming them. */
static Bytes peek_input(DecompressionStream *stream)
{
    if (stream->offset >= stream->evicted_offset + CHUNK_SIZE) {
        /* Chunks are not page-aligned, and the kernel also maps the pages around a faulting one. */
        const size_t start =
            stream->evicted_offset < CHUNK_SIZE ? 0 : stream->evicted_offset - CHUNK_SIZE;
        file_buffer_evict_pages(stream->file_buffer,
                                (Bytes){stream->input.data + start, stream->offset - start});
        stream->evicted_offset = stream->offset;
    }
    const size_t remaining = stream->frame_end - stream->offset;
    return (Bytes){stream->input.data + stream->offset,
                   remaining < CHUNK_SIZE ? remaining : CHUNK_SIZE};
}

static Bytes read_input(DecompressionStream *stream)
{
    const Bytes bytes = peek_input(stream);
    stream->offset += bytes.size;
    return bytes;
}

static la_ssize_t read_callback(struct archive *reader, void *stream, const void **data)
{
    (void)reader;
    const Bytes bytes = read_input(stream);
    *data = bytes.data;
    return (la_ssize_t)bytes.size;
}

/* libarchive stops at an empty lz4 frame and discards what follows the last, so it receives one
 * frame at a time: "LZ4 Frame Format Description". */
static size_t find_lz4_frame_end(const DecompressionStream *stream)
{
    enum {
        HAS_DICTIONARY = 1,
        HAS_CHECKSUM = 4,
        HAS_SIZE = 8,
        HAS_BLOCK_CHECKSUMS = 16
    };
    Cursor cursor = cursor_create(stream->input, stream->offset, false);
    const bool is_legacy = cursor_read_u32(&cursor) == LZ4_LEGACY_MAGIC;
    const unsigned flags = is_legacy ? 0 : cursor_read_u8(&cursor);
    if (!is_legacy)
        cursor_skip(&cursor, 2 + (flags & HAS_SIZE ? 8U : 0) + (flags & HAS_DICTIONARY ? 4U : 0));
    for (size_t evicted_offset = stream->offset; !cursor_is_done(&cursor);) {
        const size_t offset = (size_t)cursor_get_offset(&cursor);
        const uint32_t size = cursor_read_u32(&cursor);
        if (is_legacy && (size == 0 || size > LZ4_MAX_LEGACY_BLOCK_SIZE))
            return offset;
        if (size == 0) {
            cursor_skip(&cursor, flags & HAS_CHECKSUM ? 4 : 0);
            break;
        }
        cursor_skip(&cursor, (size & INT32_MAX) + (flags & HAS_BLOCK_CHECKSUMS ? 4U : 0U));
        if (offset - evicted_offset > 8 * CHUNK_SIZE) {
            file_buffer_evict_pages(stream->file_buffer, stream->input);
            evicted_offset = offset;
        }
    }
    return cursor.error ? stream->input.size : (size_t)cursor_get_offset(&cursor);
}

static int enable_filter(const Libarchive *library, struct archive *reader, Compression compression)
{
    switch (compression) {
    case COMPRESSION_BZIP2:
        return library->read_support_filter_bzip2(reader);
    case COMPRESSION_LZ4:
        return library->read_support_filter_lz4(reader);
    case COMPRESSION_LZIP:
        return library->read_support_filter_lzip(reader);
    default:
        return library->read_support_filter_lzma(reader);
    }
}

static void close_reader(DecompressionStream *stream)
{
    const Libarchive *library = libarchive_get_api();
    stream->offset = stream->frame_start + (size_t)library->filter_bytes(stream->reader, -1);
    stream->is_between_frames = true;
    library->read_free(stream->reader);
    stream->reader = nullptr;
}

static char *open_reader(DecompressionStream *stream)
{
    const Libarchive *library = libarchive_get_api();
    if (!library)
        return mem_strdup(LIBARCHIVE_LOAD_ERROR);
    if (stream->compression == COMPRESSION_LZ4)
        stream->frame_end = find_lz4_frame_end(stream);
    if (stream->frame_end - stream->offset == sizeof LZ4_LEGACY_MAGIC &&
        stream->input.data[stream->offset] == (uint8_t)LZ4_LEGACY_MAGIC) {
        stream->offset = stream->frame_end;
        stream->is_between_frames = true;
        return nullptr;
    }
    struct archive *reader = stream->reader = library->read_new();
    if (!reader)
        mem_exit_out_of_memory();
    /* ARCHIVE_WARN here means that libarchive would run an external decompressor. */
    if (enable_filter(library, reader, stream->compression) != ARCHIVE_OK)
        return mem_strdup("libarchive was built without support for this compression format: "
                          "decompress the file first");
    library->read_support_format_raw(reader);
    library->read_support_format_empty(reader);
    struct archive_entry *entry;
    if (library->read_open(reader, stream, nullptr, read_callback, nullptr) != ARCHIVE_OK)
        return libarchive_format_error(reader);
    if (library->filter_count(reader) < 2)
        return mem_strdup("corrupt or truncated: cannot read the compression header");
    const int status = library->read_next_header(reader, &entry);
    if (status == ARCHIVE_EOF)
        close_reader(stream);
    return status < ARCHIVE_OK ? libarchive_format_error(reader) : nullptr;
}

static void init_decoder(DecompressionStream *stream)
{
    switch (stream->compression) {
    case COMPRESSION_NONE:
        break;
    case COMPRESSION_GZIP:
        if (!stream->gzip)
            stream->gzip = mem_resize(nullptr, 1, sizeof *stream->gzip);
        isal_inflate_init(stream->gzip);
        stream->gzip->crc_flag = ISAL_GZIP;
        break;
    case COMPRESSION_XZ:
        if (lzma_stream_decoder(&stream->xz, UINT64_MAX, 0) != LZMA_OK)
            mem_exit_out_of_memory();
        break;
    case COMPRESSION_ZSTD:
        if (!stream->zstd && !(stream->zstd = ZSTD_createDStream()))
            mem_exit_out_of_memory();
        ZSTD_DCtx_setParameter(stream->zstd, ZSTD_d_windowLogMax,
                               ZSTD_dParam_getBounds(ZSTD_d_windowLogMax).upperBound);
        break;
    default:
        stream->error = open_reader(stream);
    }
}

/* Only the cpio archives of an initramfs may follow a frame uncompressed. */
static void begin_frame(DecompressionStream *stream)
{
    stream->frame_end = stream->input.size;
    Bytes head;
    while ((head = peek_input(stream)).size > 0 && head.data[0] == 0)
        stream->offset++;
    stream->frame_start = stream->offset;
    stream->is_between_frames = false;
    stream->compression = format_detect_compression(head);
    if (stream->compression == COMPRESSION_NONE && head.size > 0 &&
        format_detect(head).kind != FORMAT_CPIO)
        stream->error = mem_printf("corrupt: data of no known format at offset %#zx, after the end "
                                   "of the compressed data",
                                   stream->offset);
    init_decoder(stream);
}

/* The kernel's Documentation/admin-guide/bootconfig.rst: an initramfs may end in configuration
 * text, its size, its checksum and a magic string. */
static Bytes strip_boot_configuration(Bytes bytes)
{
    static const char magic[] = "#BOOTCONFIG\n";
    constexpr size_t FOOTER_SIZE = 2 * sizeof(uint32_t) + sizeof magic - 1;
    if (bytes.size < FOOTER_SIZE)
        return bytes;
    Cursor footer = cursor_create(bytes, bytes.size - FOOTER_SIZE, false);
    const uint32_t size = cursor_read_u32(&footer);
    cursor_skip(&footer, sizeof(uint32_t));
    if (memcmp(cursor_read_bytes(&footer, strlen(magic)).data, magic, strlen(magic)) == 0 &&
        size <= bytes.size - FOOTER_SIZE)
        bytes.size -= size + FOOTER_SIZE;
    return bytes;
}

DecompressionStream *stream_open(const FileBuffer *buffer, Bytes bytes, uint64_t *quota)
{
    DecompressionStream *stream = mem_alloc(1, sizeof *stream);
    stream->file_buffer = buffer;
    stream->input = strip_boot_configuration(bytes);
    stream->frame_end = stream->input.size;
    stream->quota = quota;
    stream->chunk_size = FORMAT_HEAD_SIZE;
    stream->is_between_frames = format_detect_compression(bytes) != COMPRESSION_NONE;
    if (stream->is_between_frames)
        stream->buffer = mem_resize(nullptr, CHUNK_SIZE, 1);
    return stream;
}

void stream_close(DecompressionStream *stream)
{
    free(stream->gzip);
    lzma_end(&stream->xz);
    ZSTD_freeDStream(stream->zstd);
    if (stream->reader)
        libarchive_get_api()->read_free(stream->reader);
    free(stream->buffer);
    free(stream->error);
    free(stream);
}

uint64_t stream_compute_quota(uint64_t size)
{
    return (UINT64_C(1) << 30) + 100 * size;
}

static void set_decoder_error(DecompressionStream *stream, const char *format, const char *detail)
{
    stream->error = mem_printf("corrupt or truncated: %s: %s", format,
                               detail ? detail : "unexpected end of data");
}

/* The decoders write up to `capacity` bytes to `output`, and return their count. */

static size_t decode_gzip(DecompressionStream *stream, uint8_t *output, size_t capacity)
{
    const Bytes input = peek_input(stream);
    struct inflate_state *gzip = stream->gzip;
    gzip->next_in = (uint8_t *)input.data;
    gzip->avail_in = (uint32_t)input.size;
    gzip->next_out = output;
    gzip->avail_out = (uint32_t)capacity;
    const int status = isal_inflate(gzip);
    stream->offset += input.size - gzip->avail_in;
    stream->is_between_frames = gzip->block_state == ISAL_BLOCK_FINISH;
    if (status != ISAL_DECOMP_OK)
        set_decoder_error(stream, "gzip",
                          status == ISAL_INCORRECT_CHECKSUM ? "incorrect data check"
                                                            : "invalid data");
    else if (!stream->is_between_frames && input.size == 0 && gzip->avail_out == capacity)
        set_decoder_error(stream, "gzip", nullptr);
    return capacity - gzip->avail_out;
}

static size_t decode_xz(DecompressionStream *stream, uint8_t *output, size_t capacity)
{
    const Bytes input = peek_input(stream);
    lzma_stream *xz = &stream->xz;
    xz->next_in = input.data;
    xz->avail_in = input.size;
    xz->next_out = output;
    xz->avail_out = capacity;
    const lzma_ret status = lzma_code(xz, LZMA_RUN);
    stream->offset += input.size - xz->avail_in;
    stream->is_between_frames = status == LZMA_STREAM_END;
    if (status == LZMA_MEM_ERROR)
        mem_exit_out_of_memory();
    if (status == LZMA_OPTIONS_ERROR)
        stream->error = mem_strdup("unsupported: xz: liblzma lacks a filter or option of the file");
    else if (status != LZMA_OK && status != LZMA_STREAM_END)
        set_decoder_error(stream, "xz",
                          status == LZMA_BUF_ERROR ? nullptr : "invalid data or checksum");
    return capacity - xz->avail_out;
}

static size_t decode_zstd(DecompressionStream *stream, uint8_t *output, size_t capacity)
{
    const Bytes input = peek_input(stream);
    ZSTD_inBuffer source = {input.data, input.size, 0};
    ZSTD_outBuffer destination = {output, capacity, 0};
    const size_t status = ZSTD_decompressStream(stream->zstd, &destination, &source);
    stream->offset += source.pos;
    stream->is_between_frames = status == 0;
    const ZSTD_ErrorCode code = ZSTD_getErrorCode(status);
    if (code == ZSTD_error_memory_allocation)
        mem_exit_out_of_memory();
    if (code == ZSTD_error_frameParameter_windowTooLarge)
        stream->error = mem_strdup("the zstd window size exceeds the limit of 2 GiB");
    else if (code == ZSTD_error_dictionary_wrong)
        stream->error = mem_strdup("unsupported: zstd: the frame requires a dictionary");
    else if (ZSTD_isError(status))
        set_decoder_error(stream, "zstd", ZSTD_getErrorName(status));
    else if (status != 0 && input.size == 0 && destination.pos == 0)
        set_decoder_error(stream, "zstd", nullptr);
    return destination.pos;
}

static size_t decode_with_libarchive(DecompressionStream *stream, uint8_t *output, size_t capacity)
{
    const la_ssize_t size = libarchive_get_api()->read_data(stream->reader, output, capacity);
    if (size < 0) {
        stream->error = libarchive_format_error(stream->reader);
        return 0;
    }
    if ((size_t)size < capacity)
        close_reader(stream);
    return (size_t)size;
}

/* Fills the buffer, up to the end of the last compressed frame. Returns the byte count. */
static size_t decode_chunk(DecompressionStream *stream)
{
    size_t size = 0;
    while (!stream->error && size < stream->chunk_size) {
        uint8_t *output = stream->buffer + size;
        const size_t capacity = stream->chunk_size - size;
        if (stream->is_between_frames)
            begin_frame(stream);
        else if (stream->compression == COMPRESSION_NONE)
            break;
        else if (stream->compression == COMPRESSION_GZIP)
            size += decode_gzip(stream, output, capacity);
        else if (stream->compression == COMPRESSION_XZ)
            size += decode_xz(stream, output, capacity);
        else if (stream->compression == COMPRESSION_ZSTD)
            size += decode_zstd(stream, output, capacity);
        else
            size += decode_with_libarchive(stream, output, capacity);
    }
    stream->chunk_size = CHUNK_SIZE;
    return size;
}

static Bytes produce_chunk(DecompressionStream *stream)
{
    const size_t size = stream->buffer ? decode_chunk(stream) : 0;
    if (!stream->error && size > *stream->quota)
        stream->error = mem_strdup(DECOMPRESSION_LIMIT_ERROR);
    *stream->quota -= size < *stream->quota ? size : *stream->quota;
    if (stream->error)
        return (Bytes){};
    return size > 0 ? (Bytes){stream->buffer, size} : read_input(stream);
}

Bytes stream_peek_chunk(DecompressionStream *stream)
{
    if (stream->peeked.size == 0)
        stream->peeked = produce_chunk(stream);
    return stream->peeked;
}

Bytes stream_read_chunk(DecompressionStream *stream)
{
    const Bytes bytes = stream_peek_chunk(stream);
    stream_consume(stream, bytes.size);
    return bytes;
}

void stream_consume(DecompressionStream *stream, size_t size)
{
    if (size > 0)
        stream->peeked = (Bytes){stream->peeked.data + size, stream->peeked.size - size};
}

bool stream_copy_bytes(DecompressionStream *stream, void *destination, size_t size)
{
    for (Bytes chunk; size > 0 && (chunk = stream_peek_chunk(stream)).size > 0;) {
        const size_t count = chunk.size < size ? chunk.size : size;
        destination = mempcpy(destination, chunk.data, count);
        stream_consume(stream, count);
        size -= count;
    }
    return size == 0;
}

char *stream_spool(DecompressionStream *stream, SpoolEntry *file)
{
    spool_begin_file(file);
    char *error = nullptr;
    for (Bytes bytes; !error && (bytes = stream_read_chunk(stream)).size > 0;)
        error = spool_append(file, bytes);
    return error;
}

const char *stream_get_error(const DecompressionStream *stream)
{
    return stream->error;
}

char *stream_finish(DecompressionStream *stream, char *error)
{
    while (!error && stream_read_chunk(stream).size > 0)
        continue;
    if (stream_get_error(stream)) {
        free(error);
        error = mem_strdup(stream_get_error(stream));
    }
    stream_close(stream);
    return error;
}
