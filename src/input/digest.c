#include "digest.h"

#include "base/memory.h"
#include "elf/image.h"

constexpr size_t CHUNK_SIZE = 1 << 20;

char *digest_compute_hex(const struct nettle_hash *hash, const FileBuffer *buffer, Bytes bytes)
{
    AUTO_FREE void *state = mem_alloc(1, hash->context_size);
    hash->init(state);
    for (size_t offset = 0; offset < bytes.size;) {
        const size_t size = bytes.size - offset < CHUNK_SIZE ? bytes.size - offset : CHUNK_SIZE;
        hash->update(state, size, bytes.data + offset);
        offset += size;
        file_buffer_evict_pages(buffer, (Bytes){bytes.data, offset});
    }
    AUTO_FREE uint8_t *digest = mem_alloc(1, hash->digest_size);
    hash->digest(state, hash->digest_size, digest);
    return build_id_format((Bytes){digest, hash->digest_size});
}
