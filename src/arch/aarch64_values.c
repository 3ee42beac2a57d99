/* The ValueEffects of A64 instructions (Arm Architecture Reference Manual, C4.1). */
#include "aarch64.h"
#include "value_builder.h"

/* Register 31 is the zero register here. */
static ExpressionId read_register(ValueEffects *effects, uint32_t number)
{
    return number == 31 ? make_constant(effects, 0) : make_register(effects, number);
}

static ExpressionId truncate_value(ValueEffects *effects, uint32_t word, ExpressionId value)
{
    return make_extension(effects, value, get_bit(word, 31) ? 8 : 4, false);
}

static ExpressionId decode_extended_register(ValueEffects *effects, uint32_t word, unsigned shift)
{
    const ExpressionId value = read_register(effects, get_bits(word, 20, 16));
    return make_left_shift(
        effects, make_extension(effects, value, 1U << get_bits(word, 14, 13), get_bit(word, 15)),
        shift);
}

static ExpressionId decode_shifted_register(ValueEffects *effects, uint32_t word)
{
    const ExpressionId value = read_register(effects, get_bits(word, 20, 16));
    const uint32_t type = get_bits(word, 23, 22), amount = get_bits(word, 15, 10);
    return type == 0   ? make_left_shift(effects, value, amount)
           : type == 1 ? make_right_shift(effects, truncate_value(effects, word, value), amount)
                       : 0;
}

static ExpressionId decode_add_subtract(ValueEffects *effects, uint32_t word, ExpressionId left,
                                        ExpressionId right)
{
    if (!get_bit(word, 30))
        return make_sum(effects, left, right);
    if (get_bit(word, 29))
        set_comparison(effects, truncate_value(effects, word, left), right);
    return make_difference(effects, left, right);
}

/* Returns the immediate of a logical instruction, or 0 if it is a repeated pattern. */
static uint64_t decode_logical_immediate(uint32_t word)
{
    const uint32_t width = get_bit(word, 31) ? 64 : 32, rotation = get_bits(word, 21, 16) % width,
                   top = get_bits(word, 15, 10);
    if (get_bit(word, 22) != get_bit(word, 31) || top >= width)
        return 0;
    const uint64_t ones = get_bit_mask(top, 0);
    return (ones >> rotation | ones << (width - rotation) % width) & get_bit_mask(width - 1, 0);
}

static ExpressionId decode_bitfield(ValueEffects *effects, uint32_t word)
{
    const uint32_t width = get_bit(word, 31) ? 64 : 32, rotation = get_bits(word, 21, 16),
                   top = get_bits(word, 15, 10), opcode = get_bits(word, 30, 29);
    ExpressionId value = read_register(effects, get_bits(word, 9, 5));
    if (opcode == 2 && top >= rotation) /* lsr, ubfx */
        return make_mask(effects, make_right_shift(effects, value, rotation),
                         get_bit_mask(top - rotation, 0));
    if (opcode == 2) /* lsl, ubfiz */
        value = make_mask(effects, value, get_bit_mask(top, 0));
    else if (opcode == 0 && (top == 7 || top == 15 || top == 31) && (!rotation || rotation > top))
        value = make_extension(effects, value, (top + 1) / 8, true);
    else
        return 0;
    return make_left_shift(effects, value, (width - rotation) % width);
}

/* Returns the result of a data-processing instruction. */
static ExpressionId decode_result(ValueEffects *effects, uint32_t word)
{
    const uint32_t rn = get_bits(word, 9, 5);
    if ((word & 0x1f800000) == 0x11000000)
        return decode_add_subtract(
            effects, word, make_register(effects, rn),
            make_constant(effects, get_bits(word, 21, 10) << 12 * get_bit(word, 22)));
    if ((word & 0x1f200000) == 0x0b000000)
        return decode_add_subtract(effects, word, read_register(effects, rn),
                                   decode_shifted_register(effects, word));
    if ((word & 0x1fe00000) == 0x0b200000)
        return decode_add_subtract(effects, word, make_register(effects, rn),
                                   decode_extended_register(effects, word, get_bits(word, 12, 10)));
    if ((word & 0x7f2003e0) == 0x2a0003e0) /* mov */
        return decode_shifted_register(effects, word);
    if ((word & 0x7f800000) == 0x52800000) /* movz */
        return make_left_shift(effects, make_constant(effects, get_bits(word, 20, 5)),
                               16 * get_bits(word, 22, 21));
    if ((word & 0x1f800000) == 0x12000000 && decode_logical_immediate(word)) {
        if (get_bit(word, 30) == get_bit(word, 29)) /* and, ands */
            return make_mask(effects, read_register(effects, rn), decode_logical_immediate(word));
        return rn == 31 ? make_constant(effects, (int64_t)decode_logical_immediate(word)) : 0;
    }
    if ((word & 0x1f800000) == 0x13000000)
        return decode_bitfield(effects, word);
    if ((word & 0x7fe00800) == 0x1a800000) /* csel, csinc */
        return make_selection(effects, read_register(effects, rn),
                              make_offset(effects, read_register(effects, get_bits(word, 20, 16)),
                                          get_bit(word, 10)));
    return 0;
}

