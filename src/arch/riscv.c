/* The descriptors of RISC-V. */
#include "riscv.h"

#include "descriptor.h"
#include "hint_readers.h"
#include "value_builder.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>

/* auipc t3; ld t3; jalr t1, t3 */
static StubTarget read_stub_64(const StubReaderContext *context, const Code *code)
{
    (void)context;
    Cursor cursor = make_code_cursor(code, 0);
    const uint32_t first = cursor_read_u32(&cursor), second = cursor_read_u32(&cursor);
    uint64_t slot;
    if (riscv_get_pair_target(code->address, first, second, &slot) &&
        get_bits(second, 6, 0) == 0x03 && cursor_read_u32(&cursor) == 0x000e0367)
        return (StubTarget){TARGET_SLOT, slot};
    return (StubTarget){TARGET_NONE, 0};
}

static StubTarget read_stub_32(const StubReaderContext *context, const Code *code)
{
    const StubTarget target = read_stub_64(context, code);
    return (StubTarget){target.kind, (uint32_t)target.address};
}

/* Newer than the elf.h of glibc 2.36. */
enum {
    RISCV_GOT32_PCREL = 41,
    RISCV_PLT32 = 59,
    RISCV_SET_ULEB128 = 60,
    RISCV_SUB_ULEB128 = 61,
    RISCV_MAX_RELOCATION = 65,
};

/* Linker relaxation may shorten code, so every difference is a pair: a SET or ADD, then a SUB. */
static const RelocationType riscv_types[] = {
    WORD(R_RISCV_32, ABSOLUTE, 4),
    WORD(R_RISCV_64, ABSOLUTE, 8),
    WORD(R_RISCV_ADD16, ADD, 2),
    WORD(R_RISCV_SUB16, SUBTRACT, 2),
    WORD(R_RISCV_ADD32, ADD, 4),
    WORD(R_RISCV_SUB32, SUBTRACT, 4),
    WORD(R_RISCV_ADD64, ADD, 8),
    WORD(R_RISCV_SUB64, SUBTRACT, 8),
    WORD(R_RISCV_ADD8, ADD, 1),
    WORD(R_RISCV_SUB8, SUBTRACT, 1),
    WORD(R_RISCV_SET8, ABSOLUTE, 1),
    WORD(R_RISCV_SET16, ABSOLUTE, 2),
    WORD(R_RISCV_SET32, ABSOLUTE, 4),
    BITS(R_RISCV_SET6, ABSOLUTE, DATA, 1, 0, 6, 0),
    BITS(R_RISCV_SUB6, SUBTRACT, DATA, 1, 0, 6, 0),
    ULEB128(RISCV_SET_ULEB128, ABSOLUTE),
    ULEB128(RISCV_SUB_ULEB128, SUBTRACT),
    WORD(R_RISCV_32_PCREL, RELATIVE, 4),
    WORD(RISCV_PLT32, RELATIVE, 4),
    WORD(RISCV_GOT32_PCREL, SLOT_RELATIVE, 4),
    WORD(R_RISCV_TLS_DTPREL32, ABSOLUTE, 4),
    WORD(R_RISCV_TLS_DTPREL64, ABSOLUTE, 8),
    BITS(R_RISCV_CALL, BRANCH, RISCV_CALL, 8, 0, 32, 0),
    BITS(R_RISCV_CALL_PLT, BRANCH, RISCV_CALL, 8, 0, 32, 0),
    BITS(R_RISCV_JAL, BRANCH, RISCV_JUMP, 4, 1, 20, 0),
    BITS(R_RISCV_BRANCH, BRANCH, RISCV_BRANCH, 4, 1, 12, 0),
    BITS(R_RISCV_RVC_BRANCH, BRANCH, RISCV_SHORT_BRANCH, 2, 1, 8, 0),
    BITS(R_RISCV_RVC_JUMP, BRANCH, RISCV_SHORT_JUMP, 2, 1, 11, 0),
    BITS(R_RISCV_HI20, ABSOLUTE, INSTRUCTION_HIGH, 4, 12, 20, 12),
    BITS(R_RISCV_LO12_I, ABSOLUTE, INSTRUCTION, 4, 0, 12, 20),
    BITS(R_RISCV_PCREL_HI20, RELATIVE, INSTRUCTION_HIGH, 4, 12, 20, 12),
    BITS(R_RISCV_PCREL_LO12_I, PAIRED, INSTRUCTION, 4, 0, 12, 20),
    IGNORED(R_RISCV_RELAX),
    IGNORED(R_RISCV_ALIGN),
};

static const RelocationSet riscv_relocations = {RISCV_MAX_RELOCATION, riscv_types,
                                                COUNT_OF(riscv_types)};

static bool is_address_column(uint32_t column)
{
    return column < RV_FS0;
}

#define CALLEE_SAVED_GENERAL ((RegisterSet)3 << RV_S0 | (RegisterSet)0x3ff << RV_S2)

/*
 * __riscv_save_N pushes ra and N more registers, and fills up to 16 bytes with the next ones. For
 * RV32E, which has just two more, it takes only the words that it needs, or always three.
 */
