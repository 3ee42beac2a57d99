/* Finds the literals and jump tables embedded in ARM code, without mapping symbols. */
#include "arch/branch_table.h"
#include "arm.h"

static uint32_t read_code_uint(const Code *code, uint32_t offset, unsigned size)
{
    Cursor cursor = make_code_cursor(code, offset);
    return (uint32_t)cursor_read_uint(&cursor, size);
}

/* Bit 23 of `word` (U) selects whether `displacement` is added or subtracted. */
static Range get_literal_range(uint64_t pc, uint32_t word, uint32_t displacement, unsigned size)
{
    return range_from_size(get_bit(word, 23) ? pc + displacement : pc - displacement, size);
}

/* Returns the address range of a tbb or tbh table, padded to a halfword boundary. */
static Range find_branch_table(const Code *code, uint32_t start, uint8_t entry_size)
{
    BranchTableReader reader = branch_table_open(code, start, entry_size);
    uint64_t end = start;
    for (BranchTableEntry entry; branch_table_read_entry(&reader, &entry);)
        end = entry.offset + entry_size;
    return (Range){code->address + start, code->address + end + end % 2};
}

/* Finds a table of words that point into `code`, as addresses or as offsets from the table. */
static Range find_word_table(const Code *code, uint32_t min_offset)
{
    const uint32_t start = min_offset + (uint32_t)((code->address + min_offset) & 2);
    Cursor cursor = make_data_cursor(code, start);
    uint32_t end = start;
    for (uint32_t entry; (entry = cursor_read_u32(&cursor)) != 0; end += 4)
        if (start + entry >= code->bytes.size && entry - code->address >= code->bytes.size)
            break;
    return (Range){code->address + start, code->address + end};
}

static bool is_computed_jump(const Instruction *instruction)
{
    return instruction->flow != FLOW_CALL && instruction->target_kind >= TARGET_INDIRECT;
}

static Range find_float_literal(uint64_t pc, uint32_t word)
{
    return (word & 0x0f3f0e00) == 0x0d1f0a00 /* vldr */
               ? get_literal_range(pc, word, 4 * get_bits(word, 7, 0), 4U << get_bit(word, 8))
               : (Range){0, 0};
}

Range arm_find_data(const Code *code, const Instruction *instruction)
{
    const uint32_t offset = instruction->offset, word = read_code_uint(code, offset, 4);
    const uint64_t pc = code->address + offset + 8;
    if ((word & 0x0f7f0000) == 0x051f0000) /* ldr */
        return get_literal_range(pc, word, get_bits(word, 11, 0), 4);
    if ((word & 0x0f7f00f0) == 0x014f00d0) /* ldrd */
        return get_literal_range(pc, word, get_bits(word, 11, 8) << 4 | get_bits(word, 3, 0), 8);
    if ((word & 0x0fff0000) == 0x028f0000 && /* adr, and ldrd from there */
        (read_code_uint(code, offset + 4, 4) & 0x0fff0fff) ==
            (0x01c000d0 | get_bits(word, 15, 12) << 16))
        return range_from_size(pc + arm_expand_immediate(word), 8);
    if (is_computed_jump(
            instruction)) /* a conditional one is followed by a jump to the default case */
        return find_word_table(code, offset + (instruction_falls_through(instruction) ? 8 : 4));
    return find_float_literal(pc, word);
}

Range thumb_find_data(const Code *code, const Instruction *instruction)
{
    const uint32_t offset = instruction->offset, end = instruction_get_end(instruction);
    const uint32_t first = read_code_uint(code, offset, 2),
                   word = first << 16 | read_code_uint(code, offset + 2, 2);
    const uint64_t pc = (code->address + offset + 4) & ~(uint64_t)3;
    const bool is_long_adr = (word & 0xfbff8000) == 0xf20f0000;
    if (first >> 11 == 9) /* ldr */
        return range_from_size(pc + 4 * (uint64_t)get_bits(first, 7, 0), 4);
    if ((first & 0xff7f) == 0xf85f)
        return get_literal_range(pc, word, get_bits(word, 11, 0), 4);
    if ((first & 0xff7f) == 0xe95f) /* ldrd */
        return get_literal_range(pc, word, 4 * get_bits(word, 7, 0), 8);
    if (first >> 11 == 0x14 && read_code_uint(code, end, 2) == (0xe9d0 | get_bits(first, 10, 8)))
        return range_from_size(pc + 4 * (uint64_t)get_bits(first, 7, 0),
                               8); /* adr, and ldrd from there */
    if (is_long_adr && read_code_uint(code, end, 2) == (0xe9d0 | get_bits(word, 11, 8)))
        return range_from_size(
            pc + (get_bit(word, 26) << 11 | get_bits(word, 14, 12) << 8 | get_bits(word, 7, 0)), 8);
    const uint8_t entry_size = thumb_get_table_entry_size(code, offset);
    if (entry_size)
        return find_branch_table(code, end, entry_size);
    if (is_computed_jump(instruction) && !instruction_falls_through(instruction))
        return find_word_table(code, end);
    return first >> 12 == 14 ? find_float_literal(pc, word) : (Range){0, 0};
}
