/* Compressed sections. */
#pragma once

#include "elf/image.h"

typedef enum {
    SECTION_CODEC_NONE,
    SECTION_CODEC_ZLIB,
    SECTION_CODEC_ZSTD,
    SECTION_CODEC_UNKNOWN,
} SectionCodec;

typedef struct {
    SectionCodec codec;
    Bytes stream;
    uint64_t size; /* declared uncompressed size */
} CompressedSection;

/* The declared size may be up to this many MiB, or up to this multiple of the compressed size. */
constexpr int MIN_DECOMPRESSION_LIMIT_MIB = 64;
constexpr int MAX_COMPRESSION_RATIO = 4096;

/* Reads the header of an SHF_COMPRESSED or .zdebug_* section. Any other is SECTION_CODEC_NONE. */
CompressedSection read_compression_header(const Image *image, const Section *section);
bool is_decompressed_size_allowed(uint64_t size, uint64_t stored_size);

/* Verifies an unusually large declared size before memory is allocated for it. Returns an error
 * message, or null. */
[[nodiscard]] const char *verify_declared_size(CompressedSection compressed);
/* Writes `compressed.size` bytes to `out`. Returns an error message, or null. */
[[nodiscard]] const char *decompress_section(CompressedSection compressed, uint8_t *out);

/* Returns malloc'ed bytes; empty if `stream` is corrupt or exceeds the size limit. */
[[nodiscard]] Bytes decompress_xz(Bytes stream);
