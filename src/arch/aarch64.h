/* Declarations shared by the AArch64 decoder and descriptor. */
#pragma once

#include "decoder.h"

/* x0 to x30 and sp have their DWARF numbers; d8 to d15 follow. */
enum {
    A64_LR = 30,
    A64_SP = 31,
    A64_D8 = 32
};

Decoder aarch64_decode;
InputReader aarch64_read_inputs;
/* These add the effects of `word`, which must be in their encoding group. */
void aarch64_decode_sve(uint32_t word, Instruction *instruction);
void aarch64_decode_sme(uint32_t word, Instruction *instruction);

static inline Register map_general_register(uint32_t number)
{
    return number == 31 ? NO_REGISTER : (Register)number;
}

/* Only the callee-saved vector registers are tracked. */
static inline Register map_vector_register(uint32_t number)
{
    return number >= 8 && number < 16 ? (Register)(A64_D8 + number - 8) : NO_REGISTER;
}

static inline void clobber_register(Instruction *instruction, uint32_t reg)
{
    instruction->clobbers |= REGISTER_BIT(reg) & ~REGISTER_BIT(NO_REGISTER);
}

static inline void assign_register(Instruction *instruction, OperationKind kind, uint32_t reg,
                                   uint32_t base, int64_t offset)
{
    if (reg != NO_REGISTER)
        add_operation(instruction, kind, reg, base, offset);
}
