/* A set of small numbers, one bit each. */
#pragma once

#include "base/memory.h"

#include <stdint.h>
#include <string.h>

typedef struct {
    uint64_t *words;
    uint64_t size; /* in bits; a number >= `size` is never a member */
} Bitmap;

static inline Bitmap bitmap_new(uint64_t size)
{
    return (Bitmap){mem_alloc((size_t)(size / 64 + 1), sizeof(uint64_t)), size};
}

static inline void bitmap_grow(Bitmap *bitmap, uint64_t size)
{
    const Bitmap larger = bitmap_new(size);
    memcpy(larger.words, bitmap->words, (size_t)(bitmap->size / 64 + 1) * sizeof(uint64_t));
    free(bitmap->words);
    *bitmap = larger;
}

static inline void bitmap_free(Bitmap *bitmap)
{
    free(bitmap->words);
    *bitmap = (Bitmap){};
}

static inline bool bitmap_has(const Bitmap *bitmap, uint64_t number)
{
    return number < bitmap->size && bitmap->words[number / 64] >> (number % 64) & 1;
}

static inline void bitmap_add(Bitmap *bitmap, uint64_t number)
{
    if (number < bitmap->size)
        bitmap->words[number / 64] |= (uint64_t)1 << (number % 64);
}

/* Returns the smallest member >= `number`, or a value >= `bitmap->size` if there is none. */
static inline uint64_t bitmap_find_next(const Bitmap *bitmap, uint64_t number)
{
    for (; number < bitmap->size; number = (number / 64 + 1) * 64) {
        const uint64_t remaining_bits = bitmap->words[number / 64] >> (number % 64);
        if (remaining_bits)
            return number + (uint64_t)__builtin_ctzll(remaining_bits);
    }
    return number;
}

/* Sets bits in a bitmap that several threads share. Consecutive bits of one word are batched into
 * one atomic write. */
typedef struct {
    Bitmap *bitmap;
    uint64_t word_index;
    uint64_t pending;
} BitmapWriter;

static inline void bitmap_writer_flush(BitmapWriter *writer)
{
    if (writer->pending)
        __atomic_fetch_or(&writer->bitmap->words[writer->word_index], writer->pending,
                          __ATOMIC_RELAXED);
    writer->pending = 0;
}

static inline void bitmap_writer_add(BitmapWriter *writer, uint64_t number)
{
    if (number >= writer->bitmap->size)
        return;
    if (number / 64 != writer->word_index)
        bitmap_writer_flush(writer);
    writer->word_index = number / 64;
    writer->pending |= (uint64_t)1 << (number % 64);
}
