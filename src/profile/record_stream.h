/* The records of one file in file order, decompressed, and read through a fixed-size buffer. */
#pragma once

#include "base/range.h"
#include "perf_format.h"

#include <zstd.h>

/* Of `data`, the bytes from `start` to `end` are unread. */
typedef struct {
    uint8_t *data;
    size_t start, end;
} RecordBuffer;

typedef struct {
    int descriptor;
    uint64_t base_offset, file_size; /* the part of `descriptor` that holds the file */
    bool big_endian;
    Range unbuffered; /* the file offsets of the records that are not in `raw` yet */
    RecordBuffer raw, decompressed;
    ZSTD_DStream *decompressor;
    ZSTD_inBuffer compressed; /* in `raw` */
    bool has_pending_output;  /* `decompressor` may yield more without further input */
    uint64_t record_offset, decompressed_size;
    char *error; /* why reading stopped early, or null */
} RecordStream;

/* Opens a regular or spooled file, all of which is taken for records. Check `error` afterwards. */
void record_stream_open(RecordStream *stream, const char *path);
void record_stream_close(RecordStream *stream);

/* Copies up to `size` bytes at the file offset `offset`, and returns the number copied. */
size_t record_stream_read_bytes(RecordStream *stream, uint64_t offset, void *buffer, size_t size);

/* Returns false at the end or after an error. `record->body` is valid until the next call. */
bool record_stream_read(RecordStream *stream, PerfRecord *record);
