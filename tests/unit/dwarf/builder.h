/* Writes the bytes of DWARF sections in any byte order, offset size and address size. */
#pragma once

#include "dwarf/debug_info.h"

typedef struct {
    UnitFormat format;
    Image image;
    Budget budget;
    VEC(uint8_t) sections[DEBUG_SECTION_COUNT];
    DebugSectionId current;
    DebugInfo info;
} Builder;

static inline size_t get_offset(const Builder *builder)
{
    return builder->sections[builder->current].count;
}

static inline void patch_uint(Builder *builder, size_t offset, unsigned size, uint64_t value)
{
    for (unsigned i = 0; i < size; i++)
        builder->sections[builder->current].items[offset + i] =
            (uint8_t)(value >> 8 * (builder->image.big_endian ? size - 1 - i : i));
}

static inline void put_uint(Builder *builder, unsigned size, uint64_t value)
{
    for (unsigned i = 0; i < size; i++)
        vec_push(&builder->sections[builder->current], 0);
    patch_uint(builder, get_offset(builder) - size, size, value);
}

static inline void put_bytes(Builder *builder, const uint8_t *bytes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        put_uint(builder, 1, bytes[i]);
}

#define PUT(builder, ...)                                                                          \
    put_bytes(builder, (const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__}))

static inline void put_address(Builder *builder, uint64_t address)
{
    put_uint(builder, builder->format.address_size, address);
}

/* Returns where the offset ends, for end_length. */
static inline size_t put_offset(Builder *builder, uint64_t offset)
{
    put_uint(builder, builder->format.offset_size, offset);
    return get_offset(builder);
}

static inline size_t begin_contribution(Builder *builder, DebugSectionId section)
{
    builder->current = section;
    if (builder->format.offset_size == 8)
        put_uint(builder, 4, UINT32_MAX);
    return put_offset(builder, 0);
}

static inline void end_length(Builder *builder, size_t start)
{
    const uint8_t size = builder->format.offset_size;
    patch_uint(builder, start - size, size, get_offset(builder) - start);
}

static inline const DebugInfo *builder_read(Builder *builder)
{
    DwarfFile *file = &builder->info.file;
    builder->budget.remaining = BUDGET_BASE;
    builder->image.arch = arch_find(EM_NONE, 8);
    *file = (DwarfFile){&builder->image, builder->image.big_endian, .budget = &builder->budget};
    for (DebugSectionId id = 0; id < DEBUG_SECTION_COUNT; id++)
        file->sections[id] =
            (DebugSection){"section", SECTION_READY,
                           .bytes = {builder->sections[id].items, builder->sections[id].count}};
    debug_info_read(&builder->info, 1);
    return &builder->info;
}

static inline void builder_deinit(Builder *builder)
{
    debug_info_deinit(&builder->info);
    for (DebugSectionId id = 0; id < DEBUG_SECTION_COUNT; id++)
        vec_free(&builder->sections[id]);
}
