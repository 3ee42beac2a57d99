/* What ARM's floating-point, SIMD and coprocessor instructions do to core registers and d8 to d15.
 */
#include "arm_effects.h"

constexpr int DOUBLE_SIZE = 8;
constexpr int FIRST_SAVED = 8; /* the first callee-saved double register */
constexpr int SAVED_COUNT = 8;

/* Returns the tracked registers among `count` double registers starting at d`first`. */
static uint32_t get_double_mask(unsigned first, unsigned count)
{
    const uint64_t all = ((UINT64_C(1) << (count < 32 ? count : 32)) - 1) << first;
    return (uint32_t)(all >> FIRST_SAVED & ((1U << SAVED_COUNT) - 1)) << ARM_D8;
}

/* Likewise for single registers, which are the halves of d0 to d15. */
static uint32_t get_single_mask(unsigned first, unsigned count)
{
    return get_double_mask(first / 2, (first + count + 1) / 2 - first / 2);
}

static unsigned get_double_d(uint32_t word)
{
    return get_bit(word, 22) << 4 | get_bits(word, 15, 12);
}

static unsigned get_single_d(uint32_t word)
{
    return get_bits(word, 15, 12) << 1 | get_bit(word, 22);
}

static unsigned get_double_m(uint32_t word)
{
    return get_bit(word, 5) << 4 | get_bits(word, 3, 0);
}

static bool is_floating_point(uint32_t word)
{
    return get_bits(word, 11, 8) >= 9 && get_bits(word, 11, 8) <= 11;
}

static bool is_double(uint32_t word)
{
    return get_bits(word, 11, 8) == 11;
}

/* vldr and vstr */
static void decode_single_transfer(Instruction *instruction, uint32_t word,
                                   ArmAddressing addressing)
{
    const bool is_load = get_bit(word, 20);
    const uint32_t register_mask = is_double(word) ? get_double_mask(get_double_d(word), 1) : 0;
    if (register_mask)
        add_operation(instruction, is_load ? OP_LOAD : OP_STORE,
                      (unsigned)__builtin_ctz(register_mask),
                      arm_map_source_register(addressing.base), addressing.offset);
    else if (!is_load)
        add_operation(instruction, OP_STORE, NO_REGISTER, arm_map_source_register(addressing.base),
                      addressing.offset);
    else if (!is_double(word))
        instruction->clobbers |= get_single_mask(get_single_d(word), 1);
    if (!is_load && is_double(word))
        add_overwrite(instruction, arm_map_source_register(addressing.base),
                      addressing.offset + WORD_SIZE, WORD_SIZE);
}

/* vldm and vstm. A list of single registers transfers each double whose two halves it contains. */
static void decode_list_transfer(Instruction *instruction, uint32_t word, ArmAddressing addressing)
{
    const unsigned first = is_double(word) ? 2 * get_double_d(word) : get_single_d(word);
    const unsigned end = first + get_bits(word, 7, 0), first_double = (first + 1) / 2;
    const uint32_t register_mask =
        end / 2 > first_double ? get_double_mask(first_double, end / 2 - first_double) : 0;
    const bool is_load = get_bit(word, 20);
    if (is_load && !is_double(word))
        instruction->clobbers |= get_single_mask(first, end - first) & ~register_mask;
    if (!is_load && !register_mask)
        add_overwrite(instruction, arm_map_source_register(addressing.base),
                      addressing.is_post_indexed ? 0 : addressing.offset,
                      WORD_SIZE * (get_bits(word, 7, 0) & ~(uint32_t)is_double(word)));
    if (!register_mask)
        return;
    const unsigned lowest = (unsigned)__builtin_ctz(register_mask) - ARM_D8 + FIRST_SAVED;
    arm_add_immediate(instruction, SCRATCH_REGISTER, addressing.base,
                      (uint32_t)(addressing.is_post_indexed ? 0 : addressing.offset) +
                          WORD_SIZE * (2 * lowest - first));
    add_operation(instruction, is_load ? OP_LOAD_SET : OP_STORE_SET, NO_REGISTER, SCRATCH_REGISTER,
                  register_mask);
}

