/* The Thumb instruction set, by the groups of the Arm Architecture Reference Manual, F3.1. */
#include "arm_effects.h"

constexpr int PC_READ_OFFSET = 4;
/* A halfword of at least this value starts a 32-bit instruction. */
constexpr int MIN_WIDE_HALFWORD = 0xe800;
constexpr int MAX_IT_DISTANCE = 14; /* bytes from an `it` to the last instruction of its block */
constexpr int MAX_LOOKBACK_HALFWORDS = 32;

static uint32_t read_halfword(const Code *code, uint32_t offset)
{
    Cursor cursor = make_code_cursor(code, offset);
    return cursor_read_u16(&cursor);
}

/* Returns Align(PC, 4), the base of literal addressing, as an offset in `code`. */
static uint32_t get_literal_base(const Code *code, const Instruction *instruction)
{
    return instruction->offset + PC_READ_OFFSET -
           (uint32_t)((code->address + instruction->offset) & 3);
}

static void set_constant(Instruction *instruction, unsigned reg, uint32_t value)
{
    add_operation(instruction, OP_CONSTANT, reg, NO_REGISTER, (int32_t)value);
}

/* 16-bit instructions */

static void decode_shift_add_move(Instruction *instruction, uint32_t halfword)
{
    const uint32_t rd = get_bits(halfword, 2, 0), rn = get_bits(halfword, 5, 3),
                   third = get_bits(halfword, 8, 6);
    const uint32_t high = get_bits(halfword, 10, 8), value = get_bits(halfword, 7, 0),
                   opcode = get_bits(halfword, 13, 11);
    if (opcode == 0)
        add_operation(instruction, get_bits(halfword, 10, 6) ? OP_SCALE_INTEGER : OP_ADD, rd, rn,
                      get_bits(halfword, 10, 6) ? (int32_t)(1U << get_bits(halfword, 10, 6)) : 0);
    else if (opcode < 3)
        arm_clobber_register(instruction, rd);
    else if (opcode == 3 && get_bit(halfword, 10))
        arm_add_immediate(instruction, rd, rn, get_bit(halfword, 9) ? -third : third);
    else if (opcode == 3)
        add_register_operation(instruction,
                               get_bit(halfword, 9) ? OP_SUBTRACT_REGISTER : OP_ADD_REGISTER, rd,
                               rn, third);
    else if (opcode == 4)
        set_constant(instruction, high, value);
    else if (opcode != 5) /* not cmp */
        arm_add_immediate(instruction, high, high, opcode == 6 ? value : -value);
}

/* Whether the instruction before adds another register to `reg`, as the jump of a `switch` does. */
static bool follows_indexing(const Code *code, uint32_t offset, uint32_t reg)
{
    const uint32_t halfword = read_halfword(code, offset - 2),
                   previous = read_halfword(code, offset - 4);
    if ((previous & 0xfff0) == 0xeb00)
        return get_bits(halfword, 11, 8) == reg;
    return halfword >> 8 == 0x44 && (get_bit(halfword, 7) << 3 | get_bits(halfword, 2, 0)) == reg &&
           get_bits(halfword, 6, 3) != ARM_PC;
}

/* add, cmp, mov, bx and blx, which can access the high registers */
static void decode_special_data(const Code *code, Instruction *instruction, uint32_t halfword)
{
    const uint32_t rd = get_bit(halfword, 7) << 3 | get_bits(halfword, 2, 0),
                   rm = get_bits(halfword, 6, 3);
    const uint32_t opcode = get_bits(halfword, 9, 8);
    const bool jumps = opcode == 3 || (opcode != 1 && rd == ARM_PC);
    if (opcode == 3 && get_bit(halfword, 7))
        set_flow(instruction, FLOW_CALL, TARGET_INDIRECT, 0);
    else if (jumps && (opcode == 0 || follows_indexing(code, instruction->offset, rm)))
        set_flow(instruction, FLOW_JUMP, TARGET_TABLE, 0);
    else if (jumps)
        arm_set_indirect_branch(instruction, rm == ARM_LR);
    else if (opcode == 2)
        arm_add_immediate(instruction, rd, rm, 0);
    else if (opcode == 0)
        add_register_operation(instruction, OP_ADD_REGISTER, rd, rm == ARM_SP ? ARM_SP : rd,
                               rm == ARM_SP ? rd : arm_map_source_register(rm));
}

