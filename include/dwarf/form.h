/* Attribute forms: the encoding and the meaning of a value (DWARF 5, 7.5.5 and 7.5.6). */
#pragma once

#include "base/cursor.h"

/* What the size of a form depends on. */
typedef struct {
    uint16_t version;
    uint8_t address_size;
    uint8_t offset_size;
} UnitFormat;

typedef enum : uint8_t {
    VALUE_NONE,
    VALUE_ADDRESS,
    VALUE_ADDRESS_INDEX,
    VALUE_CONSTANT,
    VALUE_FLAG,
    VALUE_BLOCK,
    VALUE_STRING,
    VALUE_STRING_OFFSET,
    VALUE_LINE_STRING_OFFSET,
    VALUE_SUPPLEMENT_STRING_OFFSET,
    VALUE_STRING_INDEX,
    VALUE_UNIT_REFERENCE,
    VALUE_SECTION_REFERENCE,
    VALUE_SUPPLEMENT_REFERENCE,
    VALUE_SIGNATURE,
    VALUE_SECTION_OFFSET,
    VALUE_LOCATION_LIST_INDEX,
    VALUE_RANGE_LIST_INDEX,
} FormValueKind;

/* Small enough to be passed in registers. */
typedef struct {
    FormValueKind kind;
    union {
        uint32_t size;   /* of a block */
        uint32_t addend; /* to an indexed address */
    };
    union {
        uint64_t number;
        const uint8_t *data; /* of a block or an inline string */
    };
} FormValue;

static inline Bytes value_get_block(FormValue value)
{
    return (Bytes){value.data, value.size};
}

/* Up to ENCODING_16, an encoding's value is its size in bytes. */
typedef enum : uint8_t {
    ENCODING_IMPLICIT = 0,
    ENCODING_1 = 1,
    ENCODING_2 = 2,
    ENCODING_3 = 3,
    ENCODING_4 = 4,
    ENCODING_8 = 8,
    ENCODING_16 = 16,
    ENCODING_ULEB,
    ENCODING_SLEB,
    ENCODING_STRING,
    ENCODING_BLOCK_1,
    ENCODING_BLOCK_2,
    ENCODING_BLOCK_4,
    ENCODING_BLOCK_ULEB,
    ENCODING_LLVM_ADDRX_OFFSET,
    ENCODING_INDIRECT,
    ENCODING_UNKNOWN,
} Encoding;

typedef struct {
    Encoding encoding;
    FormValueKind kind;
} Form;

Form form_describe(uint64_t form, UnitFormat format);

CURSOR_INLINE FormValue form_read_block(Cursor *cursor, uint64_t size)
{
    if (size > UINT32_MAX)
        cursor_fail(cursor, "block length is 4 GiB or more");
    const Bytes block = cursor_read_bytes(cursor, size);
    return (FormValue){VALUE_BLOCK, .size = (uint32_t)block.size, .data = block.data};
}

/* The caller resolves an indirect form first. */
CURSOR_INLINE FormValue form_read(Cursor *cursor, Form form, uint64_t implicit)
{
    FormValue value = {.kind = form.kind};
    switch (form.encoding) {
    case ENCODING_IMPLICIT:
        value.number = implicit;
        break;
    case ENCODING_1:
        value.number = cursor_read_u8(cursor);
        break;
    case ENCODING_2:
        value.number = cursor_read_u16(cursor);
        break;
    case ENCODING_3:
        value.number = cursor_read_uint(cursor, 3);
        break;
    case ENCODING_4:
        value.number = cursor_read_u32(cursor);
        break;
    case ENCODING_8:
        value.number = cursor_read_u64(cursor);
        break;
    case ENCODING_16:
        cursor_skip(cursor, 16);
        break;
    case ENCODING_ULEB:
        value.number = cursor_read_uleb(cursor);
        break;
    case ENCODING_SLEB:
        value.number = (uint64_t)cursor_read_sleb(cursor);
        break;
    case ENCODING_STRING:
        value.data = (const uint8_t *)cursor_read_string(cursor);
        break;
    case ENCODING_BLOCK_1:
        return form_read_block(cursor, cursor_read_u8(cursor));
    case ENCODING_BLOCK_2:
        return form_read_block(cursor, cursor_read_u16(cursor));
    case ENCODING_BLOCK_4:
        return form_read_block(cursor, cursor_read_u32(cursor));
    case ENCODING_BLOCK_ULEB:
        return form_read_block(cursor, cursor_read_uleb(cursor));
    case ENCODING_LLVM_ADDRX_OFFSET:
        value.number = cursor_read_uleb(cursor);
        value.addend = cursor_read_u32(cursor);
        break;
    case ENCODING_INDIRECT:
    case ENCODING_UNKNOWN:
        cursor_fail(cursor, "unknown DW_FORM code");
        break;
    }
    return value;
}
