/* Architectures without a decoder, for which only data relocations are applied. */
#include "descriptor.h"

#include <dwarf.h>

static const RelocationType ppc_types[] = {
    WORD(R_PPC_ADDR32, ABSOLUTE, 4),
    WORD(R_PPC_UADDR32, ABSOLUTE, 4),
    WORD(R_PPC_REL32, RELATIVE, 4),
    WORD(R_PPC_DTPREL32, ABSOLUTE, 4),
    BITS(R_PPC_REL24, BRANCH, DATA, 4, 2, 24, 2),
};

static const RelocationSet ppc_relocations = {R_PPC_REL16_HA, ppc_types, COUNT_OF(ppc_types)};

const Arch arch_ppc = {.name = "ppc", .llvm_target = &llvm_ppc, .relocations = &ppc_relocations};

/* Missing from the elf.h of glibc 2.36. */
constexpr uint32_t MIPS_PC32 = 248;

static const RelocationType mips_types[] = {
    WORD(R_MIPS_32, ABSOLUTE, 4),           WORD(R_MIPS_64, ABSOLUTE, 8),
    WORD(MIPS_PC32, RELATIVE, 4),           WORD(R_MIPS_TLS_DTPREL32, ABSOLUTE, 4),
    WORD(R_MIPS_TLS_DTPREL64, ABSOLUTE, 8),
};

static const RelocationSet mips_relocations = {UINT32_MAX, mips_types, COUNT_OF(mips_types)};

/* The 64-bit MIPS ABI splits r_info into a 32-bit symbol and four bytes, the main type last. */
static void read_mips64_info(uint64_t info, bool big_endian, uint32_t *symbol, uint32_t *type)
{
    if (!big_endian) {
        *symbol = (uint32_t)info;
        *type = __builtin_bswap32((uint32_t)(info >> 32));
    }
    /* A second type of R_MIPS_64 only widens the result of the first. */
    if (*type == (R_MIPS_64 << 8 | R_MIPS_GPREL32))
        *type = R_MIPS_GPREL32;
}

const Arch arch_mips = {
    .name = "mips",
    .llvm_target = &llvm_mips,
    .relocations = &mips_relocations,
    .symbol_low_bit = LOW_BIT_MARKS_COMPRESSED,
    .vendor_cfa = {{DW_CFA_MIPS_advance_loc8, VENDOR_CFA_ADVANCE_8}},
};

const Arch arch_mips64 = {
    .name = "mips64",
    .llvm_target = &llvm_mips64,
    .relocations = &mips_relocations,
    .symbol_low_bit = LOW_BIT_MARKS_COMPRESSED,
    .vendor_cfa = {{DW_CFA_MIPS_advance_loc8, VENDOR_CFA_ADVANCE_8}},
    .read_relocation_info = read_mips64_info,
};

/* Missing from the elf.h of glibc 2.36. */
enum {
    LARCH_32_PCREL = 99,
    LARCH_RELAX = 100,
    LARCH_ADD6 = 105,
    LARCH_SUB6 = 106,
    LARCH_ADD_ULEB128 = 107,
    LARCH_SUB_ULEB128 = 108,
    LARCH_64_PCREL = 109,
};

static const RelocationType loongarch_types[] = {
    WORD(R_LARCH_32, ABSOLUTE, 4),
    WORD(R_LARCH_64, ABSOLUTE, 8),
    WORD(R_LARCH_ADD8, ADD, 1),
    WORD(R_LARCH_SUB8, SUBTRACT, 1),
    WORD(R_LARCH_ADD16, ADD, 2),
    WORD(R_LARCH_SUB16, SUBTRACT, 2),
    WORD(R_LARCH_ADD32, ADD, 4),
    WORD(R_LARCH_SUB32, SUBTRACT, 4),
    WORD(R_LARCH_ADD64, ADD, 8),
    WORD(R_LARCH_SUB64, SUBTRACT, 8),
    BITS(LARCH_ADD6, ADD, DATA, 1, 0, 6, 0),
    BITS(LARCH_SUB6, SUBTRACT, DATA, 1, 0, 6, 0),
    ULEB128(LARCH_ADD_ULEB128, ADD),
    ULEB128(LARCH_SUB_ULEB128, SUBTRACT),
    WORD(LARCH_32_PCREL, RELATIVE, 4),
    WORD(LARCH_64_PCREL, RELATIVE, 8),
    WORD(R_LARCH_TLS_DTPREL32, ABSOLUTE, 4),
    WORD(R_LARCH_TLS_DTPREL64, ABSOLUTE, 8),
    IGNORED(LARCH_RELAX),
};