static void decode_narrow_miscellaneous(Instruction *instruction, uint32_t halfword, uint64_t pc)
{
    const uint32_t opcode = get_bits(halfword, 11, 8), list = get_bits(halfword, 7, 0);
    const uint32_t immediate = WORD_SIZE * get_bits(halfword, 6, 0);
    if (opcode == 0)
        arm_add_immediate(instruction, ARM_SP, ARM_SP,
                          get_bit(halfword, 7) ? -immediate : immediate);
    else if ((opcode & 5) == 1) /* cbz, cbnz */
        arm_set_branch(instruction,
                       get_bit(halfword, 11) ? FLOW_BRANCH_IF_NOT_EQUAL : FLOW_BRANCH_IF_EQUAL, pc,
                       get_bit(halfword, 9) << 6 | get_bits(halfword, 7, 3) << 1, 8);
    else if (opcode >> 1 == 2) /* push */
        arm_decode_block_transfer(instruction, 0xe92d0000 | get_bit(halfword, 8) << ARM_LR | list);
    else if (opcode >> 1 == 6) /* pop */
        arm_decode_block_transfer(instruction, 0xe8bd0000 | get_bit(halfword, 8) << ARM_PC | list);
    else if (opcode == 2 || opcode == 10) /* extensions and reversals */
        arm_clobber_register(instruction, get_bits(halfword, 2, 0));
    else if (opcode == 7 || opcode == 8)
        instruction->flow = FLOW_INVALID;
}

static void decode_narrow_transfer(Instruction *instruction, uint32_t halfword)
{
    const uint32_t group = halfword >> 12, rt = get_bits(halfword, 2, 0),
                   opcode = get_bits(halfword, 11, 9);
    const bool is_load = get_bit(halfword, 11);
    const int32_t scale = group == 6 ? WORD_SIZE : group == 8 ? 2 : 1;
    if (group == 5)
        arm_add_indexed_transfer(
            instruction,
            (ArmTransfer){opcode >= 3, opcode % 4 ? WIDTH_SUBWORD : WIDTH_WORD, rt, 0});
    else if (group == 9)
        arm_add_transfer(instruction,
                         (ArmTransfer){is_load, WIDTH_WORD, get_bits(halfword, 10, 8), 0},
                         (ArmAddressing){.base = ARM_SP,
                                         .offset = WORD_SIZE * (int32_t)get_bits(halfword, 7, 0)});
    else
        arm_add_transfer(instruction,
                         (ArmTransfer){is_load, group == 6 ? WIDTH_WORD : WIDTH_SUBWORD, rt, 0},
                         (ArmAddressing){.base = get_bits(halfword, 5, 3),
                                         .offset = scale * (int32_t)get_bits(halfword, 10, 6)});
}

static Flow get_branch_flow(uint32_t condition)
{
    return condition == CONDITION_EQ   ? FLOW_BRANCH_IF_EQUAL
           : condition == CONDITION_NE ? FLOW_BRANCH_IF_NOT_EQUAL
                                       : FLOW_BRANCH;
}

