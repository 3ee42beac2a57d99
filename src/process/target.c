#include "process/target.h"

#include "base/sort.h"

#include <limits.h>

Target *target_new(const char *path, const TargetCallbacks *callbacks, void *source)
{
    Target *target = mem_alloc(1, sizeof *target);
    *target = (Target){callbacks, source, .path = nullptr};
    target->path = arena_strdup(&target->arena, path);
    return target;
}

void target_close(Target *target)
{
    if (!target)
        return;
    target->callbacks->close(target);
    vec_free(&target->segments);
    vec_free(&target->mappings);
    vec_free(&target->threads);
    arena_deinit(&target->arena);
    free(target);
}

void target_add_mapping(Target *target, FileMapping mapping)
{
    static const char suffix[] = " (deleted)";
    size_t length = strlen(mapping.path);
    mapping.is_deleted =
        length > strlen(suffix) && strcmp(mapping.path + length - strlen(suffix), suffix) == 0;
    length -= mapping.is_deleted ? strlen(suffix) : 0;
    mapping.path = arena_printf(&target->arena, "%.*s", (int)length, mapping.path);
    vec_push(&target->mappings, mapping);
}

const TargetSegment *target_find_segment(const Target *target, uint64_t address)
{
    const size_t after = vec_upper_bound(&target->segments, memory.start, address);
    const TargetSegment *segment = after ? &target->segments.items[after - 1] : nullptr;
    return segment && range_contains(segment->memory, address) ? segment : nullptr;
}

const FileMapping *target_find_mapping(const Target *target, uint64_t address)
{
    const size_t after = vec_upper_bound(&target->mappings, memory.start, address);
    const FileMapping *mapping = after ? &target->mappings.items[after - 1] : nullptr;
    return mapping && range_contains(mapping->memory, address) ? mapping : nullptr;
}

size_t target_read_memory(Target *target, uint64_t address, void *buffer, size_t size)
{
    return target->callbacks->read_memory(target, address, buffer, size);
}

bool target_read_uint(Target *target, uint64_t address, unsigned size, uint64_t *number)
{
    uint8_t bytes[sizeof *number];
    if (size > sizeof bytes)
        return false;
    Cursor cursor = cursor_create((Bytes){bytes, target_read_memory(target, address, bytes, size)},
                                  0, target->big_endian);
    *number = cursor_read_uint(&cursor, size);
    return !cursor.error;
}

const char *target_read_path(Target *target, uint64_t address)
{
    uint8_t bytes[PATH_MAX] = {};
    Cursor cursor = cursor_create(
        (Bytes){bytes, target_read_memory(target, address, bytes, sizeof bytes)}, 0, false);
    const char *path = cursor_read_string(&cursor);
    return *path ? arena_strdup(&target->arena, path) : nullptr;
}

MemoryMatch target_compare_memory(Target *target, uint64_t address, Bytes bytes)
{
    AUTO_FREE uint8_t *copy = mem_alloc(bytes.size, 1);
    if (bytes.size == 0 || target_read_memory(target, address, copy, bytes.size) < bytes.size)
        return MEMORY_ABSENT;
    return memcmp(copy, bytes.data, bytes.size) == 0 ? MEMORY_EQUALS : MEMORY_DIFFERS;
}

bool target_is_address_truncated(const Target *target, uint64_t address)
{
    return target->callbacks->is_address_truncated(target, address);
}
