/* The descriptor of AArch64. */
#include "aarch64.h"

#include "descriptor.h"
#include "hint_readers.h"
#include "value_builder.h"

#include <dwarf.h>

static StubTarget read_stub(const StubReaderContext *context, const Code *code)
{
    constexpr uint32_t BTI_C = 0xd503245f;
    constexpr uint32_t BR_X16 = 0xd61f0200;
    Cursor cursor = make_code_cursor(code, 0);
    uint32_t first = cursor_read_u32(&cursor);
    if (first == BTI_C)
        first = cursor_read_u32(&cursor);
    const uint64_t address = code->address + cursor_get_offset(&cursor) - 4;
    const uint32_t second = cursor_read_u32(&cursor);

    if ((first & 0x9f00001f) == 0x90000010) { /* adrp x16 */
        const uint64_t pages = get_bits(first, 23, 5) << 2 | get_bits(first, 30, 29);
        const uint64_t page = add_displacement(address & ~(uint64_t)0xfff, pages << 12, 33);
        if ((second & 0xffc003ff) == 0xf9400211) /* ldr x17, [x16, #n] */
            return (StubTarget){TARGET_SLOT, page + 8 * (uint64_t)get_bits(second, 21, 10)};
        if ((second & 0xffc003ff) == 0x91000210 && cursor_read_u32(&cursor) == BR_X16) /* add x16 */
            return (StubTarget){TARGET_DIRECT, page + get_bits(second, 21, 10)};
    } else if (first == 0x58000050 && second == BR_X16) { /* ldr x16, .+8 */
        cursor.big_endian = context->big_endian;
        const uint64_t target = cursor_read_u64(&cursor);
        return (StubTarget){cursor.error ? TARGET_NONE : TARGET_DIRECT, target};
    } else if (first == 0x58000090 && second == 0x10000011) { /* ldr x16, .+16; adr x17, . */
        cursor_skip(&cursor, 8);
        cursor.big_endian = context->big_endian;
        const uint64_t displacement = cursor_read_u64(&cursor);
        return (StubTarget){cursor.error ? TARGET_NONE : TARGET_DIRECT, address + 4 + displacement};
    }
    return (StubTarget){TARGET_NONE, 0};
}

#define X(number) {"x" #number, number}
#define D(number) {"d" #number, 64 + (number)}

static bool is_address_column(uint32_t column)
{
    return column <= A64_SP;
}

static const ParameterConvention parameters = {
    .integers = {8, {0, 1, 2, 3, 4, 5, 6, 7}},
    .floats = {8, {64, 65, 66, 67, 68, 69, 70, 71}},
    .has_result_register = true,
    .general_column_count = 31,
    .hidden_columns = 1U << 8 | 1U << 15 | 1U << 18,
};

static const Abi aapcs64 = {
    .is_address_column = is_address_column,
    .parameters = &parameters,
    .system_calls = {.number_register = 8, .clone = 220, .clone3 = 435, .rt_sigreturn = 139},
    .frame_records = {{{29, 0, 8}}, 1},
    .registers = {X(0),  X(1),           X(2),  X(3),  X(4),  X(5),  X(6),  X(7),  X(8),  X(9),
                  X(10), X(11),          X(12), X(13), X(14), X(15), X(16), X(17), X(18), X(19),
                  X(20), X(21),          X(22), X(23), X(24), X(25), X(26), X(27), X(28), X(29),
                  X(30), {"sp", A64_SP}, D(8),  D(9),  D(10), D(11), D(12), D(13), D(14), D(15)},
    .stack_pointer = A64_SP,
    .frame_pointer = 29,
    .word_size = 8,
    .return_address = A64_LR,
    .signing_column = 34,       /* RA_SIGN_STATE */
    .vector_length_column = 46, /* VG */
    .result_registers = REGISTER_BIT(0) | REGISTER_BIT(1),
    .callee_saved = (REGISTER_BIT(A64_LR) - REGISTER_BIT(19)) | (RegisterSet)0xff << A64_D8,
};

/* Newer than the elf.h of glibc 2.36. */
enum {
    AARCH64_PLT32 = 314,
    AARCH64_GOTPCREL32 = 315,
    AARCH64_MAX_RELOCATION = 597,
};