static void decode_narrow(const Code *code, Instruction *instruction, uint32_t halfword,
                          uint64_t pc)
{
    const uint32_t high = get_bits(halfword, 10, 8), low = get_bits(halfword, 7, 0),
                   opcode = get_bits(halfword, 9, 6);
    if (halfword == 0xbf00 || halfword == 0x46c0) {
        instruction->flow = FLOW_PADDING;
    } else if (halfword < 0x4000) {
        decode_shift_add_move(instruction, halfword);
    } else if (halfword < 0x4400) {
        if (opcode == 9) { /* negs */
            add_operation(instruction, OP_SCALE_INTEGER, get_bits(halfword, 2, 0),
                          get_bits(halfword, 5, 3), -1);
        } else if (opcode >> 2 != 2) { /* no comparison */
            arm_clobber_register(instruction, get_bits(halfword, 2, 0));
        }
    } else if (halfword < 0x4800) {
        decode_special_data(code, instruction, halfword);
    } else if (halfword < 0x5000) {
        arm_load_literal(instruction, high, code,
                         get_literal_base(code, instruction) + WORD_SIZE * low);
    } else if (halfword < 0xa000) {
        decode_narrow_transfer(instruction, halfword);
    } else if (halfword < 0xb000) {
        arm_add_immediate(instruction, high, get_bit(halfword, 11) ? ARM_SP : ARM_PC,
                          WORD_SIZE * low);
    } else if (halfword < 0xc000) {
        decode_narrow_miscellaneous(instruction, halfword, pc);
    } else if (halfword < 0xd000) {
        arm_decode_block_transfer(instruction,
                                  0xe8a00000 | get_bit(halfword, 11) << 20 | high << 16 | low);
    } else if (halfword < 0xde00) {
        arm_set_branch(instruction, get_branch_flow(get_bits(halfword, 11, 8)), pc, low << 1, 9);
    } else if (halfword < 0xdf00) {
        instruction->flow = FLOW_TRAP;
    } else if (halfword < 0xe000) {
        instruction->flow = FLOW_SYSTEM_CALL;
        arm_clobber_register(instruction, 0);
    } else {
        arm_set_branch(instruction, FLOW_JUMP, pc, get_bits(halfword, 10, 0) << 1, 12);
    }
}

/* 32-bit instructions */

/* Pairs, exclusive transfers and table branches. */
static void decode_dual_exclusive(Instruction *instruction, uint32_t word)
{
    const uint32_t rt = get_bits(word, 15, 12), second = get_bits(word, 11, 8);
    if (word == 0xe97fe97f) /* sg */
        return;
    if (get_bit(word, 24) || get_bit(word, 21)) {
        arm_add_transfer(instruction, (ArmTransfer){get_bit(word, 20), WIDTH_PAIR, rt, second},
                         arm_decode_addressing(word, WORD_SIZE * get_bits(word, 7, 0)));
    } else if ((word & 0xfff0ffe0) == 0xe8d0f000) { /* tbb, tbh */
        set_flow(instruction, FLOW_JUMP, TARGET_TABLE, 0);
    } else if (get_bit(word, 20)) { /* a register that is not used is given as the PC */
        arm_clobber_register(instruction, rt);
        arm_clobber_register(instruction, second * get_bit(word, 23) + rt * !get_bit(word, 23));
    } else {
        arm_clobber_register(instruction, get_bit(word, 23) ? get_bits(word, 3, 0) : second);
    }
}

typedef enum {
    OPCODE_ORR = 2, /* mov, if its first operand is the PC */
    OPCODE_ORN = 3, /* likewise mvn */
    OPCODE_ADD = 8,
    OPCODE_SUB = 13,
} Opcode;

static void decode_alu_register(Instruction *instruction, uint32_t word)
{
    const uint32_t opcode = get_bits(word, 24, 21), rd = get_bits(word, 11, 8);
    const uint32_t rn = get_bits(word, 19, 16), rm = get_bits(word, 3, 0);
    const bool is_unshifted = (word & 0xf0f0) == 0;
    if (get_bits(word, 24, 20) == 5 && !get_bit(word, 15) &&
        (rm == ARM_SP || rm == ARM_PC)) { /* lsll and its variants */
        arm_clobber_register(instruction, rd == ARM_PC ? rn : rn & ~1U);
        arm_clobber_register(instruction, rd);
    } else if (is_unshifted && opcode == OPCODE_ORR && rn == ARM_PC) {
        arm_add_immediate(instruction, rd, rm, 0);
    } else if (is_unshifted && rd != ARM_PC && (opcode == OPCODE_ADD || opcode == OPCODE_SUB)) {
        add_register_operation(instruction,
                               opcode == OPCODE_ADD ? OP_ADD_REGISTER : OP_SUBTRACT_REGISTER, rd,
                               arm_map_source_register(rn), arm_map_source_register(rm));
    } else {
        arm_clobber_register(instruction, rd);
    }
}

