/* Reads a file sequentially in bounded memory, decompressing it if necessary. */
#pragma once

#include "elf/file_buffer.h"
#include "elf/spool.h"

typedef struct DecompressionStream DecompressionStream;

/*
 * Reads `bytes`, a slice of `buffer`, which must outlive the stream. Decompressed bytes are charged
 * to *quota; when it is exhausted, the stream fails with DECOMPRESSION_LIMIT_ERROR. Never returns
 * null.
 */
[[nodiscard]] DecompressionStream *stream_open(const FileBuffer *buffer, Bytes bytes,
                                               uint64_t *quota);
void stream_close(DecompressionStream *stream);

#define DECOMPRESSION_LIMIT_ERROR                                                                  \
    "decompressed size exceeds the limit of 1 GiB plus 100 times the file size"

/* Returns the decompression quota, in bytes, for a file of `size` bytes. */
uint64_t stream_compute_quota(uint64_t size);

/*
 * Returns the next chunk, valid until the next call. The first is long enough for format detection
 * unless the stream ends. It is empty at the end, where checksums are verified, and after an error.
 */
Bytes stream_read_chunk(DecompressionStream *stream);
/* Returns the next chunk without consuming it. */
Bytes stream_peek_chunk(DecompressionStream *stream);
/* Consumes `size` bytes of the chunk that stream_peek_chunk returned last. */
void stream_consume(DecompressionStream *stream, size_t size);
/* Reads `size` bytes into `destination`. Returns false if the stream ends or fails first. */
bool stream_copy_bytes(DecompressionStream *stream, void *destination, size_t size);
/* Writes the rest of `stream` to `file`. Returns a malloc'ed message if that fails, or null. */
[[nodiscard]] char *stream_spool(DecompressionStream *stream, SpoolEntry *file);
/* Returns the error message, owned by `stream`, or null. */
const char *stream_get_error(const DecompressionStream *stream);
/*
 * Reads to the end to verify checksums, and closes `stream`. `error` and the result are malloc'ed
 * or null. A stream error replaces the consumer's `error`, since it is the root cause.
 */
[[nodiscard]] char *stream_finish(DecompressionStream *stream, char *error);
