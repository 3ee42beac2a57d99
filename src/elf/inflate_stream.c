#include "elf/inflate_stream.h"

#include "decompress.h"
#include "store.h"

#include <isa-l/igzip_lib.h>

struct InflateStream {
    const Image *image;
    uint32_t remaining;
    struct inflate_state state; /* it points only at its input and output, so it can be copied */
};

/* RFC 1950, 2.2: CINFO is at most 7. ISA-L does not check that, but the readers of DWARF do. */
static bool has_valid_window_size(Bytes stream)
{
    Cursor cursor = cursor_create(stream, 0, false);
    return cursor_read_u8(&cursor) >> 4 <= 7;
}

InflateStream *inflate_stream_open(const Image *image, DebugSectionId id, uint64_t min_size)
{
    const DebugSectionEntry *slot = &image->store->debug[VARIANT_MAIN][id];
    if (image->type == ET_REL || slot->input_sections.count != 1 ||
        !is_decompressed_size_allowed(slot->size, slot->stored_size))
        return nullptr;
    const CompressedSection compressed =
        read_compression_header(image, &image->sections.items[slot->input_sections.items[0]]);
    /* ISA-L counts in 32 bits. */
    if (compressed.codec != SECTION_CODEC_ZLIB || compressed.size < min_size ||
        compressed.size > UINT32_MAX || compressed.stream.size > UINT32_MAX ||
        !has_valid_window_size(compressed.stream))
        return nullptr;

    InflateStream *stream = mem_alloc(1, sizeof *stream);
    stream->image = image;
    stream->remaining = (uint32_t)compressed.size;
    isal_inflate_init(&stream->state);
    stream->state.crc_flag = ISAL_ZLIB;
    stream->state.next_in = (uint8_t *)compressed.stream.data;
    stream->state.avail_in = (uint32_t)compressed.stream.size;
    return stream;
}

InflateStream *inflate_stream_copy(const InflateStream *stream)
{
    return memcpy(mem_resize(nullptr, 1, sizeof *stream), stream, sizeof *stream);
}

uint64_t inflate_stream_get_remaining(const InflateStream *stream)
{
    return stream->remaining;
}

static bool inflate_chunk(InflateStream *stream, uint8_t *out, uint32_t size)
{
    struct inflate_state *state = &stream->state;
    const uint8_t *const start = state->next_in;
    state->next_out = out;
    state->avail_out = size;
    const int result = isal_inflate(state);
    image_evict_pages(stream->image, (Bytes){start, (size_t)(state->next_in - start)});
    return result == ISAL_DECOMP_OK;
}

bool inflate_stream_read(InflateStream *stream, uint8_t *out, uint32_t size)
{
    if (size > stream->remaining)
        return false;
    stream->remaining -= size;
    return inflate_chunk(stream, out, size) && stream->state.avail_out == 0;
}

bool inflate_stream_verify_end(InflateStream *stream)
{
    uint8_t extra_byte;
    return inflate_chunk(stream, &extra_byte, 1) && stream->state.avail_out == 1 &&
           stream->state.block_state == ISAL_BLOCK_FINISH;
}
