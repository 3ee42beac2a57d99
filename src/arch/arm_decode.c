/* The A32 instruction set, by the groups of the Arm Architecture Reference Manual, F4.1. */
#include "arm_effects.h"

constexpr int INSTRUCTION_SIZE = 4;
constexpr int PC_READ_OFFSET = 8;
constexpr int MAX_LOOKBACK_INSTRUCTIONS = 4;

typedef enum {
    OPCODE_SUB = 2,
    OPCODE_ADD = 4,
    OPCODE_MOV = 13,
    OPCODE_MVN = 15,
} Opcode;

static uint32_t read_word(const Code *code, uint32_t offset)
{
    Cursor cursor = make_code_cursor(code, offset);
    return cursor_read_u32(&cursor);
}

static void decode_alu(Instruction *instruction, uint32_t word)
{
    const uint32_t opcode = get_bits(word, 24, 21), value = arm_expand_immediate(word);
    const uint32_t rd = get_bits(word, 15, 12), rn = get_bits(word, 19, 16),
                   rm = get_bits(word, 3, 0);
    const bool is_constant = get_bit(word, 25),
               is_unshifted = !is_constant && get_bits(word, 11, 4) == 0;
    const bool is_add_sub = opcode == OPCODE_ADD || opcode == OPCODE_SUB;
    if (opcode >> 2 == 2) /* comparisons */
        return;
    if (rd == ARM_PC && rn == ARM_PC && is_add_sub)
        set_flow(instruction, FLOW_JUMP, TARGET_TABLE, 0);
    else if (rd == ARM_PC)
        arm_set_indirect_branch(instruction, opcode == OPCODE_MOV ? is_unshifted && rm == ARM_LR
                                                                  : is_constant && rn == ARM_LR);
    else if (is_constant && is_add_sub)
        arm_add_immediate(instruction, rd, rn, opcode == OPCODE_ADD ? value : -value);
    else if (is_constant && (opcode == OPCODE_MOV || opcode == OPCODE_MVN))
        add_operation(instruction, OP_CONSTANT, rd, NO_REGISTER,
                      (int32_t)(opcode == OPCODE_MOV ? value : ~value));
    else if (is_unshifted && opcode == OPCODE_MOV)
        arm_add_immediate(instruction, rd, rm, 0);
    else if (is_unshifted && is_add_sub)
        add_register_operation(instruction,
                               opcode == OPCODE_ADD ? OP_ADD_REGISTER : OP_SUBTRACT_REGISTER, rd,
                               arm_map_source_register(rn), arm_map_source_register(rm));
    else
        arm_clobber_register(instruction, rd);
}

static void decode_multiply(Instruction *instruction, uint32_t word, bool is_long)
{
    arm_clobber_register(instruction, get_bits(word, 19, 16));
    if (is_long)
        arm_clobber_register(instruction, get_bits(word, 15, 12));
}

static void decode_miscellaneous(Instruction *instruction, uint32_t word)
{
    const uint32_t kind = get_bits(word, 6, 4), opcode = get_bits(word, 22, 21);
    if (get_bit(word, 7))
        decode_multiply(instruction, word, opcode == 2);
    else if (opcode == 1 && kind == 3) /* blx */
        set_flow(instruction, FLOW_CALL, TARGET_INDIRECT, 0);
    else if (opcode == 1 && (kind == 1 || kind == 2)) /* bx, bxj */
        arm_set_indirect_branch(instruction, get_bits(word, 3, 0) == ARM_LR);
    else if (kind == 6) /* eret */
        instruction->flow = FLOW_RETURN;
    else if (kind != 7 && (kind != 0 || !get_bit(word, 21))) /* not bkpt, hvc, smc or msr */
        arm_clobber_register(instruction, get_bits(word, 15, 12));
}

