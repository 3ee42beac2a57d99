/* The descriptor of 32-bit ARM and Thumb. */
#include "arm.h"

#include "descriptor.h"
#include "hint_readers.h"
#include "value_builder.h"

static StubTarget make_veneer_target(uint64_t address)
{
    return (StubTarget){TARGET_DIRECT, address & 0xfffffffe};
}

static StubTarget read_arm_stub(const StubReaderContext *context, const Code *code)
{
    Cursor cursor = make_code_cursor(code, 0);
    uint32_t word = cursor_read_u32(&cursor);
    if (word >> 12 == 0xe28fc) { /* add ip, pc, #a; add ip, ip, #b ...; ldr pc, [ip, #c]! */
        uint32_t slot = (uint32_t)code->address + 8;
        do {
            slot += arm_expand_immediate(word);
            word = cursor_read_u32(&cursor);
        } while (word >> 12 == 0xe28cc);
        if (word >> 12 == 0xe5bcf)
            return (StubTarget){TARGET_SLOT, slot + get_bits(word, 11, 0)};
    } else if (word == 0xe51ff004) { /* ldr pc, [pc, #-4] */
        cursor.big_endian = context->big_endian;
        return make_veneer_target(cursor_read_u32(&cursor));
    } else if ((word & 0xfff0f000) == 0xe300c000) { /* movw ip; movt ip; [add ip, ip, pc;] bx ip */
        const uint32_t high = cursor_read_u32(&cursor), third = cursor_read_u32(&cursor);
        const uint32_t value = get_bits(high, 19, 16) << 28 | get_bits(high, 11, 0) << 16 |
                               get_bits(word, 19, 16) << 12 | get_bits(word, 11, 0);
        if (third == 0xe12fff1c || third == 0xe08cc00f)
            return make_veneer_target(third == 0xe12fff1c ? value : code->address + 16 + value);
    }
    return (StubTarget){TARGET_NONE, 0};
}

static uint32_t read_thumb_wide_immediate(Cursor *cursor)
{
    const uint32_t first = cursor_read_u16(cursor), second = cursor_read_u16(cursor);
    if ((first & 0xfb70) != 0xf240 || get_bits(second, 11, 8) != 12)
        cursor_fail(cursor, "expected a movw or movt with destination ip");
    return get_bits(first, 3, 0) << 12 | get_bit(first, 10) << 11 | get_bits(second, 14, 12) << 8 |
           get_bits(second, 7, 0);
}

static StubTarget read_thumb_stub(const StubReaderContext *context, const Code *code)
{
    Cursor cursor = make_code_cursor(code, 0);
    if (cursor_read_u16(&cursor) == 0x4778) { /* bx pc, to ARM code in the next word */
        const Code arm_code =
            context->get_code(context->file, range_from_size(code->address + 4, code->bytes.size));
        return read_arm_stub(context, &arm_code);
    }
    cursor = make_code_cursor(code, 0);
    const uint32_t low = read_thumb_wide_immediate(&cursor),
                   high = read_thumb_wide_immediate(&cursor);
    const uint32_t third = cursor_read_u16(&cursor), value = high << 16 | low;
    if (third == 0x4760 || third == 0x44fc) /* bx ip; add ip, pc */
        return make_veneer_target(third == 0x4760 ? value : code->address + 12 + value);
    return (StubTarget){TARGET_NONE, 0};
}

/* The DWARF numbers of s0 to s31, and of d0 to d15, which consist of those. */
constexpr int FIRST_SINGLE = 64;
constexpr int FIRST_DOUBLE = 256;
constexpr int SINGLE_COUNT = 32;

/* clang describes a double register, and gcc its halves. The canonical column is the half at the
 * lower address. */
static uint64_t get_canonical_column(uint64_t column, bool big_endian)
{
    if (column - FIRST_DOUBLE < SINGLE_COUNT / 2)
        return FIRST_SINGLE + 2 * (column - FIRST_DOUBLE);
    return column - FIRST_SINGLE < SINGLE_COUNT ? column ^ big_endian : column;
}

#define R(number) {"r" #number, number}
#define D(number) {"d" #number, FIRST_SINGLE + 2 * (number)}

static bool is_address_column(uint32_t column)
{
    return column <= ARM_PC;
}

static const ParameterConvention parameters = {
    .integers = {4, {0, 1, 2, 3}},
    .general_column_count = 16,
    .hidden_columns = 1U << 12,
};

