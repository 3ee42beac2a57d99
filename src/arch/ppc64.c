/* The descriptor of 64-bit PowerPC, for ELFv1 and ELFv2. */
#include "ppc64.h"

#include "descriptor.h"
#include "hint_readers.h"
#include "value_builder.h"

#include <string.h>

#define R(number) {"r" #number, number}
#define F(number) {"f" #number, 32 + (number)}

static bool is_address_column(uint32_t column)
{
    return column < 32;
}

/* ld, std, lfd or stfd of register n, 8 * (32 - n) bytes below r1 or r12. */
static bool transfers_saved_register(uint32_t word, uint32_t reg)
{
    const uint32_t opcode = get_bits(word, 31, 26), base = get_bits(word, 20, 16);
    return (opcode == 58 || opcode == 62 || opcode == 50 || opcode == 54) &&
           (base == PPC64_SP || base == 12) && get_bits(word, 25, 21) == reg &&
           get_bits(word, 15, 0) == 0x10000 - 8 * (32 - reg);
}

/* The linker supplies _savegpr0_N and its variants, which transfer the registers from N to 31. */
static bool is_millicode(const Code *callee, const char *import)
{
    constexpr uint32_t STD_R0_TO_LR_SLOT = 0xf8010010;
    constexpr uint32_t BLR = 0x4e800020;
    if (import)
        return strncmp(import, "_savegpr", 8) == 0 || strncmp(import, "_restgpr", 8) == 0 ||
               strncmp(import, "_savefpr", 8) == 0;
    Cursor cursor = make_code_cursor(callee, 0);
    uint32_t word = cursor_read_u32(&cursor);
    for (uint32_t reg = get_bits(word, 25, 21); reg < 32; reg++, word = cursor_read_u32(&cursor))
        if (!transfers_saved_register(word, reg))
            return false;
    return (word == STD_R0_TO_LR_SLOT ? cursor_read_u32(&cursor) : word) == BLR;
}

/* The condition register and v20 to v31 are callee-saved too, but are not tracked. */
static const ParameterConvention parameters = {
    .integers = {8, {3, 4, 5, 6, 7, 8, 9, 10}},
    .floats = {13, {33, 34, 35, 36, 37, 38, 39, 40, 41, 42, 43, 44, 45}},
    .float_skips_integer = true,
    .general_column_count = 32,
    .hidden_columns = 1U << 2 | 1U << 11 | 1U << 12,
};

static const Abi abi = {
    .is_address_column = is_address_column,
    .parameters = &parameters,
    .system_calls = {.number_register = 0,
                     .clone = 120,
                     .clone3 = 435,
                     .rt_sigreturn = 172,
                     .exit = 1,
                     .ignores_restorer = true},
    .registers = {R(0),  R(1),  R(2),  R(3),  R(4),  R(5),       R(6),        R(7),  R(8),
                  R(9),  R(10), R(11), R(12), R(13), R(14),      R(15),       R(16), R(17),
                  R(18), R(19), R(20), R(21), R(22), R(23),      R(24),       R(25), R(26),
                  R(27), R(28), R(29), R(30), R(31), {"lr", 65}, {"ctr", 66}, F(14), F(15),
                  F(16), F(17), F(18), F(19), F(20), F(21),      F(22),       F(23), F(24),
                  F(25), F(26), F(27), F(28), F(29), F(30),      F(31)},
    .stack_pointer = PPC64_SP,
    .frame_pointer = 31,
    .return_address = PPC64_LR,
    .word_size = 8,
    .has_back_chain = true,
    .exception_column = 3,
    .is_millicode = is_millicode,
    .result_registers = REGISTER_BIT(3) | REGISTER_BIT(4),
    .callee_saved = (REGISTER_BIT(32) - REGISTER_BIT(14)) | (REGISTER_BIT(18) - 1) << PPC64_F14,
};

/* In a file with one TOC, r2 points 0x8000 bytes into the GOT. */
static StubTarget get_toc_slot(const StubReaderContext *context, uint64_t offset)
{
    uint64_t got;
    if (!context->find_section(context->file, ".got", &got))
        return (StubTarget){TARGET_NONE, 0};
    return (StubTarget){TARGET_SLOT, got + 0x8000 + offset};
}

