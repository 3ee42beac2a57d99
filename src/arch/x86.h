/* Declarations shared by the x86 decoders and descriptors. */
#pragma once

#include "decoder.h"

/* The DWARF numbers of x86-64. On i386 each stands for its low half. */
enum {
    RAX,
    RDX,
    RCX,
    RBX,
    RSI,
    RDI,
    RBP,
    RSP,
    R8,
    R9,
    R10,
    R11,
    R12,
    R13,
    R14,
    R15,
    RIP
};

/* Decodes any instruction, with Zydis. */
Decoder x86_64_decode_zydis;
/* The table-driven fast path. Returns false for instructions that it does not support. */
bool x86_64_decode_common(const Code *code, uint32_t offset, Instruction *instruction);
/* The fast path with Zydis as the fallback, for one instruction or for a block. */
Decoder x86_64_decode;
BlockDecoder x86_64_decode_block;
/* Like the x86_64_ functions, but 32-bit arithmetic is exact for addresses. */
Decoder x32_decode_zydis, x32_decode;
/* Decodes any instruction, with Zydis. */
Decoder i386_decode_zydis;
/* Likewise, and recognizes the idioms for padding, system calls and jump tables. */
Decoder i386_decode;

InputReader x86_64_read_inputs;

extern const Abi i386_abi;

constexpr int X86_MAX_SIZE = 15;

/* A REX2 instruction re-encoded with REX at the same size, and which fields select r16 to r31. */
typedef struct {
    uint8_t bytes[X86_MAX_SIZE];
    size_t size;
    bool has_high_reg, has_high_index, has_high_base;
} LegacyEncoding;

bool x86_reencode_rex2(const Code *code, uint32_t offset, LegacyEncoding *legacy);
/* These decode what Zydis lacks and has no LegacyEncoding. They return false for anything else. */
bool x86_64_decode_jmpabs(const Code *code, uint32_t offset, Instruction *instruction);
bool x86_decode_vex(const Code *code, uint32_t offset, bool is_64_bit, Instruction *instruction);

/* Returns a cursor over at most X86_MAX_SIZE bytes, whose offset 0 is `offset` in `code`. */
static inline Cursor x86_make_instruction_cursor(const Code *code, uint32_t offset)
{
    Cursor rest = make_code_cursor(code, offset);
    const uint64_t remaining = cursor_get_remaining(&rest);
    return cursor_create(
        cursor_read_bytes(&rest, remaining < X86_MAX_SIZE ? remaining : X86_MAX_SIZE), 0, false);
}

/* Maps a register number in an instruction's encoding to a Register. */
static inline Register x86_map_register(unsigned encoded)
{
    static const Register numbers[16] = {RAX, RCX, RDX, RBX, RSP, RBP, RSI, RDI,
                                         R8,  R9,  R10, R11, R12, R13, R14, R15};
    return numbers[encoded];
}

static inline void x86_add_push(Instruction *instruction, Register reg, int32_t word_size)
{
    add_operation(instruction, OP_STORE, reg, RSP, -word_size);
    add_operation(instruction, OP_ADD, RSP, RSP, -word_size);
}

static inline void x86_add_pop(Instruction *instruction, Register reg, int32_t word_size)
{
    add_operation(instruction, OP_ADD, RSP, RSP, word_size);
    if (reg != NO_REGISTER)
        add_operation(instruction, OP_LOAD, reg, RSP, -word_size);
}

static inline void x86_add_leave(Instruction *instruction, int32_t word_size)
{
    add_operation(instruction, OP_ADD, RSP, RBP, word_size);
    add_operation(instruction, OP_LOAD, RBP, RSP, -word_size);
}

/* A table of relative entries ends in `add %base,%reg; jmp *%reg`. */
static inline TargetKind x86_classify_register_jump(const Code *code, uint32_t offset)
{
    if (offset < 3)
        return TARGET_INDIRECT;
    Cursor cursor = make_code_cursor(code, offset - 3);
    const uint64_t previous_bytes = cursor_read_uint(&cursor, 3);
    return (previous_bytes & 0xc0fdf8) == 0xc00148 ? TARGET_TABLE : TARGET_INDIRECT;
}

InstructionFormatter x86_64_format_instruction, i386_format_instruction;
