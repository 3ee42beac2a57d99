/*
 * The one decoder of expressions (DWARF 5, 2.5 and 7.7.1). It turns bytes into operations, and
 * leaves it to its users to check or run them. It is inline, so that each pays only for the
 * operands that it looks at.
 */
#pragma once

#include "dwarf/form.h"

#include <dwarf.h>

/*
 * Operations that differ only in their encoding have one `code`:
 *
 *     DW_OP_constu   also lit0 to lit31, and const1u to const8u
 *     DW_OP_consts   also const1s to const8s
 *     DW_OP_regx     also reg0 to reg31
 *     DW_OP_bregx    also breg0 to breg31
 *
 * GNU's precursor of a standard operation has the standard code. Members that the operation
 * lacks are zero.
 */
typedef struct {
    uint8_t code;    /* DW_OP_* */
    uint64_t number; /* a constant (sign-extended if signed), register, size, address or index */
    int64_t offset;  /* from a register, frame base or object; of a branch, from its own end */
    Bytes block;     /* an implicit value, a typed constant, or the expression of an entry value */
    FormValue die;   /* the DIE that it refers to */
    bool die_is_type;
} DwarfOp;

typedef enum {
    OP_READ,
    OP_END,
    OP_TRUNCATED, /* its operands run past the end; the missing ones are zero */
    OP_UNKNOWN,   /* only `code` is set, and nothing tells where the next operation starts */
} OpStatus;

typedef struct {
    Cursor cursor; /* between operations; its offsets count from the start of the expression */
    UnitFormat format;
} OpReader;

/* How an opcode's operands are written. */
typedef enum : uint8_t {
    OPERANDS_UNKNOWN,
    OPERANDS_NONE,
    OPERANDS_ULEB,
    OPERANDS_SLEB,
    OPERANDS_OFFSET,
    OPERANDS_ULEB_AND_OFFSET,
    OPERANDS_TWO_ULEBS,
    OPERANDS_UNSIGNED_1,
    OPERANDS_UNSIGNED_2,
    OPERANDS_UNSIGNED_4,
    OPERANDS_UNSIGNED_8,
    OPERANDS_SIGNED_1,
    OPERANDS_SIGNED_2,
    OPERANDS_SIGNED_4,
    OPERANDS_SIGNED_8,
    OPERANDS_ADDRESS,
    OPERANDS_ADDRESS_INDEX,
    OPERANDS_BRANCH,
    OPERANDS_BLOCK,
    OPERANDS_DIE_2,
    OPERANDS_DIE_4,
    OPERANDS_SECTION_DIE,
    OPERANDS_SECTION_DIE_AND_OFFSET,
    OPERANDS_TYPE,
    OPERANDS_ULEB_AND_TYPE,
    OPERANDS_SIZE_AND_TYPE,
    OPERANDS_TYPE_AND_BLOCK,
} OpOperands;

typedef struct {
    OpOperands operands;
    uint8_t canonical_code; /* the `code` that this opcode is an alternative encoding of, or 0 */
} OpEncoding;

extern const OpEncoding op_encodings[256];

/* What an operation does to the stack (2.5.1). */
typedef struct [[gnu::aligned(8)]] {
    uint8_t input_count; /* the entries that it needs; DW_OP_pick needs more */
    int8_t depth_change;
    bool ends_location; /* only a piece may follow it (2.6.1.1) */
    bool is_simple;     /* see expression_measure_simple */
    bool has_operand;   /* set only if `is_simple` */
} OpEffect;

/* By opcode, or by DwarfOp.code for GNU's precursors. All zero for a piece and for a call. */
extern const OpEffect op_effects[256];

/* The reader and its operations point into `expression`. */
CURSOR_INLINE OpReader op_reader_open(Bytes expression, UnitFormat format, bool big_endian)
{
    return (OpReader){cursor_create(expression, 0, big_endian), format};
}

/* An expression of CFI belongs to no unit, and may not refer to DIEs (6.4.2). */
CURSOR_INLINE OpReader op_reader_open_cfi(Bytes expression, uint8_t address_size, bool big_endian)
{
    const UnitFormat format = {.version = 5, .address_size = address_size, .offset_size = 4};
    return op_reader_open(expression, format, big_endian);
}

CURSOR_INLINE void op_read_type(Cursor *cursor, DwarfOp *op)
{
    op->die = (FormValue){VALUE_UNIT_REFERENCE, .number = cursor_read_uleb(cursor)};
    op->die_is_type = true;
}

CURSOR_INLINE void op_read_section_die(OpReader *reader, DwarfOp *op)
{
    const unsigned size = form_describe(DW_FORM_ref_addr, reader->format).encoding;
    op->die =
        (FormValue){VALUE_SECTION_REFERENCE, .number = cursor_read_uint(&reader->cursor, size)};
}

