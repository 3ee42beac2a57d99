/* What each type of relocation computes, and where it puts the result. */
#pragma once

#include "base/cursor.h"

/* S is the symbol, A the addend, P the field's address, G the symbol's GOT slot and V the field's
 * value. */
typedef enum {
    FORMULA_NONE,
    FORMULA_ABSOLUTE,      /* S + A */
    FORMULA_RELATIVE,      /* S + A - P */
    FORMULA_BRANCH,        /* S + A - P, which has to fit */
    FORMULA_PAGE,          /* page(S + A) - page(P) */
    FORMULA_FROM_GOT,      /* S + A - GOT */
    FORMULA_GOT_RELATIVE,  /* GOT + A - P */
    FORMULA_SLOT,          /* G + A */
    FORMULA_SLOT_RELATIVE, /* G + A - P */
    FORMULA_SLOT_PAGE,     /* page(G + A) - page(P) */
    FORMULA_SLOT_FROM_GOT, /* G + A - GOT */
    FORMULA_PAIRED,        /* the result of the relocation at S */
    FORMULA_ADD,           /* V + S + A */
    FORMULA_SUBTRACT,      /* V - S - A */
} Formula;

typedef enum {
    FIELD_DATA,        /* bits of a number in the file's byte order */
    FIELD_INSTRUCTION, /* bits of a little-endian instruction */
    FIELD_DATA_HIGH,   /* like those two, but rounded because the low bits are signed */
    FIELD_INSTRUCTION_HIGH,
    FIELD_ULEB128,
    FIELD_AARCH64_ADR,
    FIELD_ARM_CALL,
    FIELD_THUMB_BRANCH,
    FIELD_THUMB_CONDITIONAL,
    FIELD_RISCV_BRANCH,
    FIELD_RISCV_JUMP,
    FIELD_RISCV_CALL,
    FIELD_RISCV_SHORT_BRANCH,
    FIELD_RISCV_SHORT_JUMP,
} RelocationField;

/* `bit_count` bits of the result, from bit `shift` up, go to bit `position` of `size` bytes. */
typedef struct {
    uint32_t number;
    Formula formula;
    RelocationField field;
    uint8_t size, shift, bit_count, position;
} RelocationType;

typedef struct {
    uint32_t max_type; /* the highest type that the psABI defines for object files */
    const RelocationType *types;
    size_t count;
} RelocationSet;

/* nullptr if the type is not listed, or `set` is nullptr. */
const RelocationType *relocation_find_type(const RelocationSet *set, uint32_t number);

typedef struct {
    const RelocationType *type;
    uint8_t *data;         /* the field */
    size_t available_size; /* bytes from `data` to the end of the section; at least `type->size` */
    bool big_endian, big_endian_code; /* byte order of data, and of instructions */
    uint64_t address, symbol, slot, got;
    int64_t addend;
    bool has_addend; /* else the field holds it */
} Relocation;

/* Writes the field. Returns false, leaving it unchanged, if a branch target is out of range. */
[[nodiscard]] bool relocation_apply(const Relocation *relocation);
