/* Streaming decompression of a large section, which is never in memory all at once. */
#pragma once

#include "elf/image.h"

typedef struct InflateStream InflateStream;

/*
 * Returns a malloc'ed stream at the start of section `id`. Returns null unless the section is one
 * zlib stream without relocations, with a declared size of at least `min_size` and less than 4 GiB.
 */
[[nodiscard]] InflateStream *inflate_stream_open(const Image *image, DebugSectionId id,
                                                 uint64_t min_size);
/* Returns an independent stream at the same position. It takes about 90 KiB. */
[[nodiscard]] InflateStream *inflate_stream_copy(const InflateStream *stream);

/* Returns the declared size minus the bytes read. */
uint64_t inflate_stream_get_remaining(const InflateStream *stream);

/* Decompresses `size` bytes into `out`. Returns false if the stream is corrupt or too short. */
bool inflate_stream_read(InflateStream *stream, uint8_t *out, uint32_t size);
/* After the last byte is read: returns whether the stream ends there with a valid checksum. */
bool inflate_stream_verify_end(InflateStream *stream);
