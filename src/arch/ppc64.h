/* Declarations shared by the 64-bit PowerPC descriptor and decoder. */
#pragma once

#include "decoder.h"

/* r0 to r31 have their DWARF numbers. Only f14 to f31 of the other registers are tracked. */
enum {
    PPC64_SP = 1,
    PPC64_LR = 32,
    PPC64_CTR,
    PPC64_F14,
};

Decoder ppc64_decode;

/* Adds the register and stack effects of the non-branch instruction `word`. */
void ppc64_add_effects(uint32_t word, Instruction *instruction);
void ppc64_add_prefixed_effects(uint32_t prefix, uint32_t suffix, Instruction *instruction);
