#include "index_map.h"

#include "base/memory.h"

constexpr size_t MIN_CAPACITY = 32;

typedef struct IndexMapEntry {
    uint64_t key;
    uint32_t value; /* 0 if the entry is free */
} IndexMapEntry;

static IndexMapEntry *find_entry(const IndexMap *map, uint64_t key)
{
    size_t index =
        (size_t)(key * UINT64_C(0x9e3779b97f4a7c15) >> (64 - __builtin_ctzll(map->capacity)));
    while (map->entries[index].value && map->entries[index].key != key)
        index = (index + 1) & (map->capacity - 1);
    return &map->entries[index];
}

static void grow_map(IndexMap *map)
{
    const IndexMap old = *map;
    map->capacity = old.capacity ? 4 * old.capacity : MIN_CAPACITY;
    map->entries = mem_alloc(map->capacity, sizeof *map->entries);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.entries[i].value)
            *find_entry(map, old.entries[i].key) = old.entries[i];
    free(old.entries);
}

uint32_t index_map_get(const IndexMap *map, uint64_t key)
{
    return map->count ? find_entry(map, key)->value : 0;
}

void index_map_set(IndexMap *map, uint64_t key, uint32_t value)
{
    if (2 * map->count >= map->capacity)
        grow_map(map);
    IndexMapEntry *entry = find_entry(map, key);
    map->count += entry->value == 0;
    *entry = (IndexMapEntry){key, value};
}

void index_map_clear(IndexMap *map)
{
    free(map->entries);
    *map = (IndexMap){};
}