static void add_transfer(ValueEffects *effects, uint32_t reg, ExpressionId address, unsigned size,
                         uint32_t opcode)
{
    if (opcode == 0)
        add_store(effects, address, size, read_register(effects, reg));
    else if (reg != 31)
        add_assignment(effects, reg, make_load(effects, address, size, opcode >= 2));
}

static void decode_single_transfer(ValueEffects *effects, uint32_t word)
{
    const uint32_t scale = get_bits(word, 31, 30), mode = get_bits(word, 11, 10);
    ExpressionId address = make_register(effects, get_bits(word, 9, 5));
    if (get_bit(word, 24))
        address = make_offset(effects, address, get_bits(word, 21, 10) << scale);
    else if (get_bit(word, 21) && mode == 2)
        address = make_sum(effects, address,
                           decode_extended_register(effects, word, get_bit(word, 12) * scale));
    else if (get_bit(word, 21))
        return;
    else if (mode != 1) /* not post-indexed */
        address = make_offset(effects, address, sign_extend(get_bits(word, 20, 12), 9));
    add_transfer(effects, get_bits(word, 4, 0), address, 1U << scale, get_bits(word, 23, 22));
}

static void decode_pair_transfer(ValueEffects *effects, uint32_t word)
{
    const unsigned size = 4U << get_bit(word, 31);
    const int64_t offset =
        get_bits(word, 24, 23) == 1 ? 0 : sign_extend(get_bits(word, 21, 15), 7) * size;
    const ExpressionId base = make_register(effects, get_bits(word, 9, 5));
    add_transfer(effects, get_bits(word, 4, 0), make_offset(effects, base, offset), size,
                 get_bit(word, 22));
    add_transfer(effects, get_bits(word, 14, 10), make_offset(effects, base, offset + size), size,
                 get_bit(word, 22));
}

static bool may_write_flags(uint32_t word)
{
    const bool is_logical = (word & 0x1f800000) == 0x12000000 || get_bits(word, 28, 24) == 0x0a;
    if (is_logical)
        return get_bits(word, 30, 29) == 3;
    if (get_bits(word, 28, 24) == 0x11 || get_bits(word, 27, 25) == 5)
        return get_bit(word, 29);
    return get_bits(word, 28, 25) == 2 ||                           /* SVE */
           (word & 0xff203c00) == 0x1e202000 ||                     /* fcmp */
           (word & 0xff200c00) == 0x1e200400 ||                     /* fccmp */
           (get_bits(word, 31, 22) == 0x354 && word != 0xd503201f); /* system, except nop */
}

void aarch64_decode_values(const Code *code, const Instruction *instruction, ValueEffects *effects)
{
    Cursor cursor = make_code_cursor(code, instruction->offset);
    const uint32_t word = cursor_read_u32(&cursor), rd = get_bits(word, 4, 0);
    const uint64_t pc = code->address + instruction->offset;
    effects->written_flags = may_write_flags(word);
    if ((word & 0xfffffc1f) == 0xd61f0000) { /* br */
        effects->target = read_register(effects, get_bits(word, 9, 5));
    } else if (word >> 24 == 0x54) {
        set_arm_condition(effects, get_bits(word, 3, 0));
    } else if (get_bits(word, 28, 24) == 0x10) { /* adr, adrp */
        const uint64_t displacement = get_bits(word, 23, 5) << 2 | get_bits(word, 30, 29);
        const uint64_t address =
            get_bit(word, 31) ? add_displacement(pc & ~UINT64_C(0xfff), displacement << 12, 33)
                              : add_displacement(pc, displacement, 21);
        add_assignment(effects, rd, make_address(effects, address));
    } else if ((word & 0xbf000000) == 0x18000000) { /* ldr of a literal */
        add_transfer(effects, rd,
                     make_address(effects, add_displacement(pc, get_bits(word, 23, 5) << 2, 21)),
                     4U << get_bit(word, 30), 1);
    } else if ((word & 0x3e000000) == 0x38000000) {
        decode_single_transfer(effects, word);
    } else if ((word & 0x7e000000) == 0x28000000) {
        decode_pair_transfer(effects, word);
    } else {
        const ExpressionId result = decode_result(effects, word);
        if (result && rd != 31)
            add_assignment(effects, rd, truncate_value(effects, word, result));
    }
}