static uint32_t expand_immediate(uint32_t field)
{
    static const uint32_t patterns[] = {1, 0x00010001, 0x01000100, 0x01010101};
    const uint32_t value = 0x80 | get_bits(field, 6, 0), rotation = get_bits(field, 11, 7);
    return rotation < 8 ? get_bits(field, 7, 0) * patterns[get_bits(field, 9, 8)]
                        : value << (32 - rotation);
}

static void decode_alu_immediate(Instruction *instruction, uint32_t word)
{
    const uint32_t field =
        get_bit(word, 26) << 11 | get_bits(word, 14, 12) << 8 | get_bits(word, 7, 0);
    const uint32_t opcode = get_bits(word, 25, 21), rd = get_bits(word, 11, 8),
                   rn = get_bits(word, 19, 16);
    const uint32_t value = expand_immediate(field);
    if (rd == ARM_PC) /* comparisons */
        return;
    if (opcode == OPCODE_ADD || opcode == OPCODE_SUB)
        arm_add_immediate(instruction, rd, rn, opcode == OPCODE_ADD ? value : -value);
    else if ((opcode == OPCODE_ORR || opcode == OPCODE_ORN) && rn == ARM_PC)
        set_constant(instruction, rd, opcode == OPCODE_ORR ? value : ~value);
    else if (opcode == 0x10 || opcode == 0x15) /* addw, subw */
        arm_add_immediate(instruction, rd, rn, opcode == 0x10 ? field : -field);
    else if (opcode == 0x12) /* movw */
        set_constant(instruction, rd, rn << 12 | field);
    else if (opcode == 0x16) /* movt */
        add_operation(instruction, OP_CONSTANT_HIGH, rd, NO_REGISTER,
                      (int32_t)(rn << 28 | field << 16));
    else
        arm_clobber_register(instruction, rd);
}

static void decode_control(Instruction *instruction, uint32_t word)
{
    if (word == 0xf3af8000)
        instruction->flow = FLOW_PADDING;
    else if ((word & 0xfff0f000) == 0xf7f0a000)
        instruction->flow = FLOW_TRAP;
    else if ((word & 0xffffffef) == 0xf3af800d) /* pac, pacbti */
        arm_clobber_register(instruction, ARM_IP);
    else if ((word & 0xffe00000) == 0xf3e00000) /* mrs */
        arm_clobber_register(instruction, get_bits(word, 11, 8));
    else if ((word & 0xfff00000) == 0xf3d00000) /* subs pc, lr */
        instruction->flow = FLOW_RETURN;
    else if ((word & 0xfff0ffff) == 0xf3808808 || (word & 0xfffff900) == 0xf3af8100)
        add_operation(instruction, OP_UNMODELLED, ARM_SP, NO_REGISTER, 0); /* msr msp, a new mode */
}

/* Armv8.1-M counts loops in the link register. */
static void decode_loop(Instruction *instruction, uint32_t word, uint64_t pc)
{
    const uint32_t displacement = get_bits(word, 10, 1) << 2 | get_bit(word, 11) << 1;
    const bool is_end = get_bits(word, 19, 16) == ARM_PC;
    if (get_bits(word, 26, 23) != 0) /* branch future instructions */
        return;
    if (!get_bit(word, 13))
        arm_set_branch(instruction, FLOW_BRANCH, pc, is_end ? -displacement : displacement, 32);
    if (!is_end || (!get_bit(word, 13) && !get_bit(word, 21)))
        arm_clobber_register(instruction, ARM_LR);
}

