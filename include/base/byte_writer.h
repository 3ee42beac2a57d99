/* Appends bytes, fixed-size integers and LEB128 numbers to a buffer. */
#pragma once

#include "base/cursor.h"
#include "base/vec.h"

typedef VEC(uint8_t) ByteBuffer;

static inline void buffer_append_bytes(ByteBuffer *buffer, Bytes bytes)
{
    const struct {
        const uint8_t *items;
        size_t count;
    } source = {bytes.data, bytes.size};
    vec_append(buffer, &source);
}

static inline void buffer_append_u8(ByteBuffer *buffer, uint64_t value)
{
    vec_push(buffer, (uint8_t)value);
}

/* Overwrites the `size` bytes at `offset`, which must exist. */
static inline void buffer_store_uint(ByteBuffer *buffer, size_t offset, uint64_t value,
                                     unsigned size, bool big_endian)
{
    for (unsigned i = 0; i < size; i++)
        buffer->items[offset + (big_endian ? size - 1 - i : i)] = (uint8_t)(value >> 8 * i);
}

static inline void buffer_append_uint(ByteBuffer *buffer, uint64_t value, unsigned size,
                                      bool big_endian)
{
    for (unsigned i = 0; i < size; i++)
        buffer_append_u8(buffer, value >> 8 * (big_endian ? size - 1 - i : i));
}

static inline void buffer_append_uleb(ByteBuffer *buffer, uint64_t value)
{
    for (; value > 0x7f; value >>= 7)
        buffer_append_u8(buffer, value | 0x80);
    buffer_append_u8(buffer, value);
}

static inline void buffer_append_sleb(ByteBuffer *buffer, int64_t value)
{
    for (; value < -0x40 || value >= 0x40; value >>= 7)
        buffer_append_u8(buffer, (uint64_t)value | 0x80);
    buffer_append_u8(buffer, (uint64_t)value & 0x7f);
}

static inline Bytes buffer_get_bytes(const ByteBuffer *buffer)
{
    return (Bytes){buffer->items, buffer->count};
}
