/* Branches, additions, loads and stores of ARM's core registers. */
#include "arm_effects.h"

void arm_set_branch(Instruction *instruction, Flow flow, uint64_t origin, uint32_t displacement,
                    unsigned width)
{
    set_flow(instruction, flow, TARGET_DIRECT,
             (uint32_t)add_displacement(origin, displacement, width));
}

void arm_set_indirect_branch(Instruction *instruction, bool is_return)
{
    if (is_return)
        instruction->flow = FLOW_RETURN;
    else
        set_flow(instruction, FLOW_JUMP, TARGET_INDIRECT, 0);
}

void arm_add_immediate(Instruction *instruction, unsigned reg, unsigned base, uint32_t immediate)
{
    add_operation(instruction, OP_ADD, reg, arm_map_source_register(base), (int32_t)immediate);
}

void arm_load_literal(Instruction *instruction, unsigned reg, const Code *code, uint32_t offset)
{
    Cursor cursor = make_data_cursor(code, offset);
    const uint32_t value = cursor_read_u32(&cursor);
    if (cursor.error)
        arm_clobber_register(instruction, reg);
    else
        add_operation(instruction, OP_CONSTANT, reg, NO_REGISTER, (int32_t)value);
}

static void transfer_word(Instruction *instruction, bool is_load, unsigned reg, unsigned base,
                          int32_t offset)
{
    add_operation(instruction, is_load ? OP_LOAD : OP_STORE, arm_map_source_register(reg),
                  arm_map_source_register(base), offset);
}

static void add_transfer(Instruction *instruction, ArmTransfer transfer, unsigned base,
                         int32_t offset)
{
    if (transfer.width == WIDTH_SUBWORD) {
        if (transfer.is_load)
            arm_clobber_register(instruction, transfer.reg);
        else
            transfer_word(instruction, false, NO_REGISTER, base, offset);
        return;
    }
    /* A load into the base register must come last. */
    const bool is_pair = transfer.width == WIDTH_PAIR, is_reversed = transfer.reg == base;
    if (is_pair && is_reversed)
        transfer_word(instruction, transfer.is_load, transfer.second, base, offset + WORD_SIZE);
    transfer_word(instruction, transfer.is_load, transfer.reg, base, offset);
    if (is_pair && !is_reversed)
        transfer_word(instruction, transfer.is_load, transfer.second, base, offset + WORD_SIZE);
    if (!is_pair && transfer.is_load && transfer.reg == ARM_PC)
        arm_set_indirect_branch(instruction, base == ARM_SP);
}

void arm_add_transfer(Instruction *instruction, ArmTransfer transfer, ArmAddressing addressing)
{
    const unsigned base = addressing.base;
    add_transfer(instruction, transfer, base, addressing.is_post_indexed ? 0 : addressing.offset);
    if (addressing.writes_back || addressing.is_post_indexed)
        arm_add_immediate(instruction, base, base, (uint32_t)addressing.offset);
}

void arm_add_indexed_transfer(Instruction *instruction, ArmTransfer transfer)
{
    add_transfer(instruction, transfer, NO_REGISTER, 0);
    if (instruction->flow == FLOW_JUMP)
        instruction->target_kind = TARGET_TABLE;
}

void arm_decode_block_transfer(Instruction *instruction, uint32_t word)
{
    const uint32_t list = get_bits(word, 15, 0), base = get_bits(word, 19, 16);
    const uint32_t size = WORD_SIZE * (uint32_t)__builtin_popcount(list);
    const bool is_load = get_bit(word, 20), increments = get_bit(word, 23),
               is_pre_indexed = get_bit(word, 24);
    const uint32_t lowest_offset =
        (increments ? 0 : -size) + (increments == is_pre_indexed ? WORD_SIZE : 0);

    arm_add_immediate(instruction, SCRATCH_REGISTER, base, lowest_offset);
    add_operation(instruction, is_load ? OP_LOAD_SET : OP_STORE_SET, NO_REGISTER, SCRATCH_REGISTER,
                  list);
    if (get_bit(word, 21) && !(is_load && get_bit(list, base)))
        arm_add_immediate(instruction, base, base, increments ? size : -size);
    if (is_load && get_bit(list, ARM_PC)) /* APCS returns by `ldmdb fp, {fp, sp, pc}` */
        arm_set_indirect_branch(instruction,
                                base == ARM_SP || (base == ARM_FP && get_bit(list, ARM_SP)));
}
