/*
 * A cursor for loops over millions of short records. One bounds check per record guarantees
 * UNCHECKED_READABLE_BYTES bytes, so no read at a uint8_t `distance` can be out of bounds.
 */
#pragma once

#include "base/cursor.h"

constexpr int UNCHECKED_MAX_STRING_SIZE = 128;
constexpr int UNCHECKED_READABLE_BYTES = 2 + UNCHECKED_MAX_STRING_SIZE + 2 * UINT8_MAX;

/* The start of a record. */
typedef struct {
    const uint8_t *position;
} UncheckedCursor;

/* For random access. False unless UNCHECKED_READABLE_BYTES are readable at `offset` in `bytes`. */
CURSOR_INLINE bool unchecked_cursor_open(Bytes bytes, uint64_t offset, UncheckedCursor *record)
{
    if (offset >= bytes.size || bytes.size - offset < UNCHECKED_READABLE_BYTES)
        return false;
    record->position = bytes.data + offset;
    return true;
}

typedef struct {
    uintptr_t base;
    const uint8_t *position;
    const uint8_t *limit; /* UNCHECKED_READABLE_BYTES are readable at each position before it */
} RecordIterator;

/* Iterates over the records that start in the next `size` bytes of `cursor`, except those in its
 * last UNCHECKED_READABLE_BYTES. */
CURSOR_INLINE RecordIterator record_iterator_create(const Cursor *cursor, uint64_t size)
{
    const uint64_t remaining = cursor_get_remaining(cursor);
    const uint64_t safe_size =
        remaining < UNCHECKED_READABLE_BYTES ? 0 : remaining - UNCHECKED_READABLE_BYTES;
    return (RecordIterator){cursor->base, cursor->position,
                            cursor->position + (size < safe_size ? size : safe_size)};
}

CURSOR_INLINE bool record_iterator_next(const RecordIterator *iterator, UncheckedCursor *record)
{
    record->position = iterator->position;
    return iterator->position < iterator->limit;
}

/* The next record starts `distance` bytes after `record`. */
CURSOR_INLINE void record_iterator_advance(RecordIterator *iterator, UncheckedCursor record,
                                           uint8_t distance)
{
    iterator->position = record.position + distance;
}

CURSOR_INLINE uint64_t record_iterator_get_record_offset(const RecordIterator *iterator,
                                                         UncheckedCursor record)
{
    return (uintptr_t)record.position - iterator->base;
}

CURSOR_INLINE uint64_t record_iterator_get_offset(const RecordIterator *iterator)
{
    return record_iterator_get_record_offset(iterator, (UncheckedCursor){iterator->position});
}

/* Consumes a ULEB128 of 1 or 2 bytes; returns UINT64_MAX for a longer one. Call at most once per
 * record. */
CURSOR_INLINE uint64_t unchecked_read_short_uleb(UncheckedCursor *record)
{
    const uint8_t first = *record->position++;
    if (__builtin_expect(first < 0x80, 1))
        return first;
    const uint8_t second = *record->position++;
    return second < 0x80 ? (first & 0x7fU) | (uint64_t)second << 7 : UINT64_MAX;
}

/* Skips a string; returns false if its size exceeds UNCHECKED_MAX_STRING_SIZE. Call at most once
 * per record. */
CURSOR_INLINE bool unchecked_skip_string(UncheckedCursor *record)
{
    for (unsigned scanned = 0; scanned < UNCHECKED_MAX_STRING_SIZE; scanned += 8) {
        const uint64_t word = load_le_uint(record->position + scanned, 8);
        const uint64_t zeros = (word - 0x0101010101010101) & ~word & 0x8080808080808080;
        if (zeros) {
            record->position += scanned + (unsigned)__builtin_ctzll(zeros) / 8 + 1;
            return true;
        }
    }
    return false;
}

CURSOR_INLINE uint32_t unchecked_peek_le32(UncheckedCursor record, uint8_t distance)
{
    uint32_t value;
    memcpy(&value, record.position + distance, sizeof value);
    return le32toh(value);
}

/* Reads a little-endian integer; `size` is 0 to 8 bytes. */
CURSOR_INLINE uint64_t unchecked_peek_uint(UncheckedCursor record, uint8_t distance, unsigned size)
{
    return load_le_uint(record.position + distance, size);
}

/* Decodes a LEB128 into `*value` without sign extension. Returns its size, or 0 if that exceeds 4
 * bytes. */
CURSOR_INLINE uint8_t unchecked_peek_leb(UncheckedCursor record, uint8_t distance, uint64_t *value)
{
    return (uint8_t)decode_short_leb(record.position + distance, value);
}

CURSOR_INLINE Bytes unchecked_peek_bytes(UncheckedCursor record, uint8_t distance, uint8_t size)
{
    return (Bytes){record.position + distance, size};
}