static void decode_transfer(Instruction *instruction, uint32_t word)
{
    const ArmAddressing addressing = arm_decode_addressing(word, WORD_SIZE * get_bits(word, 7, 0));
    if (!is_floating_point(word)) {
        /* Helium's loads and stores share this encoding space, but scale their offsets differently.
         */
        if (get_bits(word, 11, 9) == 7 && get_bit(word, 20))
            instruction->clobbers |= get_double_mask(2 * get_bits(word, 15, 13), 2);
        if (addressing.writes_back)
            add_operation(instruction, OP_UNMODELLED, addressing.base, NO_REGISTER, 0);
        return;
    }
    if (!addressing.is_post_indexed && !addressing.writes_back)
        decode_single_transfer(instruction, word, addressing);
    else
        decode_list_transfer(instruction, word, addressing);
    if (addressing.writes_back)
        arm_add_immediate(instruction, addressing.base, addressing.base,
                          (uint32_t)addressing.offset);
}

/* mcrr, mrrc, and vmov with two core registers */
static void decode_pair_move(Instruction *instruction, uint32_t word)
{
    if (get_bit(word, 20)) {
        arm_clobber_register(instruction, get_bits(word, 15, 12));
        arm_clobber_register(instruction, get_bits(word, 19, 16));
    } else if (is_floating_point(word)) {
        instruction->clobbers |=
            is_double(word) ? get_double_mask(get_double_m(word), 1)
                            : get_single_mask(get_bits(word, 3, 0) << 1 | get_bit(word, 5), 2);
    }
}

/* mcr, mrc, vmov with one core register, vdup, vmsr and vmrs */
static void decode_single_move(Instruction *instruction, uint32_t word)
{
    if (get_bit(word, 20))
        arm_clobber_register(instruction, get_bits(word, 15, 12));
    else if (is_double(word))
        instruction->clobbers |= get_double_mask(get_bit(word, 7) << 4 | get_bits(word, 19, 16),
                                                 1 + (get_bit(word, 23) & get_bit(word, 21)));
    else if (is_floating_point(word) && get_bits(word, 23, 21) == 0)
        instruction->clobbers |= get_double_mask(get_bits(word, 19, 16), 1);
}

static uint32_t get_floating_point_writes(uint32_t word)
{
    bool writes_double = is_double(word);
    if ((word & 0x00b00040) == 0x00b00040) { /* one operand */
        const uint32_t opcode = get_bits(word, 19, 16);
        if (opcode == 4 || opcode == 5) /* vcmp */
            return 0;
        if (opcode == 7 && get_bit(word, 7)) /* vcvt between the two */
            writes_double = !writes_double;
        else if (opcode == 3 || opcode == 9 || opcode == 12 || opcode == 13 ||
                 (opcode > 13 && word >> 28 == 15)) /* to a half or an integer */
            writes_double = false;
    }
    return writes_double ? get_double_mask(get_double_d(word), 1)
                         : get_single_mask(get_single_d(word), 1);
}

void arm_decode_coprocessor(Instruction *instruction, uint32_t word)
{
    const bool is_later_simd =
        word >> 28 == 15 && (get_bits(word, 11, 8) == 8 || get_bits(word, 11, 9) == 6);
    if (is_later_simd) /* such as dot products */
        instruction->clobbers |= get_double_mask(get_double_d(word), 1 + get_bit(word, 6));
    else if (get_bits(word, 27, 21) == 0x62)
        decode_pair_move(instruction, word);
    else if (!get_bit(word, 25))
        decode_transfer(instruction, word);
    else if (get_bit(word, 4))
        decode_single_move(instruction, word);
    else if (is_floating_point(word))
        instruction->clobbers |= get_floating_point_writes(word);
    else if (get_bits(word, 11, 9) == 7) /* Helium */
        instruction->clobbers |= get_double_mask(2 * get_bits(word, 15, 13), 2);
}

