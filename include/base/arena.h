/* A bump allocator for small objects with one lifetime. A zeroed arena is empty. Not thread-safe.
 */
#pragma once

#include "base/memory.h"

typedef struct {
    struct ArenaBlock *head;
    char *next_free;
    size_t remaining;
} Arena;

/* Returns null if `text` is null. */
const char *arena_strdup(Arena *arena, const char *text);
/* The copy is aligned for any type. */
void *arena_copy(Arena *arena, const void *data, size_t size);
PRINTF(2, 3) const char *arena_printf(Arena *arena, const char *format, ...);
PRINTF(2, 0) const char *arena_vprintf(Arena *arena, const char *format, va_list args);
/* Moves all allocations of `other` into `arena`, and leaves `other` empty. */
void arena_merge(Arena *arena, Arena *other);
void arena_deinit(Arena *arena);
