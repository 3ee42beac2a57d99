#include "record_stream.h"

#include "elf/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

constexpr size_t BUFFER_SIZE = 256 << 10; /* a record has less than 64 KiB */
constexpr uint64_t MAX_COMPRESSION_RATIO = 4096;

PRINTF(2, 3) static bool set_error(RecordStream *stream, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    if (!stream->error)
        stream->error = mem_vprintf(format, args);
    va_end(args);
    return false;
}

void record_stream_open(RecordStream *stream, const char *path)
{
    const SpoolEntry *spooled = spool_find_file(path);
    *stream = (RecordStream){
        .descriptor = spooled ? fcntl(spool_get_descriptor(), F_DUPFD_CLOEXEC, 0)
                              : open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)};
    struct stat status;
    if (stream->descriptor < 0 || fstat(stream->descriptor, &status) != 0) {
        set_error(stream, "%s", strerror(errno));
        return;
    }
    if (!S_ISREG(status.st_mode))
        set_error(stream, "not a regular file");
    stream->base_offset = spooled ? spooled->offset : 0;
    stream->file_size = spooled ? spooled->size : (uint64_t)status.st_size;
    stream->unbuffered = (Range){0, stream->file_size};
    stream->raw.data = mem_resize(nullptr, BUFFER_SIZE, 1);
}

void record_stream_close(RecordStream *stream)
{
    if (stream->descriptor >= 0)
        close(stream->descriptor);
    ZSTD_freeDStream(stream->decompressor);
    free(stream->raw.data);
    free(stream->decompressed.data);
    free(stream->error);
}

size_t record_stream_read_bytes(RecordStream *stream, uint64_t offset, void *buffer, size_t size)
{
    const size_t present_size = (size_t)range_get_size(
        range_intersect(range_from_size(offset, size), (Range){0, stream->file_size}));
    size_t bytes_read = 0;
    while (bytes_read < present_size) {
        const ssize_t count =
            pread(stream->descriptor, (char *)buffer + bytes_read, present_size - bytes_read,
                  (off_t)(stream->base_offset + offset + bytes_read));
        if (count < 0 && errno == EINTR)
            continue;
        if (count <= 0) {
            set_error(stream, "%s", count ? strerror(errno) : "the file shrank while it was read");
            break;
        }
        bytes_read += (size_t)count;
    }
    return bytes_read;
}

static size_t get_unread_size(const RecordBuffer *buffer)
{
    return buffer->end - buffer->start;
}

static void compact_buffer(RecordBuffer *buffer)
{
    memmove(buffer->data, buffer->data + buffer->start, get_unread_size(buffer));
    buffer->end -= buffer->start;
    buffer->start = 0;
}

/* Returns false if `buffer` has no complete record, or an invalid one. */
static bool take_record(RecordStream *stream, RecordBuffer *buffer, PerfRecord *record)
{
    Cursor cursor =
        cursor_create((Bytes){buffer->data, buffer->end}, buffer->start, stream->big_endian);
    record->offset = stream->record_offset;
    record->type = cursor_read_u32(&cursor);
    record->misc = cursor_read_u16(&cursor);
    const uint16_t size = cursor_read_u16(&cursor);
    if (cursor.error)
        return false;
    if (size < RECORD_HEADER_SIZE)
        return set_error(stream,
                         "malformed profile: the record at offset 0x%" PRIx64
                         " has size %u, expected at least %zu",
                         record->offset, size, RECORD_HEADER_SIZE);
    record->body = cursor_read_bytes(&cursor, size - RECORD_HEADER_SIZE);
    if (!cursor.error)
        buffer->start += size;
    return !cursor.error;
}

static bool read_raw_record(RecordStream *stream, PerfRecord *record)
{
    RecordBuffer *raw = &stream->raw;
    stream->record_offset = stream->unbuffered.start - get_unread_size(raw);
    while (!take_record(stream, raw, record)) {
        compact_buffer(raw);
        const uint64_t remaining = range_get_size(stream->unbuffered);
        const size_t capacity = BUFFER_SIZE - raw->end;
        const size_t count =
            record_stream_read_bytes(stream, stream->unbuffered.start, raw->data + raw->end,
                                     remaining < capacity ? (size_t)remaining : capacity);
        if (stream->error || count == 0)
            return false;
        raw->end += count;
        stream->unbuffered.start += count;
    }
    return true;
}

