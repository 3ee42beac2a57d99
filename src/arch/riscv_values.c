/* The ValueEffects of RISC-V instructions: the base set, and C, Zba, Zbb and Zcb. */
#include "riscv.h"
#include "value_builder.h"

static ExpressionId read_register(ValueEffects *effects, uint32_t reg)
{
    return reg == RV_ZERO ? make_constant(effects, 0) : make_register(effects, reg);
}

static ExpressionId read_with_offset(ValueEffects *effects, uint32_t reg, int64_t offset)
{
    return make_offset(effects, read_register(effects, reg), offset);
}

static ExpressionId decode_immediate_operation(ValueEffects *effects, uint32_t word)
{
    const ExpressionId source = read_register(effects, get_bits(word, 19, 15));
    const int64_t immediate = sign_extend(word >> 20, 12);
    const uint32_t function = get_bits(word, 14, 12), amount = get_bits(word, 25, 20);
    const bool is_word = get_bit(word, 3);
    if (function == 1 && word >> 26 == 2) /* slli.uw */
        return make_left_shift(effects, make_extension(effects, source, 4, false), amount);
    const ExpressionId result =
        function == 0                      ? make_offset(effects, source, immediate)
        : function == 7                    ? make_mask(effects, source, (uint64_t)immediate)
        : function == 1 && word >> 26 == 0 ? make_left_shift(effects, source, amount)
        : function == 5 && word >> 26 == 0
            ? make_right_shift(effects, make_extension(effects, source, is_word ? 4 : 8, false),
                               amount)
            : 0;
    return make_extension(effects, result, is_word ? 4 : 8, true);
}

static ExpressionId decode_register_operation(ValueEffects *effects, uint32_t word)
{
    const ExpressionId left = read_register(effects, get_bits(word, 19, 15)),
                       right = read_register(effects, get_bits(word, 24, 20));
    const uint32_t function = get_bits(word, 14, 12), group = word >> 25;
    const unsigned size = get_bit(word, 3) ? 4 : 8;
    if ((group == 0 || group == 0x20) && function == 0)
        return make_extension(effects, (group ? make_difference : make_sum)(effects, left, right),
                              size, true);
    if (group == 4 && function == 4 && get_bits(word, 24, 20) == 0) /* zext.h */
        return make_extension(effects, left, 2, false);
    if ((group == 0x10 && function % 2 == 0) || (group == 4 && function == 0)) /* shNadd, add.uw */
        return make_sum(
            effects,
            make_left_shift(effects, make_extension(effects, left, size, false), function / 2),
            right);
    return 0;
}

static void decode_word(ValueEffects *effects, uint32_t word, uint64_t pc)
{
    const uint32_t rd = get_bits(word, 11, 7), rs1 = get_bits(word, 19, 15),
                   rs2 = get_bits(word, 24, 20), function = get_bits(word, 14, 12);
    const int64_t immediate = sign_extend(word >> 20, 12), upper = (int32_t)(word & 0xfffff000);
    switch (get_bits(word, 6, 0)) {
    case 0x03:
        add_assignment(effects, rd,
                       make_load(effects, read_with_offset(effects, rs1, immediate),
                                 1U << function % 4, function < 4));
        break;
    case 0x13:
    case 0x1b:
        add_assignment(effects, rd, decode_immediate_operation(effects, word));
        break;
    case 0x17:
        add_assignment(effects, rd, make_address(effects, pc + (uint64_t)upper));
        break;
    case 0x23:
        add_store(effects, read_with_offset(effects, rs1, sign_extend(word >> 25 << 5 | rd, 12)),
                  1U << function % 4, read_register(effects, rs2));
        break;
    case 0x33:
    case 0x3b:
        add_assignment(effects, rd, decode_register_operation(effects, word));
        break;
    case 0x37:
        add_assignment(effects, rd, make_constant(effects, upper));
        break;
    case 0x63:
        set_comparison(effects, read_register(effects, rs1), read_register(effects, rs2));
        effects->taken_order = function < 4   ? ORDER_UNKNOWN
                               : function % 2 ? ORDER_GREATER_OR_EQUAL
                                              : ORDER_LESS;
        effects->is_signed = function < 6;
        break;
    case 0x67:
        effects->target = read_with_offset(effects, rs1, immediate);
        break;
    default:
        break;
    }
}

