/* The ValueEffects of 64-bit PowerPC instructions. */
#include "ppc64.h"
#include "value_builder.h"

constexpr uint32_t TOC_REGISTER = 2;

static ExpressionId read_register(ValueEffects *effects, uint32_t reg)
{
    return reg == TOC_REGISTER ? make_toc_pointer(effects) : make_register(effects, reg);
}

/* As a base, r0 means zero. */
static ExpressionId read_base(ValueEffects *effects, uint32_t word, int64_t offset)
{
    const uint32_t reg = get_bits(word, 20, 16);
    return reg ? make_offset(effects, read_register(effects, reg), offset)
               : make_constant(effects, offset);
}

static void add_load(ValueEffects *effects, uint32_t word, ExpressionId address, unsigned size,
                     bool is_signed)
{
    add_assignment(effects, get_bits(word, 25, 21), make_load(effects, address, size, is_signed));
}

static void add_comparison(ValueEffects *effects, uint32_t word, ExpressionId right, bool is_signed)
{
    const ExpressionId left = read_register(effects, get_bits(word, 20, 16));
    set_comparison(effects, left, right);
    effects->written_flags = (uint8_t)(1U << get_bits(word, 25, 23));
    effects->is_signed = is_signed;
}

static void decode_condition(ValueEffects *effects, uint32_t word)
{
    static const Order orders[4][2] = {{ORDER_GREATER_OR_EQUAL, ORDER_LESS},
                                       {ORDER_LESS_OR_EQUAL, ORDER_GREATER}};
    if (get_bit(word, 25) || !get_bit(word, 23))
        return;
    effects->taken_order = orders[get_bits(word, 17, 16)][get_bit(word, 24)];
    effects->tested_flags = (uint8_t)(1U << get_bits(word, 20, 18));
}

/* rldicl, rldicr and rldic. The architecture numbers bits from the most significant one. */
static ExpressionId decode_doubleword_rotation(ValueEffects *effects, uint32_t word)
{
    const uint32_t rotation = get_bit(word, 1) << 5 | get_bits(word, 15, 11),
                   edge = 63 - (get_bit(word, 5) << 5 | get_bits(word, 10, 6)),
                   form = get_bits(word, 4, 2);
    const uint64_t mask = form == 0   ? get_bit_mask(edge, 0)
                          : form == 1 ? get_bit_mask(63, edge)
                          : form == 2 ? get_bit_mask(edge, rotation)
                                      : 0;
    return make_rotation(effects, read_register(effects, get_bits(word, 25, 21)), 64, rotation,
                         mask);
}

static void decode_extended(ValueEffects *effects, uint32_t word)
{
    const uint32_t rt = get_bits(word, 25, 21), ra = get_bits(word, 20, 16),
                   rb = get_bits(word, 15, 11), opcode = get_bits(word, 10, 1);
    const ExpressionId source = read_register(effects, rt), second = read_register(effects, rb);
    const ExpressionId address = make_sum(effects, read_base(effects, word, 0), second);
    effects->written_flags = (uint8_t)get_bit(word, 0);
    switch (opcode) {
    case 0:  /* cmp */
    case 32: /* cmpl */
        add_comparison(effects, word, second, opcode == 0);
        break;
    case 21:  /* ldx */
    case 341: /* lwax */
        add_load(effects, word, address, opcode == 21 ? 8 : 4, true);
        break;
    case 23: /* lwzx */
    case 87: /* lbzx */
        add_load(effects, word, address, opcode == 23 ? 4 : 1, false);
        break;
    case 279: /* lhzx */
    case 343: /* lhax */
        add_load(effects, word, address, 2, opcode == 343);
        break;
    case 266: /* add */
        add_assignment(effects, rt, make_sum(effects, read_register(effects, ra), second));
        break;
    case 40: /* subf */
        add_assignment(effects, rt, make_difference(effects, second, read_register(effects, ra)));
        break;
    case 444: /* or */
        add_assignment(effects, ra, rt == rb ? source : 0);
        break;
    case 922: /* extsh */
    case 954: /* extsb */
    case 986: /* extsw */
        add_assignment(effects, ra,
                       make_extension(effects, source,
                                      opcode == 986   ? 4
                                      : opcode == 922 ? 2
                                                      : 1,
                                      true));
        break;
    case 890: /* extswsli */
        add_assignment(effects, ra,
                       make_left_shift(effects, make_extension(effects, source, 4, true), rb));
        break;
    case 467: /* mtspr */
        if (ra == 9 && rb == 0)
            add_assignment(effects, PPC64_CTR, source);
        break;
    case 144: /* mtcrf */
    case 192: /* cmprb */
    case 224: /* cmpeqb */
        effects->written_flags = UINT8_MAX;
        break;
    default:
        break;
    }
}

