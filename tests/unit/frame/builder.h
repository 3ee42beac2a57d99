/* Writes the bytes of unwind tables. */
#pragma once

#include "../testing.h"
#include "dwarf/frame.h"

#include <dwarf.h>
#include <elf.h>

#define BYTES(...) ((Bytes){(const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__})})

constexpr int SECTION_ADDRESS = 0x8000;

typedef struct {
    FrameKind kind;
    bool big_endian, is_dwarf64;
    VEC(uint8_t) data;
} Builder;

static inline void patch_uint(Builder *builder, size_t offset, uint64_t value, unsigned size)
{
    for (unsigned i = 0; i < size; i++, value >>= 8)
        builder->data.items[offset + (builder->big_endian ? size - 1 - i : i)] = (uint8_t)value;
}

static inline void put_uint(Builder *builder, uint64_t value, unsigned size)
{
    for (unsigned i = 0; i < size; i++)
        vec_push(&builder->data, 0);
    patch_uint(builder, builder->data.count - size, value, size);
}

static inline void put_bytes(Builder *builder, Bytes bytes)
{
    for (size_t i = 0; i < bytes.size; i++)
        put_uint(builder, bytes.data[i], 1);
}

static inline unsigned get_id_size(const Builder *builder)
{
    return builder->is_dwarf64 && builder->kind == FRAME_DEBUG ? 8 : 4;
}

static inline size_t begin_entry(Builder *builder)
{
    const size_t offset = builder->data.count;
    if (builder->is_dwarf64)
        put_uint(builder, UINT32_MAX, 4);
    put_uint(builder, 0, builder->is_dwarf64 ? 8 : 4);
    return offset;
}

static inline size_t end_entry(Builder *builder, size_t offset)
{
    while (builder->data.count % 4)
        put_uint(builder, DW_CFA_nop, 1);
    const size_t length = offset + (builder->is_dwarf64 ? 4 : 0),
                 size = builder->is_dwarf64 ? 8 : 4;
    patch_uint(builder, length, builder->data.count - length - size, (unsigned)size);
    return offset;
}

/* `body` starts with the version. */
static inline size_t put_cie(Builder *builder, Bytes body)
{
    const size_t offset = begin_entry(builder);
    put_uint(builder, builder->kind == FRAME_EH ? 0 : UINT64_MAX, get_id_size(builder));
    put_bytes(builder, body);
    return end_entry(builder, offset);
}

/* As for x86-64, but with absolute 8-byte addresses. */
static inline size_t put_default_cie(Builder *builder)
{
    return put_cie(builder, BYTES(1, 0, 1, 0x78, 16, DW_CFA_def_cfa, 7, 8, DW_CFA_offset | 16, 1));
}

static inline size_t begin_fde(Builder *builder, size_t cie)
{
    const size_t offset = begin_entry(builder);
    put_uint(builder, builder->kind == FRAME_EH ? builder->data.count - cie : cie,
             get_id_size(builder));
    return offset;
}

static inline size_t put_fde(Builder *builder, size_t cie, Range code, Bytes instructions)
{
    const size_t offset = begin_fde(builder, cie);
    put_uint(builder, code.start, 8);
    put_uint(builder, range_get_size(code), 8);
    put_bytes(builder, instructions);
    return end_entry(builder, offset);
}

static inline FrameSection get_section(const Builder *builder)
{
    return (FrameSection){.name = "built",
                          .kind = builder->kind,
                          .bytes = {builder->data.items, builder->data.count},
                          .address = SECTION_ADDRESS,
                          .data_base = 0x500,
                          .arch = arch_find(EM_X86_64, 8),
                          .address_size = 8,
                          .big_endian = builder->big_endian};
}

static inline void read_frame_table(FrameTable *table, const Builder *builder)
{
    const FrameSection section = get_section(builder);
    frame_table_read(table, &section);
}

static inline void free_fixture(FrameTable *table, Builder *builder)
{
    frame_table_deinit(table);
    vec_free(&builder->data);
}

#define assert_range(range, first, past)                                                           \
    (assert_int_equal((range).start, first), assert_int_equal((range).end, past))