/* [std r2, n(r1);] [addis rX, r2, high;] ld r12, low(rX); mtctr r12. Or pld r12; mtctr r12. */
static StubTarget read_stub(const StubReaderContext *context, const Code *code)
{
    constexpr uint32_t MTCTR_R12 = 0x7d8903a6;
    Cursor cursor = make_code_cursor(code, 0);
    uint32_t word = cursor_read_u32(&cursor);
    if (word >> 16 == 0xf841 || word == 0x60000000)
        word = cursor_read_u32(&cursor);

    if ((word & 0xfffc0000) == 0x04100000) {
        const uint64_t address = code->address + cursor_get_offset(&cursor) - 4;
        const uint32_t suffix = cursor_read_u32(&cursor);
        const uint64_t displacement =
            (uint64_t)get_bits(word, 17, 0) << 16 | get_bits(suffix, 15, 0);
        if (suffix >> 16 == 0xe580 && cursor_read_u32(&cursor) == MTCTR_R12)
            return (StubTarget){TARGET_SLOT, add_displacement(address, displacement, 34)};
        return (StubTarget){TARGET_NONE, 0};
    }

    uint64_t offset = 0;
    if ((word & 0xfc1f0000) == 0x3c020000) {
        offset = add_displacement(0, word << 16, 32);
        word = cursor_read_u32(&cursor);
    }
    if ((word & 0xffe00003) == 0xe9800000 && cursor_read_u32(&cursor) == MTCTR_R12)
        return get_toc_slot(context, add_displacement(offset, get_bits(word, 15, 0), 16));
    return (StubTarget){TARGET_NONE, 0};
}

/* Newer than the elf.h of glibc 2.36. */
enum {
    PPC64_REL24_NOTOC = 116,
    PPC64_REL24_P9NOTOC = 124,
};

static const RelocationType ppc64_types[] = {
    WORD(R_PPC64_ADDR32, ABSOLUTE, 4),
    WORD(R_PPC64_ADDR64, ABSOLUTE, 8),
    WORD(R_PPC64_UADDR32, ABSOLUTE, 4),
    WORD(R_PPC64_UADDR64, ABSOLUTE, 8),
    WORD(R_PPC64_REL32, RELATIVE, 4),
    WORD(R_PPC64_REL64, RELATIVE, 8),
    WORD(R_PPC64_DTPREL64, ABSOLUTE, 8),
    BITS(R_PPC64_REL24, BRANCH, DATA, 4, 2, 24, 2),
    BITS(PPC64_REL24_NOTOC, BRANCH, DATA, 4, 2, 24, 2),
    BITS(PPC64_REL24_P9NOTOC, BRANCH, DATA, 4, 2, 24, 2),
    BITS(R_PPC64_REL14, BRANCH, DATA, 4, 2, 14, 2),
    BITS(R_PPC64_TOC16, FROM_GOT, DATA, 2, 0, 16, 0),
    BITS(R_PPC64_TOC16_LO, FROM_GOT, DATA, 2, 0, 16, 0),
    BITS(R_PPC64_TOC16_HA, FROM_GOT, DATA_HIGH, 2, 16, 16, 0),
    BITS(R_PPC64_TOC16_DS, FROM_GOT, DATA, 2, 2, 14, 2),
    BITS(R_PPC64_TOC16_LO_DS, FROM_GOT, DATA, 2, 2, 14, 2),
    IGNORED(R_PPC64_TOC),
};

static const RelocationSet ppc64_relocations = {R_PPC64_REL16_HA, ppc64_types,
                                                COUNT_OF(ppc64_types)};

const Arch arch_ppc64 = {
    .name = "ppc64",
    .column_count = 1232,
    .llvm_target = &llvm_ppc64,
    .decode = ppc64_decode,
    .decode_values = ppc64_decode_values,
    .abi = &abi,
    .core = &core_ppc64,
    .read_stub = read_stub,
    .read_hints = ppc64_read_hints,
    .unwinds_by_default = true,
    .alignment = 4,
    .zero_word_ends_code = true,  /* the traceback table */
    .descriptor_section = ".opd", /* ELFv1 only */
    .relocations = &ppc64_relocations,
    .call_tail_size = 4, /* the instruction that restores the TOC pointer */
};
