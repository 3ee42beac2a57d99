/* A hash map from 64-bit keys to 32-bit values. A zeroed map is empty. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef struct {
    struct IndexMapEntry *entries;
    size_t count, capacity;
} IndexMap;

/* Returns 0 if `key` is absent. */
uint32_t index_map_get(const IndexMap *map, uint64_t key);
/* `value` must not be 0. */
void index_map_set(IndexMap *map, uint64_t key, uint32_t value);
/* Frees the entries, and leaves `map` empty. */
void index_map_clear(IndexMap *map);