/* paddi and pld, relative to the PC. */
static void decode_prefixed(ValueEffects *effects, uint32_t prefix, uint32_t suffix, uint64_t pc)
{
    const ExpressionId address = make_address(
        effects, add_displacement(
                     pc, (uint64_t)get_bits(prefix, 17, 0) << 16 | get_bits(suffix, 15, 0), 34));
    if (prefix >> 20 == 0x061 && suffix >> 26 == 14)
        add_assignment(effects, get_bits(suffix, 25, 21), address);
    else if (prefix >> 20 == 0x041 && suffix >> 26 == 57)
        add_load(effects, suffix, address, 8, false);
}

void ppc64_decode_values(const Code *code, const Instruction *instruction, ValueEffects *effects)
{
    Cursor cursor = make_code_cursor(code, instruction->offset);
    const uint32_t word = cursor_read_u32(&cursor), opcode = word >> 26;
    const uint32_t rt = get_bits(word, 25, 21), ra = get_bits(word, 20, 16);
    const int64_t immediate = (int16_t)word;
    switch (opcode) {
    case 1:
        decode_prefixed(effects, word, cursor_read_u32(&cursor),
                        code->address + instruction->offset);
        break;
    case 10: /* cmpli */
    case 11: /* cmpi */
        add_comparison(effects, word,
                       make_constant(effects, opcode == 10 ? (uint16_t)word : immediate),
                       opcode == 11);
        break;
    case 14: /* addi */
    case 15: /* addis */
        add_assignment(effects, rt,
                       read_base(effects, word, immediate * (opcode == 15 ? 0x10000 : 1)));
        break;
    case 16: /* bc */
        decode_condition(effects, word);
        break;
    case 19:
        if (get_bits(word, 10, 1) == 528) /* bcctr */
            effects->target = make_register(effects, PPC64_CTR);
        if (effects->target || get_bits(word, 10, 1) == 16) /* bclr */
            decode_condition(effects, word);
        else
            effects->written_flags = (uint8_t)(1U << get_bits(word, 25, 23));
        break;
    case 21: /* rlwinm */
        effects->written_flags = (uint8_t)get_bit(word, 0);
        add_assignment(
            effects, ra,
            make_rotation(effects, read_register(effects, rt), 32, get_bits(word, 15, 11),
                          get_bit_mask(31 - get_bits(word, 10, 6), 31 - get_bits(word, 5, 1))));
        break;
    case 28: /* andi. */
        effects->written_flags = 1;
        add_assignment(effects, ra, make_mask(effects, read_register(effects, rt), (uint16_t)word));
        break;
    case 30:
        effects->written_flags = (uint8_t)get_bit(word, 0);
        add_assignment(effects, ra, decode_doubleword_rotation(effects, word));
        break;
    case 31:
        decode_extended(effects, word);
        break;
    case 32: /* lwz */
    case 34: /* lbz */
    case 40: /* lhz */
        add_load(effects, word, read_base(effects, word, immediate),
                 opcode == 32   ? 4
                 : opcode == 34 ? 1
                                : 2,
                 false);
        break;
    case 36: /* stw */
    case 38: /* stb */
    case 44: /* sth */
        add_store(effects, read_base(effects, word, immediate),
                  opcode == 36   ? 4
                  : opcode == 38 ? 1
                                 : 2,
                  read_register(effects, rt));
        break;
    case 58: /* ld, lwa */
        add_load(effects, word, read_base(effects, word, immediate & ~3), get_bit(word, 1) ? 4 : 8,
                 true);
        break;
    case 62: /* std */
        add_store(effects, read_base(effects, word, immediate & ~3), 8, read_register(effects, rt));
        break;
    case 4: /* vector and floating-point comparisons */
    case 59:
    case 60:
    case 63:
        effects->written_flags = UINT8_MAX;
        break;
    case 13: /* other instructions that may record their result in cr0 */
    case 20:
    case 23:
    case 29:
        effects->written_flags = 1;
        break;
    default:
        break;
    }
}
