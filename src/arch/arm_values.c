/* The ValueEffects of A32 and Thumb instructions. */
#include "arm.h"
#include "value_builder.h"

/* The data-processing opcodes of A32. */
enum {
    ALU_AND = 0,
    ALU_SUB = 2,
    ALU_RSB = 3,
    ALU_ADD = 4,
    ALU_CMP = 10,
    ALU_MOV = 13,
    ALU_BIC = 14,
    ALU_OTHER = 16,
};

typedef struct {
    ValueEffects *effects;
    uint64_t pc; /* the value that the instruction reads from r15 */
    bool is_conditional;
} Context;

static ExpressionId read_register(const Context *context, uint32_t reg)
{
    return reg == ARM_PC ? make_address(context->effects, context->pc)
                         : make_register(context->effects, reg);
}

/* Literals and `adr` use the PC aligned to a word. */
static ExpressionId read_base(const Context *context, uint32_t reg)
{
    return reg == ARM_PC ? make_address(context->effects, context->pc & ~UINT64_C(3))
                         : make_register(context->effects, reg);
}

static void write_register(const Context *context, uint32_t reg, ExpressionId value)
{
    ValueEffects *effects = context->effects;
    if (reg == ARM_PC)
        effects->target = value;
    else
        add_assignment(effects, reg,
                       context->is_conditional
                           ? make_selection(effects, value, make_register(effects, reg))
                           : value);
}

static ExpressionId read_shifted(const Context *context, uint32_t reg, uint32_t type,
                                 uint32_t amount)
{
    const ExpressionId value = read_register(context, reg);
    return type == 0             ? make_left_shift(context->effects, value, amount)
           : type == 1 && amount ? make_right_shift(context->effects, value, amount)
                                 : 0;
}

static void add_alu(const Context *context, uint32_t opcode, uint32_t rd, ExpressionId left,
                    ExpressionId right)
{
    ValueEffects *effects = context->effects;
    const Expression operand = effects->expressions[right];
    if (opcode == ALU_CMP && !context->is_conditional)
        set_comparison(effects, left, right);
    else if (opcode == ALU_ADD)
        write_register(context, rd, make_sum(effects, left, right));
    else if (opcode == ALU_SUB)
        write_register(context, rd, make_difference(effects, left, right));
    else if (opcode == ALU_RSB)
        write_register(context, rd, make_difference(effects, right, left));
    else if (opcode == ALU_MOV)
        write_register(context, rd, right);
    else if ((opcode == ALU_AND || opcode == ALU_BIC) && operand.kind == EXPRESSION_CONSTANT)
        write_register(
            context, rd,
            make_mask(effects, left,
                      (uint32_t)(opcode == ALU_AND ? operand.constant : ~operand.constant)));
}

static void add_transfer(const Context *context, bool is_load, uint32_t reg, ExpressionId address,
                         unsigned size, bool is_signed)
{
    ValueEffects *effects = context->effects;
    if (is_load)
        write_register(context, reg, make_load(effects, address, size, is_signed));
    else
        add_store(effects, address, size,
                  context->is_conditional ? 0 : read_register(context, reg));
}

/* movw, or if `is_high` movt. */
static void add_wide_move(const Context *context, uint32_t rd, uint32_t value, bool is_high)
{
    ValueEffects *effects = context->effects;
    write_register(context, rd,
                   is_high
                       ? make_offset(effects,
                                     make_extension(effects, make_register(effects, rd), 2, false),
                                     value << 16)
                       : make_constant(effects, value));
}

static void add_bit_extraction(const Context *context, uint32_t rd, uint32_t rn, uint32_t low,
                               uint32_t top)
{
    ValueEffects *effects = context->effects;
    write_register(context, rd,
                   make_mask(effects, make_right_shift(effects, read_register(context, rn), low),
                             get_bit_mask(top, 0)));
}

static void decode_arm_transfer(const Context *context, uint32_t word)
{
    ValueEffects *effects = context->effects;
    ExpressionId address = read_register(context, get_bits(word, 19, 16));
    const ExpressionId offset = get_bit(word, 25)
                                    ? read_shifted(context, get_bits(word, 3, 0),
                                                   get_bits(word, 6, 5), get_bits(word, 11, 7))
                                    : make_constant(effects, get_bits(word, 11, 0));
    if (get_bit(word, 24))
        address = (get_bit(word, 23) ? make_sum : make_difference)(effects, address, offset);
    add_transfer(context, get_bit(word, 20), get_bits(word, 15, 12), address,
                 get_bit(word, 22) ? 1 : 4, false);
}

