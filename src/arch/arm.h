/* Declarations shared by the 32-bit ARM descriptor and its two decoders. */
#pragma once

#include "decoder.h"

/* r0 to r15 keep their numbers, and d8 to d15 follow. */
enum {
    ARM_FP = 11,
    ARM_IP = 12,
    ARM_SP = 13,
    ARM_LR = 14,
    ARM_PC = 15,
    ARM_D8 = 16,
};

/* The condition codes that the decoders distinguish. */
enum {
    CONDITION_EQ = 0,
    CONDITION_NE = 1,
    CONDITION_AL = 14,
};

Decoder arm_decode, thumb_decode;
/* The condition of the Thumb instruction at `offset`: CONDITION_AL outside an `it` block. */
unsigned thumb_get_it_condition(const Code *code, uint32_t offset);
DataFinder arm_find_data, thumb_find_data;

/* Returns the entry size of the table after a `tbb [pc, rm]` (1) or `tbh [pc, rm, lsl #1]` (2) at
 * `offset`, or 0 for any other instruction. */
static inline uint8_t thumb_get_table_entry_size(const Code *code, uint32_t offset)
{
    Cursor cursor = make_code_cursor(code, offset);
    const uint32_t first = cursor_read_u16(&cursor), second = cursor_read_u16(&cursor);
    return first == 0xe8df && (second & 0xffe0) == 0xf000 ? (uint8_t)(1 + get_bit(second, 4)) : 0;
}

/* Returns the immediate operand of an A32 data-processing instruction. */
static inline uint32_t arm_expand_immediate(uint32_t word)
{
    const uint32_t value = get_bits(word, 7, 0), rotation = 2 * get_bits(word, 11, 8);
    return value >> rotation | value << (32 - rotation) % 32;
}
