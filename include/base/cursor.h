/*
 * Bounds-checked reading of input bytes. Errors are sticky: after a failed read every read returns
 * zero, so a caller checks `cursor.error` once after a group of reads.
 */
#pragma once

#include <endian.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef struct {
    const uint8_t *data;
    size_t size;
} Bytes;

typedef struct {
    uintptr_t base; /* the address of offset 0: the start of the section, also in a slice */
    const uint8_t *position;
    const uint8_t *end;
    bool big_endian;
    const char *error; /* message of the first failed read, a string literal; or null */
    uint64_t error_offset;
} Cursor;

#define CURSOR_INLINE [[gnu::always_inline]] static inline

CURSOR_INLINE uint64_t cursor_get_offset(const Cursor *cursor)
{
    return (uintptr_t)cursor->position - cursor->base;
}

CURSOR_INLINE uint64_t cursor_get_end_offset(const Cursor *cursor)
{
    return (uintptr_t)cursor->end - cursor->base;
}

CURSOR_INLINE uint64_t cursor_get_remaining(const Cursor *cursor)
{
    return (uint64_t)(cursor->end - cursor->position);
}

/* Also true after an error, so that loops terminate. */
CURSOR_INLINE bool cursor_is_done(const Cursor *cursor)
{
    return cursor->position == cursor->end;
}

CURSOR_INLINE void cursor_fail(Cursor *cursor, const char *message)
{
    if (!cursor->error) {
        cursor->error = message;
        cursor->error_offset = cursor_get_offset(cursor);
    }
    cursor->position = cursor->end;
}

CURSOR_INLINE bool cursor_require_bytes(Cursor *cursor, uint64_t size)
{
    if (__builtin_expect(size <= cursor_get_remaining(cursor), 1))
        return true;
    cursor_fail(cursor, "unexpected end of data");
    return false;
}

CURSOR_INLINE void cursor_skip(Cursor *cursor, uint64_t size)
{
    if (cursor_require_bytes(cursor, size))
        cursor->position += size;
}

/* Returns a cursor at `offset` in `bytes`. It has an error if `offset` > `bytes.size`. */
CURSOR_INLINE Cursor cursor_create(Bytes bytes, uint64_t offset, bool big_endian)
{
    const uint8_t *data = bytes.data ? bytes.data : (const uint8_t *)"";
    Cursor cursor = {
        .base = (uintptr_t)data, .position = data, .end = data, .big_endian = big_endian};
    if (bytes.data)
        cursor.end += bytes.size;
    cursor_skip(&cursor, offset);
    return cursor;
}

/* Like cursor_create, where `part` holds only the bytes of a section from offset `start` on. */
CURSOR_INLINE Cursor cursor_create_partial(Bytes part, uint64_t start, uint64_t offset,
                                           bool big_endian)
{
    Cursor cursor = cursor_create(part, 0, big_endian);
    cursor.base -= (uintptr_t)start;
    cursor_skip(&cursor, offset - start);
    return cursor;
}

/* Consumes `size` bytes and returns a cursor limited to them. Both cursors fail if fewer remain. */
CURSOR_INLINE Cursor cursor_read_slice(Cursor *cursor, uint64_t size)
{
    if (!cursor_require_bytes(cursor, size))
        return *cursor;
    Cursor slice = *cursor;
    cursor->position += size;
    slice.end = cursor->position;
    return slice;
}

CURSOR_INLINE Bytes cursor_read_bytes(Cursor *cursor, uint64_t size)
{
    const Cursor slice = cursor_read_slice(cursor, size);
    return (Bytes){slice.position, (size_t)cursor_get_remaining(&slice)};
}

CURSOR_INLINE uint8_t cursor_read_u8(Cursor *cursor)
{
    return cursor_require_bytes(cursor, 1) ? *cursor->position++ : 0;
}

/* Copies and consumes `size` bytes. Leaves `destination` unchanged if fewer remain. */
CURSOR_INLINE void cursor_copy_bytes(Cursor *cursor, void *destination, size_t size)
{
    if (cursor_require_bytes(cursor, size)) {
        memcpy(destination, cursor->position, size);
        cursor->position += size;
    }
}

CURSOR_INLINE uint16_t cursor_read_u16(Cursor *cursor)
{
    uint16_t value = 0;
    cursor_copy_bytes(cursor, &value, sizeof value);
    return __builtin_expect(cursor->big_endian, 0) ? be16toh(value) : le16toh(value);
}

CURSOR_INLINE uint32_t cursor_read_u32(Cursor *cursor)
{
    uint32_t value = 0;
    cursor_copy_bytes(cursor, &value, sizeof value);
    return __builtin_expect(cursor->big_endian, 0) ? be32toh(value) : le32toh(value);
}

CURSOR_INLINE uint64_t cursor_read_u64(Cursor *cursor)
{
    uint64_t value = 0;
    cursor_copy_bytes(cursor, &value, sizeof value);
    return __builtin_expect(cursor->big_endian, 0) ? be64toh(value) : le64toh(value);
}

/* Loads a little-endian integer of `size` bytes. Eight bytes must be readable at `position`. */
CURSOR_INLINE uint64_t load_le_uint(const uint8_t *position, unsigned size)
{
    static const uint64_t masks[] = {0,          0xff,         0xffff,         0xffffff,
                                     0xffffffff, 0xffffffffff, 0xffffffffffff, 0xffffffffffffff,
                                     UINT64_MAX};
    uint64_t word;
    memcpy(&word, position, sizeof word);
    return le64toh(word) & masks[size];
}