void arm_decode_values(const Code *code, const Instruction *instruction, ValueEffects *effects)
{
    Cursor cursor = make_code_cursor(code, instruction->offset);
    const uint32_t word = cursor_read_u32(&cursor), condition = word >> 28;
    const uint32_t rd = get_bits(word, 15, 12), rn = get_bits(word, 19, 16),
                   rm = get_bits(word, 3, 0);
    const Context context = {effects, code->address + instruction->offset + 8,
                             condition != CONDITION_AL};
    effects->written_flags = (get_bits(word, 27, 26) == 0 && get_bit(word, 20)) ||
                             (get_bits(word, 27, 24) == 14 && rd == ARM_PC); /* vmrs */
    if (condition > CONDITION_AL)
        return;
    set_arm_condition(effects, condition);
    if ((word & 0x0ffffff0) == 0x012fff10) { /* bx */
        effects->target = read_register(&context, rm);
    } else if ((word & 0x0fb00000) == 0x03000000) {
        add_wide_move(&context, rd, rn << 12 | get_bits(word, 11, 0), get_bit(word, 22));
    } else if ((word & 0x0fef0ff0) == 0x06ef0070) { /* uxtb, uxth */
        add_bit_extraction(&context, rd, rm, 0, get_bit(word, 20) ? 15 : 7);
    } else if ((word & 0x0fe00070) == 0x07e00050) { /* ubfx */
        add_bit_extraction(&context, rd, rm, get_bits(word, 11, 7), get_bits(word, 20, 16));
    } else if (get_bits(word, 27, 26) == 1 && !(get_bit(word, 25) && get_bit(word, 4))) {
        decode_arm_transfer(&context, word);
    } else if (get_bits(word, 27, 26) == 0 && (get_bit(word, 25) || !get_bit(word, 4)) &&
               (word & 0x01900000) != 0x01000000) {
        add_alu(&context, get_bits(word, 24, 21), rd, read_register(&context, rn),
                get_bit(word, 25)
                    ? make_constant(effects, (int32_t)arm_expand_immediate(word))
                    : read_shifted(&context, rm, get_bits(word, 6, 5), get_bits(word, 11, 7)));
    }
    /* Only a jump or a return has a path on which its condition is known to be false. */
    const bool writes_pc =
        effects->target || get_bits(word, 27, 24) == 10 || (word & 0x0e108000) == 0x08108000;
    if (!writes_pc)
        effects->taken_order = ORDER_UNKNOWN;
}

static void decode_narrow_alu(const Context *context, uint32_t halfword)
{
    static const uint8_t immediate_opcodes[4] = {ALU_MOV, ALU_CMP, ALU_ADD, ALU_SUB};
    static const uint8_t high_opcodes[4] = {ALU_ADD, ALU_CMP, ALU_MOV, ALU_OTHER};
    ValueEffects *effects = context->effects;
    const uint32_t rd = get_bits(halfword, 2, 0), rn = get_bits(halfword, 5, 3),
                   third = get_bits(halfword, 8, 6), high = get_bits(halfword, 10, 8);
    effects->written_flags = halfword < 0x4400 || halfword >> 8 == 0x45;
    if (halfword < 0x1800) {
        write_register(context, rd,
                       read_shifted(context, rn, halfword >> 11, get_bits(halfword, 10, 6)));
    } else if (halfword < 0x2000) {
        add_alu(context, get_bit(halfword, 9) ? ALU_SUB : ALU_ADD, rd, read_register(context, rn),
                get_bit(halfword, 10) ? make_constant(effects, third)
                                      : read_register(context, third));
    } else if (halfword < 0x4000) {
        add_alu(context, immediate_opcodes[get_bits(halfword, 12, 11)], high,
                read_register(context, high), make_constant(effects, get_bits(halfword, 7, 0)));
    } else if (halfword >> 6 == 0x10a) {
        add_alu(context, ALU_CMP, rd, read_register(context, rd), read_register(context, rn));
    } else if (halfword >> 7 == 0x8e) { /* bx */
        effects->target = read_register(context, get_bits(halfword, 6, 3));
    } else if (halfword >= 0x4400) {
        const uint32_t reg = get_bit(halfword, 7) << 3 | rd;
        add_alu(context, high_opcodes[get_bits(halfword, 9, 8)], reg, read_register(context, reg),
                read_register(context, get_bits(halfword, 6, 3)));
    }
}

