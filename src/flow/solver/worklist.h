/* Priority queue of blocks to interpret. In address order, most blocks come after their
 * predecessors. */
#pragma once

#include "base/vec.h"

#include <stdint.h>

constexpr uint64_t NO_WORKLIST_KEY = UINT64_MAX;

/* A key is offset << 32 | index. */
typedef struct {
    VEC(uint64_t) heap;
    uint64_t front; /* a low key, cached outside the heap because it is usually popped next */
} Worklist;

/* Clears `worklist` and reserves space for `capacity` blocks. */
static inline void worklist_reset(Worklist *worklist, size_t capacity)
{
    vec_reserve(&worklist->heap, capacity + 1);
    worklist->heap.count = 0;
    worklist->front = NO_WORKLIST_KEY;
}

static inline bool worklist_is_empty(const Worklist *worklist)
{
    return worklist->heap.count == 0 && worklist->front == NO_WORKLIST_KEY;
}

static inline void worklist_push(Worklist *worklist, uint32_t offset, uint32_t block)
{
    const uint64_t key = (uint64_t)offset << 32 | block;
    const uint64_t larger_key = key > worklist->front ? key : worklist->front;
    worklist->front = key > worklist->front ? worklist->front : key;
    if (larger_key == NO_WORKLIST_KEY)
        return;
    uint64_t *heap = worklist->heap.items;
    size_t index = worklist->heap.count++;
    for (; index > 0 && heap[(index - 1) / 2] > larger_key; index = (index - 1) / 2)
        heap[index] = heap[(index - 1) / 2];
    heap[index] = larger_key;
}

/* Removes and returns the block with the lowest offset. `worklist` must not be empty. */
static inline uint32_t worklist_pop(Worklist *worklist)
{
    uint64_t *heap = worklist->heap.items;
    const uint64_t front = worklist->front;
    worklist->front = NO_WORKLIST_KEY;
    if (worklist->heap.count == 0 || front < heap[0])
        return (uint32_t)front;

    const uint32_t block = (uint32_t)heap[0];
    const uint64_t sifted_key = front == NO_WORKLIST_KEY ? heap[--worklist->heap.count] : front;
    const size_t count = worklist->heap.count;
    heap[count] = NO_WORKLIST_KEY;
    size_t index = 0;
    for (size_t child = 1; child < count; index = child, child = 2 * child + 1) {
        child += heap[child + 1] < heap[child];
        if (heap[child] >= sifted_key)
            break;
        heap[index] = heap[child];
    }
    heap[index] = sifted_key;
    return block;
}
