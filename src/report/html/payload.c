#include "payload.h"

#include <libdeflate.h>
#include <nettle/base64.h>

constexpr int COMPRESSION_LEVEL = 5;

ByteBuffer payload_compress(MemoryStream *json)
{
    memory_stream_close(json);
    struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(COMPRESSION_LEVEL);
    if (!compressor)
        mem_exit_out_of_memory();
    ByteBuffer compressed = {};
    vec_reserve(&compressed, libdeflate_zlib_compress_bound(compressor, json->size));
    compressed.count = libdeflate_zlib_compress(compressor, json->text, json->size,
                                                compressed.items, compressed.capacity);
    vec_trim(&compressed);
    libdeflate_free_compressor(compressor);
    free(json->text);
    return compressed;
}

void payload_write_base64(FILE *out, Bytes bytes)
{
    const size_t length = BASE64_ENCODE_RAW_LENGTH(bytes.size);
    AUTO_FREE char *text = mem_alloc(length + 1, 1);
    base64_encode_raw(text, bytes.size, bytes.data);
    fwrite(text, 1, length, out);
}
