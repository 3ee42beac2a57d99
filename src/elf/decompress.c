#include "decompress.h"

#include <libdeflate.h>
#include <lzma.h>
#include <zstd.h>
#include <zstd_errors.h>

constexpr uint32_t COMPRESS_ZSTD = 2; /* ELFCOMPRESS_ZSTD, which glibc 2.36 lacks */
constexpr int XZ_MAX_MEMORY = 128 << 20;
constexpr int XZ_MAX_RATIO = 256;
constexpr int TYPICAL_RATIO = 16;
constexpr int DEFLATE_MAX_RATIO = 1032; /* 258 bytes for two bits */

#define CORRUPT_STREAM_MESSAGE(method) "the " method " stream is corrupt"
#define SIZE_MISMATCH_MESSAGE(method)                                                              \
    "the decompressed size of the " method " stream differs from the size in its header"

CompressedSection read_compression_header(const Image *image, const Section *section)
{
    CompressedSection compressed = {SECTION_CODEC_NONE, section->bytes, section->bytes.size};
    Cursor cursor = cursor_create(section->bytes, 0, image->big_endian);
    if (section->flags & SHF_COMPRESSED) {
        const uint32_t type = cursor_read_u32(&cursor);
        cursor_skip(&cursor, image->address_size - sizeof type);
        compressed.size = cursor_read_uint(&cursor, image->address_size);
        cursor_skip(&cursor, image->address_size);
        compressed.codec = type == ELFCOMPRESS_ZLIB ? SECTION_CODEC_ZLIB
                           : type == COMPRESS_ZSTD  ? SECTION_CODEC_ZSTD
                                                    : SECTION_CODEC_UNKNOWN;
    } else if (strncmp(section->name, ".zdebug_", strlen(".zdebug_")) == 0) {
        cursor.big_endian = true;
        if (cursor_read_u32(&cursor) != 0x5a4c4942) /* "ZLIB" */
            return compressed;
        compressed.codec = SECTION_CODEC_ZLIB;
        compressed.size = cursor_read_u64(&cursor);
    }
    if (cursor.error || compressed.codec == SECTION_CODEC_UNKNOWN)
        return (CompressedSection){.codec = SECTION_CODEC_UNKNOWN};
    compressed.stream = cursor_read_bytes(&cursor, cursor_get_remaining(&cursor));
    return compressed;
}

static bool is_within_ratio(uint64_t size, uint64_t stored_size, unsigned ratio)
{
    return size <= (uint64_t)MIN_DECOMPRESSION_LIMIT_MIB << 20 ||
           (size / ratio <= stored_size && size <= PTRDIFF_MAX);
}

bool is_decompressed_size_allowed(uint64_t size, uint64_t stored_size)
{
    return is_within_ratio(size, stored_size, MAX_COMPRESSION_RATIO);
}

static enum libdeflate_result run_zlib(Bytes stream, uint8_t *out, size_t size)
{
    struct libdeflate_decompressor *decompressor = libdeflate_alloc_decompressor();
    if (!decompressor)
        mem_exit_out_of_memory();
    const enum libdeflate_result result =
        libdeflate_zlib_decompress(decompressor, stream.data, stream.size, out, size, nullptr);
    libdeflate_free_decompressor(decompressor);
    return result;
}

static const char *decompress_zlib(CompressedSection compressed, uint8_t *out)
{
    const enum libdeflate_result result = run_zlib(compressed.stream, out, (size_t)compressed.size);
    return result == LIBDEFLATE_SUCCESS    ? nullptr
           : result == LIBDEFLATE_BAD_DATA ? CORRUPT_STREAM_MESSAGE("zlib")
                                           : SIZE_MISMATCH_MESSAGE("zlib");
}

/* libdeflate cannot stream, so this checks that the output overflows successively larger buffers.
 */
static const char *verify_zlib_size(CompressedSection compressed)
{
    if (compressed.size / DEFLATE_MAX_RATIO > compressed.stream.size)
        return SIZE_MISMATCH_MESSAGE("zlib");
    for (uint64_t size = (uint64_t)compressed.stream.size * TYPICAL_RATIO;
         size < compressed.size / 2; size *= 4) {
        AUTO_FREE uint8_t *out = mem_resize(nullptr, (size_t)size, 1);
        const enum libdeflate_result result = run_zlib(compressed.stream, out, (size_t)size);
        if (result != LIBDEFLATE_INSUFFICIENT_SPACE)
            return result == LIBDEFLATE_BAD_DATA ? CORRUPT_STREAM_MESSAGE("zlib")
                                                 : SIZE_MISMATCH_MESSAGE("zlib");
    }
    return nullptr;
}