/* Bit 6 (Q) decides, except in widening and narrowing instructions. */
static bool writes_quad(uint32_t word)
{
    const uint32_t opcode = get_bits(word, 11, 8);
    if (!get_bit(word, 23) ||
        (word & 0x00380090) == 0x10) /* same-length operands, or an immediate */
        return get_bit(word, 6);
    if (get_bit(word, 4)) /* shifts */
        return opcode == 10 || (opcode >> 1 != 4 && get_bit(word, 6));
    if (get_bits(word, 21, 20) != 3 && !get_bit(word, 6)) /* operands of different lengths */
        return opcode != 4 && opcode != 6;
    if (get_bits(word, 21, 20) != 3) /* by a scalar */
        return (get_bit(opcode, 1) && opcode < 12) || get_bit(word, 24);
    if (get_bit(word, 24) && opcode >> 2 == 2) /* vtbl */
        return false;
    if (get_bit(word, 24) && get_bits(word, 17, 16) == 2 && (opcode & 10) == 2 &&
        !(opcode > 3 && get_bit(word, 7)))
        return get_bit(opcode, 0); /* vmovn, vshll, vcvt of halves */
    return get_bit(word, 6);
}

void arm_decode_simd_data_processing(Instruction *instruction, uint32_t word)
{
    const unsigned count = 1 + writes_quad(word);
    instruction->clobbers |= get_double_mask(get_double_d(word), count);
    if ((word & 0x01b30e10) == 0x01b20000) /* vswp, vtrn, vuzp, vzip */
        instruction->clobbers |= get_double_mask(get_double_m(word), count);
}

/* vld1 to vld4 and vst1 to vst4. Bit n of `list` stands for the nth register from the first. */
void arm_decode_simd_transfer(Instruction *instruction, uint32_t word)
{
    static const uint8_t all_lane_lists[16] = {0x0f, 0x55, 0x0f, 0x0f, 0x07, 0x15,
                                               0x07, 0x01, 0x03, 0x05, 0x03};
    const bool is_all_lanes = !get_bit(word, 23), is_load = get_bit(word, 21);
    const uint32_t size = get_bits(word, 11, 10), base = get_bits(word, 19, 16),
                   rm = get_bits(word, 3, 0);
    const bool is_spaced = size == 3 ? get_bit(word, 5) : size > 0 && get_bit(word, 4 + size);
    uint32_t list = (2U << get_bits(word, 9, 8)) - 1;
    if (is_all_lanes)
        list = all_lane_lists[get_bits(word, 11, 8)];
    else if (is_spaced && list > 1)
        list = 0x55 & ((2U << 2 * get_bits(word, 9, 8)) - 1);
    else if (is_spaced && size == 3)
        list = 3;

    const uint32_t register_mask =
        (uint32_t)((uint64_t)list << get_double_d(word) >> FIRST_SAVED) & 0xff;
    if (is_load)
        instruction->clobbers |= (RegisterSet)register_mask << ARM_D8;
    else if (register_mask && is_all_lanes)
        add_operation(instruction, OP_UNTRACKED_COPY, ARM_D8, NO_REGISTER, register_mask);
    if (!is_load && is_all_lanes)
        add_overwrite(instruction, arm_map_source_register(base), 0,
                      DOUBLE_SIZE * (uint32_t)__builtin_popcount(list));
    if (rm == ARM_SP && is_all_lanes)
        arm_add_immediate(instruction, base, base,
                          DOUBLE_SIZE * (uint32_t)__builtin_popcount(list));
    else if (rm == ARM_SP)
        add_operation(instruction, OP_UNMODELLED, base, NO_REGISTER, 0);
    else if (rm != ARM_PC)
        arm_clobber_register(instruction, base);
}