static const RelocationSet loongarch_relocations = {UINT32_MAX, loongarch_types,
                                                    COUNT_OF(loongarch_types)};

const Arch arch_loongarch32 = {.name = "loongarch32", .relocations = &loongarch_relocations};
const Arch arch_loongarch64 = {
    .name = "loongarch64", .llvm_target = &llvm_loongarch64, .relocations = &loongarch_relocations};

static const RelocationType sparc_types[] = {
    WORD(R_SPARC_32, ABSOLUTE, 4),           WORD(R_SPARC_64, ABSOLUTE, 8),
    WORD(R_SPARC_UA32, ABSOLUTE, 4),         WORD(R_SPARC_UA64, ABSOLUTE, 8),
    WORD(R_SPARC_DISP32, RELATIVE, 4),       WORD(R_SPARC_DISP64, RELATIVE, 8),
    WORD(R_SPARC_TLS_DTPOFF32, ABSOLUTE, 4), WORD(R_SPARC_TLS_DTPOFF64, ABSOLUTE, 8),
};

static const RelocationSet sparc_relocations = {UINT32_MAX, sparc_types, COUNT_OF(sparc_types)};

const Arch arch_sparc = {
    .name = "sparc",
    .relocations = &sparc_relocations,
    .vendor_cfa = {{DW_CFA_GNU_window_save, VENDOR_CFA_SAVE_WINDOW}},
};

const Arch arch_sparc64 = {
    .name = "sparc64",
    .relocations = &sparc_relocations,
    .vendor_cfa = {{DW_CFA_GNU_window_save, VENDOR_CFA_SAVE_WINDOW}},
};

/* Missing from the elf.h of glibc 2.36. */
enum {
    BPF_64_ABS64 = 2,
    BPF_64_ABS32 = 3,
    BPF_64_NODYLD32 = 4,
};

static const RelocationType bpf_types[] = {
    WORD(BPF_64_ABS32, ABSOLUTE, 4),
    WORD(BPF_64_ABS64, ABSOLUTE, 8),
    IGNORED(BPF_64_NODYLD32),
};

static const RelocationSet bpf_relocations = {UINT32_MAX, bpf_types, COUNT_OF(bpf_types)};

const Arch arch_bpf = {.name = "bpf", .relocations = &bpf_relocations};

/* Missing from the elf.h of glibc 2.36. */
enum {
    AVR_32 = 1,
    AVR_16 = 4,
};

static const RelocationType avr_types[] = {
    WORD(AVR_32, ABSOLUTE, 4),
    WORD(AVR_16, ABSOLUTE, 2),
};

static const RelocationSet avr_relocations = {UINT32_MAX, avr_types, COUNT_OF(avr_types)};

const Arch arch_avr = {
    .name = "avr",
    .relocations = &avr_relocations,
    .has_16_bit_addresses = true,
};

/* Missing from the elf.h of glibc 2.36. */
enum {
    MSP430_32 = 1,
    MSP430_16_BYTE = 5,
};

static const RelocationType msp430_types[] = {
    WORD(MSP430_32, ABSOLUTE, 4),
    WORD(MSP430_16_BYTE, ABSOLUTE, 2),
};

static const RelocationSet msp430_relocations = {UINT32_MAX, msp430_types, COUNT_OF(msp430_types)};

const Arch arch_msp430 = {
    .name = "msp430",
    .relocations = &msp430_relocations,
    .has_16_bit_addresses = true,
};