static void decode_branch(Instruction *instruction, uint32_t word, uint64_t pc)
{
    const uint32_t sign = get_bit(word, 26), j1 = get_bit(word, 13), j2 = get_bit(word, 11);
    const uint32_t long_offset = sign << 24 | (j1 ^ sign ^ 1) << 23 | (j2 ^ sign ^ 1) << 22 |
                                 get_bits(word, 25, 16) << 12 | get_bits(word, 10, 0) << 1;
    const uint32_t short_offset = sign << 20 | j2 << 19 | j1 << 18 | get_bits(word, 21, 16) << 12 |
                                  get_bits(word, 10, 0) << 1;
    if (get_bit(word, 12))
        arm_set_branch(instruction, get_bit(word, 14) ? FLOW_CALL : FLOW_JUMP, pc, long_offset, 25);
    else if (get_bit(word, 14) && get_bit(word, 0))
        decode_loop(instruction, word, pc);
    else if (get_bit(word, 14)) /* blx */
        arm_set_branch(instruction, FLOW_CALL, pc & ~(uint64_t)3, long_offset, 25);
    else if (get_bits(word, 25, 22) < CONDITION_AL)
        arm_set_branch(instruction, get_branch_flow(get_bits(word, 25, 22)), pc, short_offset, 21);
    else
        decode_control(instruction, word);
}

static void decode_wide_transfer(const Code *code, Instruction *instruction, uint32_t word)
{
    const ArmTransfer transfer = {get_bit(word, 20), get_bit(word, 22) ? WIDTH_WORD : WIDTH_SUBWORD,
                                  get_bits(word, 15, 12), 0};
    const uint32_t base = get_bits(word, 19, 16);
    const int32_t long_offset = (int32_t)get_bits(word, 11, 0),
                  short_offset = (int32_t)get_bits(word, 7, 0);
    if (base == ARM_PC && transfer.is_load && transfer.width == WIDTH_WORD &&
        transfer.reg != ARM_PC)
        arm_load_literal(instruction, transfer.reg, code,
                         get_literal_base(code, instruction) +
                             (uint32_t)(get_bit(word, 23) ? long_offset : -long_offset));
    else if (get_bit(word, 23) || base == ARM_PC)
        arm_add_transfer(instruction, transfer,
                         (ArmAddressing){.base = base, .offset = long_offset});
    else if (get_bit(word, 11))
        arm_add_transfer(instruction, transfer,
                         (ArmAddressing){base, get_bit(word, 9) ? short_offset : -short_offset,
                                         !get_bit(word, 10), get_bit(word, 8)});
    else
        arm_add_indexed_transfer(instruction, transfer);
}

static void decode_wide(const Code *code, Instruction *instruction, uint32_t word, uint64_t pc)
{
    const uint32_t group = get_bits(word, 28, 25);
    if (group == 4 && get_bit(word, 22)) {
        decode_dual_exclusive(instruction, word);
    } else if (group == 4 && get_bit(word, 24) == get_bit(word, 23)) { /* srs, rfe */
        add_operation(instruction, OP_UNMODELLED, ARM_SP, NO_REGISTER, 0);
        if (get_bit(word, 20))
            arm_set_indirect_branch(instruction, false);
    } else if ((word & 0xffff0000) == 0xe89f0000) { /* clrm */
        instruction->clobbers = get_bits(word, ARM_LR, 0) & ~REGISTER_BIT(ARM_SP);
    } else if (group == 4) {
        arm_decode_block_transfer(instruction, word);
    } else if (group == 5) {
        decode_alu_register(instruction, word);
    } else if (get_bits(word, 27, 24) == 15) {
        arm_decode_simd_data_processing(instruction,
                                        get_bit(word, 28) << 24 | get_bits(word, 23, 0));
    } else if (get_bits(word, 27, 26) == 3) {
        arm_decode_coprocessor(instruction, word);
    } else if (group < 12 && get_bit(word, 15)) {
        decode_branch(instruction, word, pc);
    } else if (group < 12) {
        decode_alu_immediate(instruction, word);
    } else if ((word & 0xff100000) == 0xf9000000) {
        arm_decode_simd_transfer(instruction, word);
    } else if (group == 12) {
        decode_wide_transfer(code, instruction, word);
    } else {
        arm_clobber_register(instruction, get_bits(word, 11, 8));
        if (get_bits(word, 24, 23) == 3) /* long multiplies */
            arm_clobber_register(instruction, get_bits(word, 15, 12));
    }
}