/* All compressed records form one zstd stream, so a record may continue in the next of them. */
static void begin_decompression(RecordStream *stream, const PerfRecord *record)
{
    Cursor cursor = cursor_create(record->body, 0, stream->big_endian);
    const uint64_t size =
        record->type == RECORD_COMPRESSED2 ? cursor_read_u64(&cursor) : record->body.size;
    const Bytes bytes = cursor_read_bytes(&cursor, size);
    if (cursor.error)
        set_error(stream,
                  "malformed profile: data_size %" PRIu64
                  " exceeds the compressed record at offset 0x%" PRIx64,
                  size, record->offset);
    if (!stream->decompressor) {
        stream->decompressor = ZSTD_createDStream();
        if (!stream->decompressor)
            mem_exit_out_of_memory();
        stream->decompressed.data = mem_resize(nullptr, BUFFER_SIZE, 1);
    }
    stream->compressed = (ZSTD_inBuffer){bytes.data, bytes.size, 0};
    stream->has_pending_output = true;
}

static void decompress_chunk(RecordStream *stream)
{
    RecordBuffer *buffer = &stream->decompressed;
    compact_buffer(buffer);
    ZSTD_outBuffer output = {buffer->data, BUFFER_SIZE, buffer->end};
    const size_t result = ZSTD_decompressStream(stream->decompressor, &output, &stream->compressed);
    stream->decompressed_size += output.pos - buffer->end;
    buffer->end = output.pos;
    stream->has_pending_output =
        output.pos == output.size || stream->compressed.pos < stream->compressed.size;
    if (ZSTD_isError(result))
        set_error(stream,
                  "malformed profile: cannot decompress the record at offset 0x%" PRIx64 ": %s",
                  stream->record_offset, ZSTD_getErrorName(result));
    else if (stream->decompressed_size / MAX_COMPRESSION_RATIO > stream->file_size)
        set_error(stream, "the profile exceeds the limit of 4,096 for its compression ratio");
}

/* Two record types are followed by data that their header's size does not include. */
static void skip_payload(RecordStream *stream, const PerfRecord *record)
{
    Cursor cursor = cursor_create(record->body, 0, stream->big_endian);
    const uint64_t size = cursor_read_uint(&cursor, record->type == RECORD_AUXTRACE ? 8 : 4);
    const size_t buffered_size = get_unread_size(&stream->raw);
    if (size <= buffered_size) {
        stream->raw.start += (size_t)size;
    } else if (size - buffered_size <= range_get_size(stream->unbuffered)) {
        stream->raw.start = stream->raw.end;
        stream->unbuffered.start += size - buffered_size;
    } else {
        set_error(stream,
                  "truncated profile: the record at offset 0x%" PRIx64 " has %" PRIu64
                  " bytes of trace data, which exceed the data section",
                  record->offset, size);
    }
}

static bool check_end_of_data(RecordStream *stream)
{
    if (stream->unbuffered.end > stream->file_size)
        return set_error(stream,
                         "truncated profile: the file has %" PRIu64
                         " bytes, and its data section ends at offset %" PRIu64,
                         stream->file_size, stream->unbuffered.end);
    if (get_unread_size(&stream->raw))
        return set_error(stream,
                         "truncated profile: the record at offset 0x%" PRIx64 " is incomplete",
                         stream->record_offset);
    if (get_unread_size(&stream->decompressed))
        return set_error(stream, "truncated profile: the last compressed record is incomplete");
    return false;
}

bool record_stream_read(RecordStream *stream, PerfRecord *record)
{
    while (!stream->error) {
        if (take_record(stream, &stream->decompressed, record))
            return true;
        if (stream->has_pending_output)
            decompress_chunk(stream);
        else if (!read_raw_record(stream, record))
            return check_end_of_data(stream);
        else if (record->type == RECORD_COMPRESSED || record->type == RECORD_COMPRESSED2)
            begin_decompression(stream, record);
        else if (record->type == RECORD_AUXTRACE || record->type == RECORD_HEADER_TRACING_DATA)
            skip_payload(stream, record);
        else
            return !stream->error;
    }
    return false;
}
