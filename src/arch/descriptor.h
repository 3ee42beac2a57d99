/* Declarations shared by the architecture descriptors. */
#pragma once

#include "arch/arch.h"
#include "base/memory.h"

#include <elf.h>

extern const Arch arch_x86_64, arch_x32, arch_i386, arch_aarch64, arch_aarch64_ilp32, arch_arm,
    arch_riscv32, arch_riscv64, arch_ppc64, arch_s390, arch_s390x;

extern const CoreAbi core_x86_64, core_x32, core_i386, core_aarch64, core_arm, core_riscv32,
    core_riscv64, core_ppc64, core_s390x;

extern const LlvmTarget llvm_aarch64, llvm_arm, llvm_ppc64, llvm_ppc, llvm_riscv32, llvm_riscv64,
    llvm_s390x, llvm_mips, llvm_mips64, llvm_loongarch64;

/* These have no decoder. */
extern const Arch arch_ppc, arch_mips, arch_mips64, arch_loongarch32, arch_loongarch64, arch_sparc,
    arch_sparc64, arch_bpf, arch_avr, arch_msp430;

/*
 * Rows for a table of RelocationType. A table lists the types that fill data, and those that give
 * code its branch targets and the addresses of jump tables; the most frequent come first. An offset
 * into thread-local storage is treated as an address: it appears only in location expressions,
 * where no rule reads its value.
 */
#define IGNORED(number) {number, FORMULA_NONE, FIELD_DATA, 0, 0, 0, 0}
#define WORD(number, formula, size) {number, FORMULA_##formula, FIELD_DATA, size, 0, (size) * 8, 0}
#define ULEB128(number, formula) {number, FORMULA_##formula, FIELD_ULEB128, 1, 0, 64, 0}
#define BITS(number, formula, field, size, shift, bits, position)                                  \
    {number, FORMULA_##formula, FIELD_##field, size, shift, bits, position}