/* `it` blocks */

typedef struct {
    unsigned condition;
    uint32_t first; /* the offset of the block's first instruction */
} ItState;

/* A halfword below MIN_WIDE_HALFWORD ends an instruction; the larger ones after it come in pairs.
 */
static bool starts_instruction(const Code *code, uint32_t offset, uint32_t min_offset)
{
    uint32_t count = 0;
    while (count < MAX_LOOKBACK_HALFWORDS && offset - min_offset >= 2 * (count + 1) &&
           read_halfword(code, offset - 2 * (count + 1)) >= MIN_WIDE_HALFWORD)
        count++;
    return count % 2 == 0;
}

static ItState find_it_state(const Code *code, uint32_t offset)
{
    const uint32_t min_offset = code->lookback_limit <= offset ? code->lookback_limit : 0;
    for (uint32_t lookback = 2; lookback <= MAX_IT_DISTANCE && lookback <= offset - min_offset;
         lookback += 2) {
        const uint32_t it = read_halfword(code, offset - lookback), first = offset - lookback + 2;
        if (it >> 8 != 0xbf || get_bits(it, 3, 0) == 0 ||
            !starts_instruction(code, first - 2, min_offset))
            continue;
        uint32_t scan_offset = first,
                 mask = get_bits(it, 4, 0); /* bit 4 is the lowest of the condition */
        for (; scan_offset < offset; mask <<= 1)
            scan_offset += read_halfword(code, scan_offset) >= MIN_WIDE_HALFWORD ? 4 : 2;
        if (scan_offset == offset && get_bits(mask, 3, 0) != 0 && get_bits(it, 7, 4) < CONDITION_AL)
            return (ItState){get_bits(it, 7, 5) << 1 | get_bit(mask, 4), first};
        break;
    }
    return (ItState){CONDITION_AL, offset};
}

unsigned thumb_get_it_condition(const Code *code, uint32_t offset)
{
    return find_it_state(code, offset).condition;
}

static void decode_without_it(const Code *code, uint32_t offset, Instruction *instruction)
{
    const uint32_t first = read_halfword(code, offset);
    if (!begin_instruction(code, offset, first >= MIN_WIDE_HALFWORD ? 4 : 2, instruction))
        return;
    const uint64_t pc = code->address + offset + PC_READ_OFFSET;
    if (first >= MIN_WIDE_HALFWORD)
        decode_wide(code, instruction, first << 16 | read_halfword(code, offset + 2), pc);
    else
        decode_narrow(code, instruction, first, pc);
}

static unsigned decode_ignoring_condition(const Code *code, uint32_t offset,
                                          Instruction *instruction)
{
    decode_without_it(code, offset, instruction);
    /* An epilogue may span two IT blocks, so an IT has the condition of its first instruction. */
    const ItState next = find_it_state(code, instruction_get_end(instruction));
    const bool is_it = next.condition != CONDITION_AL && next.first == offset + 2;
    return is_it ? next.condition : find_it_state(code, offset).condition;
}

void thumb_decode(const Code *code, uint32_t offset, Instruction *instruction)
{
    decode_without_it(code, offset, instruction);
    const ItState it_state = find_it_state(code, offset);
    if (it_state.condition != CONDITION_AL)
        arm_apply_condition(instruction, it_state.condition, code, it_state.first,
                            decode_ignoring_condition);
}
