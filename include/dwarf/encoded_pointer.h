/* The DW_EH_PE_* pointer encodings of the Linux Standard Base. */
#pragma once

#include "dwarf/frame.h"

#include <dwarf.h>

constexpr int POINTER_FORMAT = 0x0f;
constexpr int POINTER_BASE = 0x70;

static inline Cursor frame_open_cursor(const FrameSection *section, uint64_t offset)
{
    return cursor_create(section->bytes, offset, section->big_endian);
}

static inline uint64_t address_wrap(uint64_t address, unsigned address_size)
{
    return address_size < 8 ? address & (((uint64_t)1 << address_size * 8) - 1) : address;
}

/* DW_EH_PE_omit is not valid: a caller that allows it tests for it first. */
static inline bool pointer_encoding_is_valid(uint8_t encoding)
{
    return (encoding & POINTER_FORMAT & ~DW_EH_PE_signed) <= DW_EH_PE_udata8 &&
           (encoding & POINTER_BASE) <= DW_EH_PE_aligned;
}

/* 0 for the LEB128 formats. */
static inline unsigned pointer_get_size(uint8_t encoding, unsigned address_size)
{
    switch (encoding & POINTER_FORMAT & ~DW_EH_PE_signed) {
    case DW_EH_PE_absptr:
        return address_size;
    case DW_EH_PE_udata2:
        return 2;
    case DW_EH_PE_udata4:
        return 4;
    case DW_EH_PE_udata8:
        return 8;
    default:
        return 0;
    }
}

/* The number as written, without its base. */
CURSOR_INLINE uint64_t pointer_read_number(Cursor *cursor, uint8_t encoding, unsigned address_size)
{
    if (!pointer_encoding_is_valid(encoding)) {
        cursor_fail(cursor, "unknown DW_EH_PE pointer encoding");
        return 0;
    }
    const bool is_signed = encoding & DW_EH_PE_signed;
    const unsigned size = pointer_get_size(encoding, address_size);
    if (size == 0)
        return cursor_read_leb(cursor, is_signed);
    return is_signed ? (uint64_t)cursor_read_int(cursor, size) : cursor_read_uint(cursor, size);
}

/*
 * As in libgcc, a written 0 is the null pointer whatever its base. An indirect pointer is not
 * followed. `function` is the base of DW_EH_PE_funcrel.
 */
uint64_t pointer_read(Cursor *cursor, const FrameSection *section, uint8_t encoding,
                      uint64_t function);

/* For the start of an FDE and DW_CFA_set_loc. */
uint64_t pointer_read_code(Cursor *cursor, const Cie *cie);
