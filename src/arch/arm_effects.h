/* The effects that ARM and Thumb share, given an instruction's decoded fields. */
#pragma once

#include "arm.h"

constexpr int WORD_SIZE = 4;

/* The addressing mode of a load or store with an immediate offset. */
typedef struct {
    unsigned base;
    int32_t offset;
    bool is_post_indexed, writes_back;
} ArmAddressing;

typedef enum {
    WIDTH_SUBWORD, /* a byte or a halfword */
    WIDTH_WORD,
    WIDTH_PAIR,
} ArmTransferWidth;

typedef struct {
    bool is_load;
    ArmTransferWidth width;
    unsigned reg, second; /* `second` only in a pair */
} ArmTransfer;

/* Returns `reg`, or NO_REGISTER for the PC, whose value is not tracked. */
static inline unsigned arm_map_source_register(unsigned reg)
{
    return reg == ARM_PC ? NO_REGISTER : reg;
}

static inline void arm_clobber_register(Instruction *instruction, unsigned reg)
{
    instruction->clobbers |= REGISTER_BIT(reg);
}

/* From the bits P, U and W, where most encodings have them. */
static inline ArmAddressing arm_decode_addressing(uint32_t word, uint32_t displacement)
{
    return (ArmAddressing){get_bits(word, 19, 16),
                           get_bit(word, 23) ? (int32_t)displacement : -(int32_t)displacement,
                           !get_bit(word, 24), get_bit(word, 21)};
}

/* The target is `origin` plus the signed `displacement` of `width` bits. */
void arm_set_branch(Instruction *instruction, Flow flow, uint64_t origin, uint32_t displacement,
                    unsigned width);
/* The instruction writes the PC with something other than a constant. */
void arm_set_indirect_branch(Instruction *instruction, bool is_return);
/* reg = base + immediate, modulo 2^32. */
void arm_add_immediate(Instruction *instruction, unsigned reg, unsigned base, uint32_t immediate);
/* Loads the word at `offset`, or clobbers `reg` if that is outside `code`. */
void arm_load_literal(Instruction *instruction, unsigned reg, const Code *code, uint32_t offset);
void arm_add_transfer(Instruction *instruction, ArmTransfer transfer, ArmAddressing addressing);
/* A transfer at an untracked address, as with an index register. */
void arm_add_indexed_transfer(Instruction *instruction, ArmTransfer transfer);
/* `ldm` or `stm`, given as in A32. Thumb's wide forms have the same fields. */
void arm_decode_block_transfer(Instruction *instruction, uint32_t word);

/* Instructions of coprocessors, which include floating point. Bits 27 to 0 are alike in both sets.
 */
void arm_decode_coprocessor(Instruction *instruction, uint32_t word);
/* Advanced SIMD, given as in A32. */
void arm_decode_simd_data_processing(Instruction *instruction, uint32_t word);
void arm_decode_simd_transfer(Instruction *instruction, uint32_t word);

/* Decodes the instruction as if it were unconditional, and returns its condition code. */
typedef unsigned UnconditionalDecoder(const Code *code, uint32_t offset, Instruction *instruction);

/*
 * Reduces `instruction`, decoded as unconditional, to the effects that hold whether or not
 * `condition` is met. The surrounding conditional instructions begin at offset `first`.
 */
void arm_apply_condition(Instruction *instruction, unsigned condition, const Code *code,
                         uint32_t first, UnconditionalDecoder *decode);