static const RelocationType aarch64_types[] = {
    WORD(R_AARCH64_ABS32, ABSOLUTE, 4),
    WORD(R_AARCH64_ABS64, ABSOLUTE, 8),
    WORD(R_AARCH64_ABS16, ABSOLUTE, 2),
    WORD(R_AARCH64_PREL32, RELATIVE, 4),
    WORD(R_AARCH64_PREL64, RELATIVE, 8),
    WORD(R_AARCH64_PREL16, RELATIVE, 2),
    WORD(AARCH64_PLT32, RELATIVE, 4),
    WORD(AARCH64_GOTPCREL32, SLOT_RELATIVE, 4),
    WORD(R_AARCH64_TLS_DTPREL, ABSOLUTE, 8),
    BITS(R_AARCH64_CALL26, BRANCH, INSTRUCTION, 4, 2, 26, 0),
    BITS(R_AARCH64_JUMP26, BRANCH, INSTRUCTION, 4, 2, 26, 0),
    BITS(R_AARCH64_CONDBR19, BRANCH, INSTRUCTION, 4, 2, 19, 5),
    BITS(R_AARCH64_TSTBR14, BRANCH, INSTRUCTION, 4, 2, 14, 5),
    BITS(R_AARCH64_LD_PREL_LO19, RELATIVE, INSTRUCTION, 4, 2, 19, 5),
    BITS(R_AARCH64_ADR_PREL_LO21, RELATIVE, AARCH64_ADR, 4, 0, 21, 0),
    BITS(R_AARCH64_ADR_PREL_PG_HI21, PAGE, AARCH64_ADR, 4, 12, 21, 0),
    BITS(R_AARCH64_ADR_PREL_PG_HI21_NC, PAGE, AARCH64_ADR, 4, 12, 21, 0),
    BITS(R_AARCH64_ADD_ABS_LO12_NC, ABSOLUTE, INSTRUCTION, 4, 0, 12, 10),
    BITS(R_AARCH64_LDST64_ABS_LO12_NC, ABSOLUTE, INSTRUCTION, 4, 3, 9, 10),
    BITS(R_AARCH64_ADR_GOT_PAGE, SLOT_PAGE, AARCH64_ADR, 4, 12, 21, 0),
    BITS(R_AARCH64_LD64_GOT_LO12_NC, SLOT, INSTRUCTION, 4, 3, 9, 10),
};

static const RelocationSet aarch64_relocations = {AARCH64_MAX_RELOCATION, aarch64_types,
                                                  COUNT_OF(aarch64_types)};

enum {
    CFA_SET_RA_STATE = 0x2b,
    CFA_NEGATE_RA_STATE_WITH_PC = 0x2c,
};

#define AARCH64_COMMON_FIELDS                                                                      \
    .decode = aarch64_decode, .llvm_target = &llvm_aarch64, .read_stub = read_stub,                \
    .read_hints = aarch64_read_hints, .read_inputs = aarch64_read_inputs,                          \
    .unwinds_by_default = true, .alignment = 4, .has_little_endian_code = true,                    \
    .padding_word = 0xd503201f /* nop */, .abi = &aapcs64, .relocations = &aarch64_relocations,    \
    .decode_values = aarch64_decode_values, .column_count = 128,                                   \
    .assembly = {.comment_start = '\n', .word_size = 4},                                           \
    .vendor_cfa = {{DW_CFA_AARCH64_negate_ra_state, VENDOR_CFA_TOGGLE_SIGNING},                    \
                   {CFA_NEGATE_RA_STATE_WITH_PC, VENDOR_CFA_TOGGLE_PC_SIGNING},                    \
                   {CFA_SET_RA_STATE, VENDOR_CFA_SET_SIGNING}}

const Arch arch_aarch64 = {
    .name = "aarch64", .sframe_abi = {2, 1}, AARCH64_COMMON_FIELDS, .core = &core_aarch64};
const Arch arch_aarch64_ilp32 = {.name = "aarch64_ilp32", AARCH64_COMMON_FIELDS};