static void decode_compressed_transfer(ValueEffects *effects, uint32_t halfword, unsigned size)
{
    const bool is_store = get_bit(halfword, 15), uses_sp = get_bit(halfword, 1);
    /* The bits of the offset that the size aligns to zero hold its high bits instead. */
    const uint32_t field = !uses_sp   ? get_bits(halfword, 12, 10) << 3
                           : is_store ? get_bits(halfword, 12, 7)
                                      : get_bit(halfword, 12) << 5 | get_bits(halfword, 6, 2);
    uint32_t offset = field / size * size | field % size << 6;
    if (!uses_sp)
        offset |= size == 8 ? get_bits(halfword, 6, 5) << 6
                            : get_bit(halfword, 6) << 2 | get_bit(halfword, 5) << 6;
    const uint32_t reg = !uses_sp   ? RV_S0 + get_bits(halfword, 4, 2)
                         : is_store ? get_bits(halfword, 6, 2)
                                    : get_bits(halfword, 11, 7);
    const ExpressionId address =
        read_with_offset(effects, uses_sp ? RV_SP : RV_S0 + get_bits(halfword, 9, 7), offset);
    if (is_store)
        add_store(effects, address, size, read_register(effects, reg));
    else
        add_assignment(effects, reg, make_load(effects, address, size, true));
}

static void decode_compressed_alu(ValueEffects *effects, uint32_t halfword, int64_t immediate)
{
    const uint32_t rd = RV_S0 + get_bits(halfword, 9, 7), group = get_bits(halfword, 11, 10),
                   function = get_bit(halfword, 12) << 2 | get_bits(halfword, 6, 5),
                   low = get_bits(halfword, 4, 2);
    const ExpressionId left = read_register(effects, rd),
                       right = read_register(effects, RV_S0 + low);
    ExpressionId result = 0;
    if (group == 0)
        result = make_right_shift(effects, left, (unsigned)immediate % 64);
    else if (group == 2)
        result = make_mask(effects, left, (uint64_t)immediate);
    else if (group == 3 && (function == 0 || function == 4 || function == 5))
        result = make_extension(effects,
                                (function == 5 ? make_sum : make_difference)(effects, left, right),
                                function ? 4 : 8, true);
    else if (group == 3 && function == 7 && low <= 4) /* c.zext, c.sext */
        result = make_extension(effects, left, 1U << low / 2, low % 2);
    add_assignment(effects, rd, result);
}

static void decode_compressed(ValueEffects *effects, uint32_t halfword, unsigned word_size)
{
    const uint32_t rd = get_bits(halfword, 11, 7), rs2 = get_bits(halfword, 6, 2),
                   function = halfword >> 13, quadrant = halfword % 4;
    const int64_t immediate = sign_extend(get_bit(halfword, 12) << 5 | rs2, 6);
    if (quadrant != 1 && (function % 4 == 2 || (function % 4 == 3 && word_size == 8)))
        decode_compressed_transfer(effects, halfword, function % 2 ? 8 : 4);
    else if (quadrant == 1 && (function == 0 || (function == 1 && word_size == 8)))
        add_assignment(effects, rd,
                       make_extension(effects, read_with_offset(effects, rd, immediate),
                                      function ? 4 : 8, true));
    else if (quadrant == 1 && (function == 2 || (function == 3 && rd != RV_SP)))
        add_assignment(effects, rd, make_constant(effects, immediate * (function == 3 ? 4096 : 1)));
    else if (quadrant == 1 && function == 4)
        decode_compressed_alu(effects, halfword, immediate);
    else if (quadrant == 2 && function == 0)
        add_assignment(
            effects, rd,
            make_left_shift(effects, read_register(effects, rd), (unsigned)immediate % 64));
    else if (quadrant == 2 && function == 4 && rs2 == 0)
        effects->target = read_register(effects, rd);
    else if (quadrant == 2 && function == 4) /* c.add, c.mv */
        add_assignment(effects, rd,
                       get_bit(halfword, 12) ? make_sum(effects, read_register(effects, rd),
                                                        read_register(effects, rs2))
                                             : read_register(effects, rs2));
}

static void decode_values(const Code *code, const Instruction *instruction, unsigned word_size,
                          ValueEffects *effects)
{
    Cursor cursor = make_code_cursor(code, instruction->offset);
    if (instruction->size == 2)
        decode_compressed(effects, cursor_read_u16(&cursor), word_size);
    else
        decode_word(effects, cursor_read_u32(&cursor), code->address + instruction->offset);
}

void riscv32_decode_values(const Code *code, const Instruction *instruction, ValueEffects *effects)
{
    decode_values(code, instruction, 4, effects);
}

void riscv64_decode_values(const Code *code, const Instruction *instruction, ValueEffects *effects)
{
    decode_values(code, instruction, 8, effects);
}
