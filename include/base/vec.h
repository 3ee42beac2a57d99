/* Growable arrays. A zeroed vector is empty; pushing may move the items. */
#pragma once

#include "base/memory.h"

#include <string.h>

#define VEC(Type)                                                                                  \
    struct {                                                                                       \
        typeof(Type) *items;                                                                       \
        size_t count, capacity;                                                                    \
    }

/* Reallocates `items` to at least `min_capacity` elements, and at least doubles `*capacity`. */
[[gnu::returns_nonnull]] static inline void *vec_grow(void *items, size_t *capacity,
                                                      size_t min_capacity, size_t item_size)
{
    *capacity = min_capacity > *capacity * 2 ? min_capacity : *capacity * 2;
    return mem_resize(items, *capacity, item_size);
}

[[gnu::returns_nonnull]] static inline void *
vec_ensure_capacity(void *items, size_t *capacity, size_t min_capacity, size_t item_size)
{
    return __builtin_expect(items && min_capacity <= *capacity, 1)
               ? items
               : vec_grow(items, capacity, min_capacity, item_size);
}

/* Afterwards `vec->items` is not null. */
#define vec_reserve(vec, min_capacity)                                                             \
    ((void)((vec)->items = vec_ensure_capacity((vec)->items, &(vec)->capacity, min_capacity,       \
                                               sizeof *(vec)->items)))

/* Appends an uninitialized item and returns its address. Faster than vec_push for a struct with
 * small members, but the value assigned to it must not be read from `vec`. */
#define vec_add(vec)                                                                               \
    (__builtin_expect((vec)->count < (vec)->capacity, 1)                                           \
         ? ((vec)->items ? (void)0 : __builtin_unreachable())                                      \
         : (void)((vec)->items = vec_grow((vec)->items, &(vec)->capacity, (vec)->count + 1,        \
                                          sizeof *(vec)->items)),                                  \
     &(vec)->items[(vec)->count++])

#define vec_push(vec, ...)                                                                         \
    do {                                                                                           \
        const typeof(*(vec)->items) item_ = __VA_ARGS__;                                           \
        *vec_add(vec) = item_;                                                                     \
    } while (0)

/* Shrinks the capacity to the count. */
#define vec_trim(vec)                                                                              \
    do {                                                                                           \
        if ((vec)->count < (vec)->capacity)                                                        \
            (vec)->items =                                                                         \
                mem_resize((vec)->items, (vec)->capacity = (vec)->count, sizeof *(vec)->items);    \
    } while (0)

#define vec_append(vec, other)                                                                     \
    do {                                                                                           \
        if ((other)->count) {                                                                      \
            vec_reserve(vec, (vec)->count + (other)->count);                                       \
            memcpy((vec)->items + (vec)->count, (other)->items,                                    \
                   (other)->count * sizeof *(vec)->items);                                         \
            (vec)->count += (other)->count;                                                        \
        }                                                                                          \
    } while (0)

#define vec_last(vec) (&(vec)->items[(vec)->count - 1])

#define vec_free(vec)                                                                              \
    (free((vec)->items), (vec)->items = nullptr, (vec)->count = (vec)->capacity = 0)

/* Declares `item`, a pointer to each element in turn. */
#define vec_each(item, vec)                                                                        \
    for (typeof(*(vec)->items) *(item) = (vec)->items;                                             \
         (item) && (item) < (vec)->items + (vec)->count; (item)++)