CURSOR_INLINE void op_read_operands(OpReader *reader, uint8_t opcode, DwarfOp *op)
{
    Cursor *cursor = &reader->cursor;
    const OpOperands operands = op_encodings[opcode].operands;
    /* The 32 literals, the 32 registers and the 32 based registers follow each other. */
    if (opcode >= DW_OP_lit0 && opcode <= DW_OP_breg31)
        op->number = (unsigned)(opcode - DW_OP_lit0) % 32;
    if (operands == OPERANDS_NONE)
        return;
    if (operands == OPERANDS_OFFSET) {
        op->offset = cursor_read_sleb(cursor);
        return;
    }
    switch (operands) {
    case OPERANDS_UNKNOWN:
    case OPERANDS_NONE:
    case OPERANDS_OFFSET:
        break;
    case OPERANDS_ULEB:
    case OPERANDS_ADDRESS_INDEX:
        op->number = cursor_read_uleb(cursor);
        break;
    case OPERANDS_SLEB:
        op->number = (uint64_t)cursor_read_sleb(cursor);
        break;
    case OPERANDS_ULEB_AND_OFFSET:
        op->number = cursor_read_uleb(cursor);
        op->offset = cursor_read_sleb(cursor);
        break;
    case OPERANDS_TWO_ULEBS:
        op->number = cursor_read_uleb(cursor);
        op->offset = (int64_t)cursor_read_uleb(cursor);
        break;
    case OPERANDS_UNSIGNED_1 ... OPERANDS_UNSIGNED_8:
        op->number = cursor_read_uint(cursor, 1U << (operands - OPERANDS_UNSIGNED_1));
        break;
    case OPERANDS_SIGNED_1 ... OPERANDS_SIGNED_8:
        op->number = (uint64_t)cursor_read_int(cursor, 1U << (operands - OPERANDS_SIGNED_1));
        break;
    case OPERANDS_ADDRESS:
        op->number = cursor_read_uint(cursor, reader->format.address_size);
        break;
    case OPERANDS_BRANCH:
        op->offset = cursor_read_int(cursor, 2);
        break;
    case OPERANDS_BLOCK:
        op->block = cursor_read_bytes(cursor, cursor_read_uleb(cursor));
        break;
    case OPERANDS_DIE_2:
        op->die = (FormValue){VALUE_UNIT_REFERENCE, .number = cursor_read_u16(cursor)};
        break;
    case OPERANDS_DIE_4:
        op->die = (FormValue){VALUE_UNIT_REFERENCE, .number = cursor_read_u32(cursor)};
        break;
    case OPERANDS_SECTION_DIE:
        op_read_section_die(reader, op);
        break;
    case OPERANDS_SECTION_DIE_AND_OFFSET:
        op_read_section_die(reader, op);
        op->offset = cursor_read_sleb(cursor);
        break;
    case OPERANDS_TYPE:
        op_read_type(cursor, op);
        break;
    case OPERANDS_ULEB_AND_TYPE:
        op->number = cursor_read_uleb(cursor);
        op_read_type(cursor, op);
        break;
    case OPERANDS_SIZE_AND_TYPE:
        op->number = cursor_read_u8(cursor);
        op_read_type(cursor, op);
        break;
    case OPERANDS_TYPE_AND_BLOCK:
        op_read_type(cursor, op);
        op->block = cursor_read_bytes(cursor, cursor_read_u8(cursor));
        break;
    }
}

/* Decodes the next operation. Any status but OP_READ ends the expression: do not call it again. */
CURSOR_INLINE OpStatus op_read_next(OpReader *reader, DwarfOp *op)
{
    *op = (DwarfOp){};
    if (cursor_is_done(&reader->cursor))
        return OP_END;
    const uint8_t opcode = cursor_read_u8(&reader->cursor);
    const OpEncoding encoding = op_encodings[opcode];
    op->code = encoding.canonical_code ? encoding.canonical_code : opcode;
    if (encoding.operands == OPERANDS_UNKNOWN)
        return OP_UNKNOWN;
    op_read_operands(reader, opcode, op);
    return reader->cursor.error ? OP_TRUNCATED : OP_READ;
}

/* The target offset of the `branch` that was just read. It is not bounds-checked. */
CURSOR_INLINE uint64_t op_get_branch_target(const OpReader *reader, const DwarfOp *branch)
{
    return cursor_get_offset(&reader->cursor) + (uint64_t)branch->offset;
}

/*
 * A fast path for most expressions: true if `expression` is valid and has only the first 32
 * registers, constants, arithmetic and pieces, with at most one LEB128 operand each. False does not
 * imply that it is invalid. If true, `piece_size` is the total size of its pieces.
 */
CURSOR_INLINE bool expression_measure_simple(Bytes expression, uint64_t *piece_size)
{
    Cursor cursor = cursor_create(expression, 0, false);
    *piece_size = 0;
    while (!cursor_is_done(&cursor)) {
        uint8_t opcode = cursor_read_u8(&cursor);
        for (int64_t depth = 0; opcode != DW_OP_piece;) {
            const OpEffect *effect = &op_effects[opcode];
            if (!effect->is_simple || depth < effect->input_count)
                return false;
            if (effect->has_operand)
                cursor_read_uleb(&cursor);
            if (cursor_is_done(&cursor))
                return !cursor.error && *piece_size == 0;
            opcode = cursor_read_u8(&cursor);
            if (effect->ends_location && opcode != DW_OP_piece)
                return false;
            depth += effect->depth_change;
        }
        *piece_size += cursor_read_uleb(&cursor);
    }
    return !cursor.error;
}

CURSOR_INLINE bool expression_is_simple(Bytes expression)
{
    uint64_t piece_size;
    return expression_measure_simple(expression, &piece_size);
}