/* Counts the output without keeping it. */
static const char *verify_zstd_size(CompressedSection compressed)
{
    ZSTD_DStream *state = ZSTD_createDStream();
    if (!state)
        mem_exit_out_of_memory();
    ZSTD_DCtx_setParameter(state, ZSTD_d_windowLogMax,
                           ZSTD_dParam_getBounds(ZSTD_d_windowLogMax).upperBound);
    AUTO_FREE uint8_t *scratch = mem_resize(nullptr, ZSTD_DStreamOutSize(), 1);
    ZSTD_inBuffer in = {compressed.stream.data, compressed.stream.size, 0};
    ZSTD_outBuffer out;
    uint64_t size = 0;
    size_t result;
    do {
        out = (ZSTD_outBuffer){scratch, ZSTD_DStreamOutSize(), 0};
        result = ZSTD_decompressStream(state, &out, &in);
        size += out.pos;
    } while (!ZSTD_isError(result) && size <= compressed.size && (in.pos < in.size || out.pos > 0));
    ZSTD_freeDStream(state);
    if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation)
        mem_exit_out_of_memory();
    return ZSTD_isError(result)      ? CORRUPT_STREAM_MESSAGE("zstd")
           : size == compressed.size ? nullptr
                                     : SIZE_MISMATCH_MESSAGE("zstd");
}

const char *verify_declared_size(CompressedSection compressed)
{
    if (is_within_ratio(compressed.size, compressed.stream.size, TYPICAL_RATIO))
        return nullptr;
    return compressed.codec == SECTION_CODEC_ZSTD ? verify_zstd_size(compressed)
                                                  : verify_zlib_size(compressed);
}

static const char *decompress_zstd(CompressedSection compressed, uint8_t *out)
{
    const size_t size = ZSTD_decompress(out, (size_t)compressed.size, compressed.stream.data,
                                        compressed.stream.size);
    const ZSTD_ErrorCode error = ZSTD_getErrorCode(size);
    if (error == ZSTD_error_memory_allocation)
        mem_exit_out_of_memory();
    if (error != ZSTD_error_no_error && error != ZSTD_error_dstSize_tooSmall)
        return CORRUPT_STREAM_MESSAGE("zstd");
    return size == compressed.size ? nullptr : SIZE_MISMATCH_MESSAGE("zstd");
}

const char *decompress_section(CompressedSection compressed, uint8_t *out)
{
    switch (compressed.codec) {
    case SECTION_CODEC_NONE:
        memcpy(out, compressed.stream.data, compressed.stream.size);
        return nullptr;
    case SECTION_CODEC_ZLIB:
        return decompress_zlib(compressed, out);
    case SECTION_CODEC_ZSTD:
        return decompress_zstd(compressed, out);
    default:
        return "the compression header is truncated, or ch_type is neither ELFCOMPRESS_ZLIB nor "
               "ELFCOMPRESS_ZSTD";
    }
}

Bytes decompress_xz(Bytes stream)
{
    lzma_stream state = {.next_in = stream.data, .avail_in = stream.size};
    lzma_ret result = lzma_stream_decoder(&state, XZ_MAX_MEMORY, 0);
    uint8_t *data = nullptr;
    for (size_t capacity = 1 << 16;
         result == LZMA_OK && is_within_ratio(capacity, stream.size, XZ_MAX_RATIO); capacity *= 2) {
        data = mem_resize(data, capacity, 1);
        state.next_out = data + state.total_out;
        state.avail_out = capacity - (size_t)state.total_out;
        result = lzma_code(&state, LZMA_FINISH);
    }
    const size_t size = (size_t)state.total_out;
    lzma_end(&state);
    if (result == LZMA_MEM_ERROR)
        mem_exit_out_of_memory();
    if (result == LZMA_STREAM_END)
        return (Bytes){data, size};
    free(data);
    return (Bytes){};
}