static void decode_narrow(const Context *context, uint32_t halfword)
{
    static const uint8_t indexed_sizes[8] = {4, 2, 1, 1, 4, 2, 1, 2};
    ValueEffects *effects = context->effects;
    const uint32_t rd = get_bits(halfword, 2, 0), rn = get_bits(halfword, 5, 3),
                   high = get_bits(halfword, 10, 8), offset = 4 * get_bits(halfword, 7, 0);
    if (halfword < 0x4800) {
        decode_narrow_alu(context, halfword);
    } else if (halfword < 0x5000 || halfword >> 12 == 9) {
        const ExpressionId base = read_base(context, halfword < 0x5000 ? ARM_PC : ARM_SP);
        add_transfer(context, get_bit(halfword, 11), high, make_offset(effects, base, offset), 4,
                     false);
    } else if (halfword < 0x6000) {
        const uint32_t opcode = get_bits(halfword, 11, 9);
        add_transfer(context, opcode >= 3, rd,
                     make_sum(effects, read_register(context, rn),
                              read_register(context, get_bits(halfword, 8, 6))),
                     indexed_sizes[opcode], opcode % 4 == 3);
    } else if (halfword < 0x9000) {
        const unsigned size = halfword < 0x7000 ? 4 : halfword < 0x8000 ? 1 : 2;
        add_transfer(
            context, get_bit(halfword, 11), rd,
            make_offset(effects, read_register(context, rn), size * get_bits(halfword, 10, 6)),
            size, false);
    } else if (halfword >> 11 == 0x14) { /* adr */
        write_register(context, high, make_offset(effects, read_base(context, ARM_PC), offset));
    } else if (halfword >> 7 == 0x165) { /* uxth, uxtb */
        add_bit_extraction(context, rd, rn, 0, get_bit(halfword, 6) ? 7 : 15);
    } else if (halfword >> 12 == 13) {
        set_arm_condition(effects, get_bits(halfword, 11, 8));
    }
}

static uint32_t expand_thumb_immediate(uint32_t field)
{
    static const uint32_t patterns[4] = {1, 0x00010001, 0x01000100, 0x01010101};
    const uint32_t value = 0x80 | get_bits(field, 6, 0), rotation = field >> 7;
    return field < 0x400 ? get_bits(field, 7, 0) * patterns[field >> 8]
                         : value >> rotation | value << (32 - rotation);
}

static void decode_wide_alu(const Context *context, uint32_t word, ExpressionId operand)
{
    const uint32_t rd = get_bits(word, 11, 8), rn = get_bits(word, 19, 16),
                   field = get_bits(word, 24, 21);
    const uint32_t opcode = field == 13                  ? (rd == ARM_PC ? ALU_CMP : ALU_SUB)
                            : rd == ARM_PC               ? ALU_OTHER
                            : field == 0                 ? ALU_AND
                            : field == 1                 ? ALU_BIC
                            : field == 2 && rn == ARM_PC ? ALU_MOV
                            : field == 8                 ? ALU_ADD
                            : field == 14                ? ALU_RSB
                                                         : ALU_OTHER;
    context->effects->written_flags = (uint8_t)get_bit(word, 20);
    add_alu(context, opcode, rd, read_register(context, rn), operand);
}

static void decode_wide_transfer(const Context *context, uint32_t word)
{
    ValueEffects *effects = context->effects;
    const uint32_t rn = get_bits(word, 19, 16);
    const int64_t long_offset = get_bits(word, 11, 0), short_offset = get_bits(word, 7, 0);
    ExpressionId address = read_base(context, rn);
    if (get_bit(word, 23) || rn == ARM_PC)
        address = make_offset(effects, address, get_bit(word, 23) ? long_offset : -long_offset);
    else if (!get_bit(word, 11))
        address = make_sum(effects, address,
                           read_shifted(context, get_bits(word, 3, 0), 0, get_bits(word, 5, 4)));
    else if (get_bit(word, 10))
        address = make_offset(effects, address, get_bit(word, 9) ? short_offset : -short_offset);
    add_transfer(context, get_bit(word, 20), get_bits(word, 15, 12), address,
                 1U << get_bits(word, 22, 21), get_bit(word, 24));
}