/* swp, and the exclusive, acquiring and releasing transfers */
static void decode_synchronization(Instruction *instruction, uint32_t word)
{
    const bool is_plain_store = get_bit(word, 23) && !get_bit(word, 20) && !get_bit(word, 9);
    if (!is_plain_store)
        arm_clobber_register(instruction, get_bits(word, 15, 12));
    if (get_bits(word, 23, 20) == 0xb) /* ldrexd */
        arm_clobber_register(instruction, get_bits(word, 15, 12) | 1);
}

static void decode_register_offset_transfer(Instruction *instruction, ArmTransfer transfer,
                                            uint32_t word)
{
    arm_add_indexed_transfer(instruction, transfer);
    if (!get_bit(word, 24) || get_bit(word, 21))
        arm_clobber_register(instruction, get_bits(word, 19, 16));
}

/* Halfwords, signed bytes and pairs. */
static void decode_extra_transfer(Instruction *instruction, uint32_t word)
{
    const bool is_pair = !get_bit(word, 20) && get_bit(word, 6);
    const ArmTransfer transfer = {is_pair ? !get_bit(word, 5) : get_bit(word, 20),
                                  is_pair ? WIDTH_PAIR : WIDTH_SUBWORD, get_bits(word, 15, 12),
                                  get_bits(word, 15, 12) | 1};
    if (get_bit(word, 22))
        arm_add_transfer(
            instruction, transfer,
            arm_decode_addressing(word, get_bits(word, 11, 8) << 4 | get_bits(word, 3, 0)));
    else
        decode_register_offset_transfer(instruction, transfer, word);
}

static void decode_single_transfer(const Code *code, Instruction *instruction, uint32_t word)
{
    const ArmTransfer transfer = {get_bit(word, 20), get_bit(word, 22) ? WIDTH_SUBWORD : WIDTH_WORD,
                                  get_bits(word, 15, 12), 0};
    const ArmAddressing addressing = arm_decode_addressing(word, get_bits(word, 11, 0));
    if (get_bit(word, 25))
        decode_register_offset_transfer(instruction, transfer, word);
    else if ((word & 0x0f7f0000) == 0x051f0000 && transfer.reg != ARM_PC)
        arm_load_literal(instruction, transfer.reg, code,
                         instruction->offset + PC_READ_OFFSET + (uint32_t)addressing.offset);
    else
        arm_add_transfer(instruction, transfer, addressing);
}

static void decode_media(Instruction *instruction, uint32_t word)
{
    if ((word & 0x01f000e0) == 0x01f000e0) /* udf */
        instruction->flow = FLOW_TRAP;
    else if (get_bits(word, 24, 23) == 2 ||
             get_bits(word, 24, 20) == 0x18) /* with division and usad8 */
        decode_multiply(instruction, word, get_bits(word, 24, 20) == 0x14);
    else
        arm_clobber_register(instruction, get_bits(word, 15, 12));
}

static void decode_data_processing(Instruction *instruction, uint32_t word)
{
    const bool is_special = (word & 0x01900000) == 0x01000000; /* a comparison that sets no flags */
    const uint32_t halfword = get_bits(word, 19, 16) << 12 | get_bits(word, 11, 0);
    if ((word & 0x020000f0) == 0x90 && get_bit(word, 24))
        decode_synchronization(instruction, word);
    else if ((word & 0x020000f0) == 0x90)
        decode_multiply(instruction, word, get_bit(word, 23) || get_bits(word, 23, 21) == 2);
    else if ((word & 0x02000090) == 0x90)
        decode_extra_transfer(instruction, word);
    else if (!is_special)
        decode_alu(instruction, word);
    else if (!get_bit(word, 25))
        decode_miscellaneous(instruction, word);
    else if (get_bits(word, 22, 21) == 0) /* movw */
        add_operation(instruction, OP_CONSTANT, get_bits(word, 15, 12), NO_REGISTER, halfword);
    else if (get_bits(word, 22, 21) == 2) /* movt */
        add_operation(instruction, OP_CONSTANT_HIGH, get_bits(word, 15, 12), NO_REGISTER,
                      (int32_t)(halfword << 16));
}

