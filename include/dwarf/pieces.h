/*
 * Classifies location descriptions (DWARF 5, 2.6) into forms that can be checked against machine
 * code. The reader is inline, as it runs for each entry of each list.
 */
#pragma once

#include "dwarf/operation.h"
#include "dwarf/unit.h"

typedef enum : uint8_t {
    PIECE_ABSENT,      /* optimised out */
    PIECE_REGISTER,    /* in the register */
    PIECE_MEMORY,      /* at base + offset */
    PIECE_INDIRECT,    /* found through the word at base + offset */
    PIECE_COMPUTED,    /* from the base, in some other way */
    PIECE_CFA,         /* at the CFA, as a frame base is */
    PIECE_ENTRY_VALUE, /* from what a register held at the function's entry */
    PIECE_CONSTANT,
    PIECE_STATIC,
    PIECE_OTHER,
} PieceKind;

constexpr uint32_t COLUMN_FRAME_BASE = UINT32_MAX;

/* All of a location, or one of its DW_OP_pieces. */
typedef struct {
    PieceKind kind;
    uint32_t column; /* the DWARF register that is the base, or COLUMN_FRAME_BASE */
    int64_t offset;
    bool is_partial;       /* a DW_OP_piece ends it */
    bool is_uninitialised; /* DW_OP_GNU_uninit: debuggers show the value as uninitialized */
} LocationPiece;

static inline bool piece_has_base(LocationPiece piece)
{
    return piece.kind >= PIECE_REGISTER && piece.kind <= PIECE_COMPUTED;
}

static inline OpReader location_open_reader(const DwarfUnit *unit, Bytes expression)
{
    return op_reader_open(expression, unit->header.format, unit->file->big_endian);
}

CURSOR_INLINE LocationPiece piece_from_first_op(const DwarfOp *op)
{
    const uint32_t column = op->number < UINT16_MAX ? (uint32_t)op->number : UINT16_MAX;
    switch (op->code) {
    case DW_OP_regx:
        return (LocationPiece){PIECE_REGISTER, column, .offset = 0};
    case DW_OP_bregx:
        return (LocationPiece){PIECE_MEMORY, column, .offset = op->offset};
    case DW_OP_fbreg:
        return (LocationPiece){PIECE_MEMORY, COLUMN_FRAME_BASE, .offset = op->offset};
    case DW_OP_call_frame_cfa:
        return (LocationPiece){.kind = PIECE_CFA};
    case DW_OP_entry_value:
    case DW_OP_GNU_parameter_ref:
        return (LocationPiece){.kind = PIECE_ENTRY_VALUE};
    case DW_OP_constu:
    case DW_OP_consts:
    case DW_OP_const_type:
    case DW_OP_implicit_value:
        return (LocationPiece){.kind = PIECE_CONSTANT};
    case DW_OP_addr:
    case DW_OP_addrx:
        return (LocationPiece){.kind = PIECE_STATIC};
    default:
        return (LocationPiece){.kind = PIECE_OTHER};
    }
}

static inline PieceKind piece_get_next_kind(PieceKind kind, uint8_t code)
{
    if (code == DW_OP_GNU_uninit || kind == PIECE_ENTRY_VALUE || kind == PIECE_INDIRECT ||
        kind == PIECE_COMPUTED)
        return kind;
    if (kind == PIECE_MEMORY)
        return code == DW_OP_deref || code == DW_OP_deref_size ? PIECE_INDIRECT : PIECE_COMPUTED;
    const bool is_fixed = kind == PIECE_CONSTANT || kind == PIECE_STATIC;
    return is_fixed && code == DW_OP_stack_value ? PIECE_CONSTANT : PIECE_OTHER;
}

/* False at the end of the expression, and where it cannot be read. */
CURSOR_INLINE bool location_next_piece(OpReader *reader, LocationPiece *piece)
{
    *piece = (LocationPiece){.kind = PIECE_ABSENT};
    DwarfOp op;
    OpStatus status;
    while ((status = op_read_next(reader, &op)) == OP_READ) {
        if (op.code == DW_OP_piece || op.code == DW_OP_bit_piece) {
            piece->is_partial = true;
            return true;
        }
        piece->is_uninitialised |= op.code == DW_OP_GNU_uninit;
        if (piece->kind == PIECE_ABSENT)
            *piece = piece_from_first_op(&op);
        else
            piece->kind = piece_get_next_kind(piece->kind, op.code);
    }
    return status == OP_END && piece->kind != PIECE_ABSENT;
}

/* The register, or the offset from one, that most pieces consist of. */
CURSOR_INLINE bool piece_read_base(Cursor *cursor, LocationPiece *piece)
{
    const uint8_t opcode = cursor_read_u8(cursor);
    if (opcode >= DW_OP_reg0 && opcode <= DW_OP_reg31) {
        *piece = (LocationPiece){PIECE_REGISTER, opcode - (uint32_t)DW_OP_reg0, .offset = 0};
        return true;
    }
    if (opcode != DW_OP_fbreg && (opcode < DW_OP_breg0 || opcode > DW_OP_breg31))
        return false;
    *piece = (LocationPiece){
        PIECE_MEMORY, opcode == DW_OP_fbreg ? COLUMN_FRAME_BASE : opcode - (uint32_t)DW_OP_breg0,
        .offset = cursor_read_sleb(cursor)};
    return !cursor->error;
}

/*
 * A fast path for location_next_piece, which removes the piece from the front of `expression`.
 * Returns false, with `expression` unchanged, if the piece needs the generic reader.
 */
CURSOR_INLINE bool location_read_simple_piece(Bytes *expression, LocationPiece *piece)
{
    Cursor cursor = cursor_create(*expression, 0, false);
    if (!piece_read_base(&cursor, piece))
        return false;
    if (!cursor_is_done(&cursor)) {
        const uint8_t opcode = cursor_read_u8(&cursor);
        if (opcode == DW_OP_piece) {
            cursor_read_uleb(&cursor);
            piece->is_partial = true;
        } else if (opcode == DW_OP_stack_value && cursor_is_done(&cursor)) {
            piece->kind = piece_get_next_kind(piece->kind, opcode);
        } else {
            return false;
        }
    }
    if (cursor.error)
        return false;
    *expression = cursor_read_bytes(&cursor, cursor_get_remaining(&cursor));
    return true;
}
