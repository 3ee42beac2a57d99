/* Declarations shared by the RISC-V decoder and descriptors. */
#pragma once

#include "decoder.h"

/* x0 to x31 have their DWARF numbers; fs0 to fs11 follow. */
enum {
    RV_ZERO = 0,
    RV_RA = 1,
    RV_SP = 2,
    RV_T0 = 5,
    RV_S0 = 8,
    RV_S1 = 9,
    RV_A0 = 10,
    RV_A1 = 11,
    RV_A7 = 17,
    RV_S2 = 18,
    RV_FS0 = 32,
};

/* Zcmp and Zcmt give the encodings of c.fsdsp another meaning. */
Decoder riscv32_decode, riscv64_decode, riscv32_zcm_decode, riscv64_zcm_decode;

/* Computes `target` from the auipc `first` at `address` and its user `second`. Returns false if
 * they are not such a pair. */
static inline bool riscv_get_pair_target(uint64_t address, uint32_t first, uint32_t second,
                                         uint64_t *target)
{
    *target = add_displacement(add_displacement(address, first & 0xfffff000, 32),
                               get_bits(second, 31, 20), 12);
    return get_bits(first, 6, 0) == 0x17 && get_bits(first, 11, 7) == get_bits(second, 19, 15);
}
