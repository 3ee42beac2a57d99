/* The table entries and unwinding instructions of the 32-bit ARM exception ABI. */
#pragma once

#include "dwarf/frame.h"

enum {
    EHABI_SP = 13,
    EHABI_LR = 14,
    EHABI_PC = 15,
    EHABI_D0 = 16, /* d0 to d15 follow the core registers; the others are never callee-saved */
    EHABI_REGISTER_COUNT = 32,
};

/* Instructions fill each word from its top byte down. */
typedef struct {
    Bytes words;
    uint8_t header_size; /* high bytes of the first word that are not instructions */
    bool big_endian;
} EhabiProgram;

typedef struct {
    const char *error; /* why it cannot be read, or nullptr */
    EhabiProgram program;
    uint64_t personality; /* in the generic model; 0 in a compact one */
    uint64_t data;        /* the address of an LSDA or of a compact model's descriptors; or 0 */
} EhabiEntry;

/* Reads the entry at the start of `bytes`: a word of .ARM.exidx, or the rest of .ARM.extab. */
EhabiEntry ehabi_read_entry(Bytes bytes, uint64_t address, bool big_endian);

/* A core register's value in the frame, plus an offset. */
typedef struct {
    uint8_t base;
    int32_t offset;
} EhabiAddress;

typedef enum {
    EHABI_UNWINDS,
    EHABI_REFUSE_TO_UNWIND, /* it has the instruction "refuse to unwind" */
    EHABI_INVALID_OPCODE,   /* an opcode is spare, reserved or truncated, so unwinders fail */
    EHABI_INDIRECT, /* it pops through a loaded stack pointer, or exceeds the frame size limit */
} EhabiOutcome;

/* The combined effect of the instructions. */
typedef struct {
    EhabiOutcome outcome;
    EhabiAddress cfa; /* the caller's stack pointer, unless it is loaded: */
    bool loads_cfa;   /* then it is the word at `cfa`, plus `cfa_addend` */
    int32_t cfa_addend;
    uint32_t saved; /* a bit for each register that has a slot */
    EhabiAddress slots[EHABI_REGISTER_COUNT];
} EhabiFrame;

EhabiFrame ehabi_execute_program(EhabiProgram program);

/* Such as "r4", "lr" or "d8". The number is below EHABI_REGISTER_COUNT. */
const char *ehabi_get_register_name(unsigned number);

/* Decodes the R_ARM_PREL31 offset in `word`, which is stored at `address`. */
static inline uint64_t ehabi_decode_prel31(uint64_t address, uint32_t word)
{
    return (uint32_t)(address + (uint64_t)sign_extend(word, 31));
}