static void decode_wide(const Context *context, uint32_t word)
{
    ValueEffects *effects = context->effects;
    const uint32_t rd = get_bits(word, 11, 8), rn = get_bits(word, 19, 16),
                   rm = get_bits(word, 3, 0);
    const uint32_t immediate =
                       get_bit(word, 26) << 11 | get_bits(word, 14, 12) << 8 | get_bits(word, 7, 0),
                   shift = get_bits(word, 14, 12) << 2 | get_bits(word, 7, 6);
    if ((word & 0xfff0ffe0) == 0xe8d0f000) { /* tbb, tbh */
        const ExpressionId address = make_sum(effects, read_register(context, rn),
                                              read_shifted(context, rm, 0, get_bit(word, 4)));
        const ExpressionId entry = make_load(effects, address, 1 + get_bit(word, 4), false);
        effects->target =
            make_sum(effects, make_product(effects, entry, 2), read_register(context, ARM_PC));
    } else if (word >> 25 == 0x75) {
        decode_wide_alu(context, word, read_shifted(context, rm, get_bits(word, 5, 4), shift));
    } else if ((word & 0xfa008000) == 0xf0000000) {
        decode_wide_alu(context, word,
                        make_constant(effects, (int32_t)expand_thumb_immediate(immediate)));
    } else if ((word & 0xfbf08000) == 0xf2000000 || (word & 0xfbf08000) == 0xf2a00000) {
        add_alu(context, get_bit(word, 23) ? ALU_SUB : ALU_ADD, rd, read_base(context, rn),
                make_constant(effects, immediate));
    } else if ((word & 0xfb708000) == 0xf2400000) {
        add_wide_move(context, rd, rn << 12 | immediate, get_bit(word, 23));
    } else if ((word & 0xfff08000) == 0xf3c00000) { /* ubfx */
        add_bit_extraction(context, rd, rn, shift, get_bits(word, 4, 0));
    } else if ((word & 0xffbff0f0) == 0xfa1ff080) { /* uxth, uxtb */
        add_bit_extraction(context, rd, rm, 0, get_bit(word, 22) ? 7 : 15);
    } else if ((word & 0xf800d000) == 0xf0008000) {
        set_arm_condition(effects, get_bits(word, 25, 22));
    } else if (word >> 25 == 0x7c && (word & 0x01100000) != 0x01000000) {
        decode_wide_transfer(context, word);
    } else {
        effects->written_flags = (word >> 24 == 0xfa && get_bit(word, 20)) ||
                                 (word >> 24 == 0xee && get_bits(word, 15, 12) == ARM_PC);
    }
}

void thumb_decode_values(const Code *code, const Instruction *instruction, ValueEffects *effects)
{
    Cursor cursor = make_code_cursor(code, instruction->offset);
    const uint32_t first = cursor_read_u16(&cursor), word = first << 16 | cursor_read_u16(&cursor);
    const unsigned condition = thumb_get_it_condition(code, instruction->offset);
    const Context context = {effects, code->address + instruction->offset + 4,
                             condition != CONDITION_AL};
    const uint32_t rd = get_bits(word, 11, 8);
    if ((word & 0xfff0f0ff) == 0xf0400001 && cursor_read_u16(&cursor) == (0x4700 | rd << 3))
        /* `orr rd, rn, #1; bx rd` only selects the instruction set. */
        write_register(&context, rd, read_register(&context, first % 16));
    else if (instruction->size == 2)
        decode_narrow(&context, first);
    else
        decode_wide(&context, word);
    const bool writes_pc = effects->target || instruction->flow == FLOW_BRANCH ||
                           first >> 8 == 0xbd || (word & 0xffff8000) == 0xe8bd8000; /* pop */
    if (context.is_conditional && writes_pc)
        set_arm_condition(effects, condition);
}