static const Abi aapcs = {
    .is_address_column = is_address_column,
    .parameters = &parameters,
    .system_calls =
        {.number_register = 7, .clone = 120, .clone3 = 435, .sigreturn = 119, .rt_sigreturn = 173},
    .registers = {R(0), R(1), R(2),  R(3),  R(4),  R(5),           R(6),           R(7),
                  R(8), R(9), R(10), R(11), R(12), {"sp", ARM_SP}, {"lr", ARM_LR}, {"pc", ARM_PC},
                  D(8), D(9), D(10), D(11), D(12), D(13),          D(14),          D(15)},
    .stack_pointer = ARM_SP,
    .frame_pointer = ARM_FP,
    /* The AAPCS's and clang's; gcc's; that of -mapcs-frame; and clang's in Thumb code. */
    .frame_records = {{{ARM_FP, 0, 4}, {ARM_FP, -4, 0}, {ARM_FP, -12, -4}, {7, 0, 4}}, 4},
    .word_size = 4,
    .return_address = ARM_LR,
    .result_registers = REGISTER_BIT(0) | REGISTER_BIT(1),
    .callee_saved = (REGISTER_BIT(ARM_IP) - REGISTER_BIT(4)) | (RegisterSet)0xff << ARM_D8,
    .double_word_registers = (RegisterSet)0xff << ARM_D8,
};

/* Newer than the elf.h of glibc 2.36. */
constexpr uint32_t ARM_MAX_RELOCATION = 138;

static const RelocationType arm_types[] = {
    WORD(R_ARM_ABS32, ABSOLUTE, 4),
    WORD(R_ARM_REL32, RELATIVE, 4),
    WORD(R_ARM_ABS16, ABSOLUTE, 2),
    WORD(R_ARM_ABS8, ABSOLUTE, 1),
    WORD(R_ARM_TARGET1, ABSOLUTE, 4),
    WORD(R_ARM_TARGET2, SLOT_RELATIVE, 4),
    WORD(R_ARM_GOT_PREL, SLOT_RELATIVE, 4),
    WORD(R_ARM_SBREL32, ABSOLUTE, 4),
    WORD(R_ARM_TLS_LDO32, ABSOLUTE, 4),
    BITS(R_ARM_PREL31, RELATIVE, DATA, 4, 0, 31, 0),
    BITS(R_ARM_CALL, BRANCH, ARM_CALL, 4, 2, 24, 0),
    BITS(R_ARM_JUMP24, BRANCH, INSTRUCTION, 4, 2, 24, 0),
    BITS(R_ARM_PC24, BRANCH, INSTRUCTION, 4, 2, 24, 0),
    BITS(R_ARM_PLT32, BRANCH, INSTRUCTION, 4, 2, 24, 0),
    BITS(R_ARM_THM_PC22, BRANCH, THUMB_BRANCH, 4, 1, 24, 0),
    BITS(R_ARM_THM_JUMP24, BRANCH, THUMB_BRANCH, 4, 1, 24, 0),
    BITS(R_ARM_THM_JUMP19, BRANCH, THUMB_CONDITIONAL, 4, 1, 20, 0),
    BITS(R_ARM_THM_PC11, BRANCH, INSTRUCTION, 2, 1, 11, 0),
    BITS(R_ARM_THM_PC9, BRANCH, INSTRUCTION, 2, 1, 8, 0),
};

static const RelocationSet arm_relocations = {ARM_MAX_RELOCATION, arm_types, COUNT_OF(arm_types)};

const Arch arch_arm = {
    .name = "arm",
    .column_count = 16384,
    .assembly = {.comment_start = '@', .word_size = 4},
    .llvm_target = &llvm_arm,
    .decode = arm_decode,
    .decode_thumb = thumb_decode,
    .decode_values = arm_decode_values,
    .decode_thumb_values = thumb_decode_values,
    .read_stub = read_arm_stub,
    .read_thumb_stub = read_thumb_stub,
    .read_hints = arm_read_hints,
    .read_thumb_hints = thumb_read_hints,
    .find_data = arm_find_data,
    .find_thumb_data = thumb_find_data,
    .alignment = 2,
    .little_endian_code_flag = EF_ARM_BE8,
    .abi = &aapcs,
    .core = &core_arm,
    .symbol_low_bit = LOW_BIT_MARKS_THUMB,
    .relocations = &arm_relocations,
    .get_canonical_column = get_canonical_column,
    .has_exidx = true,
    .marks_hosted_objects = true,
};
