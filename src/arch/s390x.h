/* Declarations shared by the z/Architecture descriptor and decoder. */
#pragma once

#include "decoder.h"

/* r0 to r15 have their DWARF numbers; f0 to f15 follow in their own order. */
enum {
    S390X_LINK = 14,
    S390X_SP,
    S390X_F0,
};

/* Adds what an instruction writes. Its first byte is in bits 47 to 40 of `code`. */
void s390x_add_effects(uint64_t code, Instruction *instruction);