static bool get_millicode_frame(const Abi *abi, const char *name, uint32_t elf_flags, bool is_exact,
                                SavedFrame *frame)
{
    static const char prefix[] = "__riscv_save_";
    if (strncmp(name, prefix, strlen(prefix)) != 0)
        return false;
    char *end;
    const unsigned long count = strtoul(name + strlen(prefix), &end, 10);
    if (*end || count > 12)
        return false;
    const int32_t required_size = ((int32_t)count + 1) * abi->word_size;
    const int32_t embedded_size = is_exact ? required_size : 3 * abi->word_size;
    const bool is_embedded = abi->word_size == 4 && elf_flags & EF_RISCV_RVE;
    *frame = (SavedFrame){.size = is_embedded ? embedded_size : (required_size + 15) / 16 * 16};
    RegisterSet remaining_registers = REGISTER_BIT(RV_RA) | CALLEE_SAVED_GENERAL;
    for (int32_t remaining_size = frame->size; remaining_size >= abi->word_size;
         remaining_size -= abi->word_size) {
        frame->registers |= remaining_registers & -remaining_registers;
        remaining_registers &= remaining_registers - 1;
    }
    return true;
}

static const ParameterConvention parameters = {
    .integers = {8, {10, 11, 12, 13, 14, 15, 16, 17}},
    .general_column_count = 32,
    .hidden_columns = 1U << 7 | 1U << 28,
};

#define ABI_COMMON_FIELDS                                                                          \
    .parameters = &parameters,                                                                     \
    .registers = {{"zero", 0},  {"ra", 1},   {"sp", 2},   {"gp", 3},   {"tp", 4},   {"t0", 5},     \
                  {"t1", 6},    {"t2", 7},   {"s0", 8},   {"s1", 9},   {"a0", 10},  {"a1", 11},    \
                  {"a2", 12},   {"a3", 13},  {"a4", 14},  {"a5", 15},  {"a6", 16},  {"a7", 17},    \
                  {"s2", 18},   {"s3", 19},  {"s4", 20},  {"s5", 21},  {"s6", 22},  {"s7", 23},    \
                  {"s8", 24},   {"s9", 25},  {"s10", 26}, {"s11", 27}, {"t3", 28},  {"t4", 29},    \
                  {"t5", 30},   {"t6", 31},  {"fs0", 40}, {"fs1", 41}, {"fs2", 50}, {"fs3", 51},   \
                  {"fs4", 52},  {"fs5", 53}, {"fs6", 54}, {"fs7", 55}, {"fs8", 56}, {"fs9", 57},   \
                  {"fs10", 58}, {"fs11", 59}},                                                     \
    .stack_pointer = RV_SP, .frame_pointer = RV_S0, .return_address = RV_RA,                       \
    .result_registers = REGISTER_BIT(10) | REGISTER_BIT(11),                                       \
    .callee_saved = CALLEE_SAVED_GENERAL | (RegisterSet)0xfff << RV_FS0,                           \
    .is_address_column = is_address_column, .get_millicode_frame = get_millicode_frame,            \
    .system_calls = {.number_register = RV_A7,                                                     \
                     .clone = 220,                                                                 \
                     .clone3 = 435,                                                                \
                     .rt_sigreturn = 139,                                                          \
                     .ignores_restorer = true},                                                    \
    .exception_column = RV_A0, .millicode_link = RV_T0

static const Abi ilp32 = {ABI_COMMON_FIELDS, .word_size = 4,
                          .frame_records = {{{RV_S0, -8, -4}}, 1}};
static const Abi lp64 = {ABI_COMMON_FIELDS, .word_size = 8,
                         .frame_records = {{{RV_S0, -16, -8}}, 1}};

#define RISCV_COMMON_FIELDS                                                                        \
    .marks_hosted_objects = true, .column_count = 8192, .read_hints = riscv_read_hints,            \
    .alignment = 2, .has_little_endian_code = true, .relocations = &riscv_relocations,             \
    .assembly = {.word_size = 4}, .attributes_section = ".riscv.attributes"
#define RISCV32_COMMON_FIELDS                                                                      \
    RISCV_COMMON_FIELDS, .name = "riscv32", .llvm_target = &llvm_riscv32,                          \
        .read_stub = read_stub_32, .abi = &ilp32, .select_variant = select_variant_32,             \
        .decode_values = riscv32_decode_values
#define RISCV64_COMMON_FIELDS                                                                      \
    RISCV_COMMON_FIELDS, .name = "riscv64", .llvm_target = &llvm_riscv64,                          \
        .read_stub = read_stub_64, .abi = &lp64, .select_variant = select_variant_64,              \
        .decode_values = riscv64_decode_values

/* Tag_RISCV_arch is a string such as "rv32i2p1_zca1p0_zcmp1p0". */
static bool has_zcm(Bytes attributes)
{
    return attributes.size && (memmem(attributes.data, attributes.size, "_zcmp", strlen("_zcmp")) ||
                               memmem(attributes.data, attributes.size, "_zcmt", strlen("_zcmt")));
}

static const Arch *select_variant_32(Bytes attributes)
{
    static const Arch with_zcm = {RISCV32_COMMON_FIELDS, .decode = riscv32_zcm_decode};
    return has_zcm(attributes) ? &with_zcm : &arch_riscv32;
}

static const Arch *select_variant_64(Bytes attributes)
{
    static const Arch with_zcm = {RISCV64_COMMON_FIELDS, .decode = riscv64_zcm_decode};
    return has_zcm(attributes) ? &with_zcm : &arch_riscv64;
}

const Arch arch_riscv32 = {RISCV32_COMMON_FIELDS, .decode = riscv32_decode, .core = &core_riscv32};
const Arch arch_riscv64 = {RISCV64_COMMON_FIELDS, .decode = riscv64_decode, .core = &core_riscv64};