/* Reads an unsigned integer; `size` is 0 to 8 bytes. */
CURSOR_INLINE uint64_t cursor_read_uint(Cursor *cursor, unsigned size)
{
    /* The fast path does not branch on `size`. */
    if (__builtin_expect(size - 1 < 8 && cursor_get_remaining(cursor) >= 8 && !cursor->big_endian,
                         1)) {
        cursor->position += size;
        return load_le_uint(cursor->position - size, size);
    }
    if (size > 8)
        cursor_fail(cursor, "integer size exceeds 8 bytes");
    if (!cursor_require_bytes(cursor, size))
        return 0;
    uint64_t value = 0;
    for (unsigned i = 0; i < size; i++)
        value = value << 8 | cursor->position[cursor->big_endian ? i : size - 1 - i];
    cursor->position += size;
    return value;
}

/* Reads an unsigned integer of `size` (1 to 8) bytes at `offset`. Returns false if it is out of
 * bounds. */
CURSOR_INLINE bool bytes_read_uint(Bytes bytes, uint64_t offset, unsigned size, bool big_endian,
                                   uint64_t *value)
{
    if (__builtin_expect(offset < bytes.size && bytes.size - offset >= 8 && !big_endian, 1)) {
        *value = load_le_uint(bytes.data + offset, size);
        return true;
    }
    Cursor cursor = cursor_create(bytes, offset, big_endian);
    *value = cursor_read_uint(&cursor, size);
    return !cursor.error;
}

/* `bits` is 1 to 64. */
CURSOR_INLINE int64_t sign_extend(uint64_t value, unsigned bits)
{
    return (int64_t)(value << (64 - bits)) >> (64 - bits);
}

/* Reads a signed integer; `size` is 1 to 8 bytes. */
CURSOR_INLINE int64_t cursor_read_int(Cursor *cursor, unsigned size)
{
    const uint64_t value = cursor_read_uint(cursor, size);
    return size >= 1 && size <= 8 ? sign_extend(value, size * 8) : 0;
}

/* Decodes a LEB128 without branching on its size, and returns that size, or 0 if it exceeds 4
 * bytes. Four bytes must be readable at `position`. */
CURSOR_INLINE unsigned decode_short_leb(const uint8_t *position, uint64_t *value)
{
    uint32_t word;
    memcpy(&word, position, sizeof word);
    word = le32toh(word);
    const uint32_t terminator_bits = ~word & 0x80808080;
    if (__builtin_expect(terminator_bits == 0, 0))
        return 0;
    word &= (terminator_bits ^ (terminator_bits - 1)) & 0x7f7f7f7f;
    word = (word & 0x007f007f) | (word & 0x7f007f00) >> 1;
    *value = (word & 0x3fff) | word >> 16 << 14;
    return (unsigned)__builtin_ctz(terminator_bits) / 8 + 1;
}

/* Bits past the 64th are dropped: DWARF allows padding, and constants of any width. */
CURSOR_INLINE uint64_t cursor_read_leb(Cursor *cursor, bool is_signed)
{
    uint64_t value = 0;
    const unsigned size =
        cursor_get_remaining(cursor) >= 4 ? decode_short_leb(cursor->position, &value) : 0;
    if (__builtin_expect(size > 0, 1)) {
        cursor->position += size;
        return is_signed ? (uint64_t)sign_extend(value, 7 * size) : value;
    }
    unsigned shift = 0;
    uint8_t byte;
    do {
        if (!cursor_require_bytes(cursor, 1))
            return 0;
        byte = *cursor->position++;
        if (shift < 64) {
            value |= (uint64_t)(byte & 0x7f) << shift;
            shift += 7;
        }
    } while (__builtin_expect(byte & 0x80, 0));
    return is_signed && shift < 64 ? (uint64_t)sign_extend(value, shift) : value;
}

CURSOR_INLINE uint64_t cursor_read_uleb(Cursor *cursor)
{
    if (__builtin_expect(!cursor_is_done(cursor) && *cursor->position < 0x80, 1))
        return *cursor->position++;
    return cursor_read_leb(cursor, false);
}

CURSOR_INLINE int64_t cursor_read_sleb(Cursor *cursor)
{
    if (__builtin_expect(!cursor_is_done(cursor) && *cursor->position < 0x80, 1))
        return sign_extend(*cursor->position++, 7);
    return (int64_t)cursor_read_leb(cursor, true);
}

/* Like cursor_read_uleb, but faster where the encoded size defeats branch prediction. */
CURSOR_INLINE uint64_t cursor_read_uleb_branchless(Cursor *cursor)
{
    return cursor_read_leb(cursor, false);
}

/* Reads a NUL-terminated string. Fails and returns "" if there is no terminator. */
CURSOR_INLINE const char *cursor_read_string(Cursor *cursor)
{
    const uint8_t *nul = memchr(cursor->position, 0, (size_t)cursor_get_remaining(cursor));
    if (!nul) {
        cursor_fail(cursor, "unterminated string");
        return "";
    }
    const char *string = (const char *)cursor->position;
    cursor->position = nul + 1;
    return string;
}

/* Reads an integer of `size` (1 to 8) bytes, `distance` bytes ahead, without advancing. Returns 0
 * if it is out of bounds. */
CURSOR_INLINE uint64_t cursor_peek_uint(const Cursor *cursor, uint8_t distance, unsigned size)
{
    if (__builtin_expect(cursor_get_remaining(cursor) >= UINT8_MAX + 8 && !cursor->big_endian, 1))
        return load_le_uint(cursor->position + distance, size);
    Cursor lookahead = *cursor;
    cursor_skip(&lookahead, distance);
    return cursor_read_uint(&lookahead, size);
}