static void decode_unconditional(Instruction *instruction, uint32_t word, uint64_t pc)
{
    if (get_bits(word, 27, 25) == 5) /* blx */
        arm_set_branch(instruction, FLOW_CALL, pc,
                       get_bits(word, 23, 0) << 2 | get_bit(word, 24) << 1, 26);
    else if (get_bits(word, 27, 25) == 1)
        arm_decode_simd_data_processing(instruction, word);
    else if ((word & 0x0f100000) == 0x04000000)
        arm_decode_simd_transfer(instruction, word);
    else if ((word & 0x0e500000) == 0x08100000) /* rfe */
        arm_set_indirect_branch(instruction, false);
    else if (get_bits(word, 27, 25) == 4 || (word & 0x0ff30020) == 0x01020000) /* srs, a new mode */
        add_operation(instruction, OP_UNMODELLED, ARM_SP, NO_REGISTER, 0);
    else if (get_bits(word, 27, 24) == 15)
        instruction->flow = FLOW_INVALID;
    else if (get_bits(word, 27, 26) == 3)
        arm_decode_coprocessor(instruction, word);
}

static void decode_conditional(const Code *code, Instruction *instruction, uint32_t word,
                               uint64_t pc)
{
    if (word == 0xe320f000 || word == 0xe1a00000) {
        instruction->flow = FLOW_PADDING;
    } else if (get_bits(word, 27, 26) == 0) {
        decode_data_processing(instruction, word);
    } else if (get_bits(word, 27, 25) == 3 && get_bit(word, 4)) {
        decode_media(instruction, word);
    } else if (get_bits(word, 27, 26) == 1) {
        decode_single_transfer(code, instruction, word);
    } else if (get_bits(word, 27, 25) == 4) {
        arm_decode_block_transfer(instruction, word);
    } else if (get_bits(word, 27, 25) == 5) {
        arm_set_branch(instruction, get_bit(word, 24) ? FLOW_CALL : FLOW_JUMP, pc,
                       get_bits(word, 23, 0) << 2, 26);
    } else if (get_bits(word, 27, 24) == 15) {
        instruction->flow = FLOW_SYSTEM_CALL;
        arm_clobber_register(instruction, 0);
    } else {
        arm_decode_coprocessor(instruction, word);
    }
}

static unsigned decode_ignoring_condition(const Code *code, uint32_t offset,
                                          Instruction *instruction)
{
    if (!begin_instruction(code, offset, INSTRUCTION_SIZE, instruction))
        return CONDITION_AL;
    const uint32_t word = read_word(code, offset), condition = get_bits(word, 31, 28);
    const uint64_t pc = code->address + offset + PC_READ_OFFSET;
    if (condition > CONDITION_AL) {
        decode_unconditional(instruction, word, pc);
        return CONDITION_AL;
    }
    decode_conditional(code, instruction, word, pc);
    /* Before ARMv5 an indirect call is `mov lr, pc` and a jump. */
    if ((instruction->flow == FLOW_RETURN || instruction->target_kind >= TARGET_INDIRECT) &&
        (read_word(code, offset - INSTRUCTION_SIZE) & 0x0fffffff) == 0x01a0e00f)
        set_flow(instruction, FLOW_CALL, TARGET_INDIRECT, 0);
    return condition;
}

void arm_decode(const Code *code, uint32_t offset, Instruction *instruction)
{
    const unsigned condition = decode_ignoring_condition(code, offset, instruction);
    if (condition == CONDITION_AL)
        return;
    uint32_t first = offset;
    while (first >= INSTRUCTION_SIZE &&
           offset - first < MAX_LOOKBACK_INSTRUCTIONS * INSTRUCTION_SIZE &&
           read_word(code, first - INSTRUCTION_SIZE) >> 28 < CONDITION_AL)
        first -= INSTRUCTION_SIZE;
    arm_apply_condition(instruction, condition, code, first, decode_ignoring_condition);
}
