#include "base/arena.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>

constexpr size_t BLOCK_SIZE = 4000;

struct ArenaBlock {
    struct ArenaBlock *next;
    char text[];
};

static char *allocate_bytes(Arena *arena, size_t size)
{
    if (size > arena->remaining) {
        arena->remaining = size > BLOCK_SIZE ? size : BLOCK_SIZE;
        struct ArenaBlock *block = mem_resize(nullptr, 1, sizeof *block + arena->remaining);
        block->next = arena->head;
        arena->head = block;
        arena->next_free = block->text;
    }
    char *text = arena->next_free;
    arena->next_free += size;
    arena->remaining -= size;
    return text;
}

const char *arena_strdup(Arena *arena, const char *text)
{
    if (!text)
        return nullptr;
    const size_t size = strlen(text) + 1;
    return memcpy(allocate_bytes(arena, size), text, size);
}

void *arena_copy(Arena *arena, const void *data, size_t size)
{
    const size_t mask = alignof(max_align_t) - 1;
    char *unaligned = allocate_bytes(arena, size + mask);
    return memcpy(unaligned + (-(uintptr_t)unaligned & mask), data, size);
}

const char *arena_vprintf(Arena *arena, const char *format, va_list args)
{
    va_list args_copy;
    va_copy(args_copy, args);
    const int length = vsnprintf(arena->next_free, arena->remaining, format, args);
    if (length < 0)
        mem_exit_out_of_memory();
    const size_t size = (size_t)length + 1;
    const bool was_written = size <= arena->remaining;
    char *text = allocate_bytes(arena, size);
    if (!was_written)
        vsnprintf(text, size, format, args_copy);
    va_end(args_copy);
    return text;
}

const char *arena_printf(Arena *arena, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const char *text = arena_vprintf(arena, format, args);
    va_end(args);
    return text;
}

void arena_merge(Arena *arena, Arena *other)
{
    struct ArenaBlock **end = &other->head;
    while (*end)
        end = &(*end)->next;
    *end = arena->head;
    arena->head = other->head;
    *other = (Arena){};
}

void arena_deinit(Arena *arena)
{
    while (arena->head) {
        struct ArenaBlock *next = arena->head->next;
        free(arena->head);
        arena->head = next;
    }
    *arena = (Arena){};
}
