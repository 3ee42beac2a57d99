/* Sorting and searching arrays of structs by one uint64_t member. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define VEC_KEY_OFFSET(vec, member)                                                                \
    _Generic((vec)->items->member, uint64_t: offsetof(typeof(*(vec)->items), member))

/* Stable and linear. To order by two members, sort by the minor one first. */
#define vec_sort_by(vec, member)                                                                   \
    sort_by_key((vec)->items, (vec)->count, sizeof *(vec)->items, VEC_KEY_OFFSET(vec, member))

/* Sorts only the items from index `first` on. */
#define vec_sort_tail_by(vec, first, member)                                                       \
    ((vec)->count > (first) ? sort_by_key((vec)->items + (first), (vec)->count - (first),          \
                                          sizeof *(vec)->items, VEC_KEY_OFFSET(vec, member))       \
                            : (void)0)

/* The index of the first item whose `member` is > `key`, or `vec->count`. */
#define vec_upper_bound(vec, member, key)                                                          \
    find_upper_bound((vec)->items, (vec)->count, sizeof *(vec)->items,                             \
                     VEC_KEY_OFFSET(vec, member), key)

/* The index of the first item whose `member` is >= `key`, or `vec->count`. */
#define vec_lower_bound(vec, member, key) ((key) == 0 ? 0 : vec_upper_bound(vec, member, (key) - 1))

void sort_by_key(void *items, size_t count, size_t size, size_t key_offset);

static inline uint64_t sort_get_key(const void *items, size_t index, size_t size, size_t key_offset)
{
    uint64_t key;
    memcpy(&key, (const char *)items + index * size + key_offset, sizeof key);
    return key;
}

static inline size_t find_upper_bound(const void *items, size_t count, size_t size,
                                      size_t key_offset, uint64_t key)
{
    if (count == 0)
        return 0;
    size_t low = 0;
    /* Most searches end near the previous one, so the first branches are predictable. */
    while (count > 64) {
        const size_t half = count / 2;
        if (sort_get_key(items, low + half, size, key_offset) <= key) {
            __asm__(""); /* prevents a conditional move */
            low += half;
        }
        count -= half;
    }
    while (count > 1) {
        const size_t half = count / 2;
        low += sort_get_key(items, low + half, size, key_offset) <= key ? half : 0;
        count -= half;
    }
    return low + (sort_get_key(items, low, size, key_offset) <= key);
}
