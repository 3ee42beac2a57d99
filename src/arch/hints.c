/* Recognizes the encodings that compute an address, adjust the stack or make a system call. */
#include "arm.h"
#include "decoder.h"
#include "hint_readers.h"

/* In instructions, between the two halves of an address. */
constexpr uint32_t MAX_PAIR_DISTANCE = 4;
/* In bytes, from the load of a literal to its use on ARM. */
constexpr uint32_t MAX_LITERAL_DISTANCE = 64;

/* Returns 0 if `offset` is outside `code`. */
static uint32_t read_code_uint(const Code *code, uint32_t offset, unsigned size)
{
    Cursor cursor = make_code_cursor(code, offset);
    return (uint32_t)cursor_read_uint(&cursor, size);
}

/* Returns the immediate of a `mov $n,%reg` or `push $n` at `opcode_offset`, or 0. */
static uint64_t read_x86_immediate(const Code *code, uint32_t opcode_offset, uint32_t end)
{
    const uint32_t opcode = read_code_uint(code, opcode_offset, 1);
    const bool is_short = ((opcode & 0xf8) == 0xb8 || opcode == 0x68) && end - opcode_offset == 5;
    const bool is_long =
        (read_code_uint(code, opcode_offset, 2) & 0xf8ff) == 0xc0c7 && end - opcode_offset == 6;
    return is_short || is_long ? read_code_uint(code, end - 4, 4) : 0;
}

InstructionHints x86_64_read_hints(const Code *code, const Instruction *instruction)
{
    const uint32_t end = instruction_get_end(instruction);
    const uint32_t offset =
        instruction->offset + (read_code_uint(code, instruction->offset, 1) >> 4 == 4);
    /* One predictable branch rejects most instructions. */
    const uint32_t opcode = read_code_uint(code, offset, 1), size = end - offset;
    if (!(((size == 6) & ((opcode == 0x8d) | (opcode == 0xc7))) |
          ((size == 5) & (((opcode & 0xf8) == 0xb8) | (opcode == 0x68)))))
        return (InstructionHints){};
    if (end - offset == 6 && (read_code_uint(code, offset, 2) & 0xc7ff) == 0x058d) /* lea n(%rip) */
        return (InstructionHints){
            .address = add_displacement(code->address + end, read_code_uint(code, end - 4, 4), 32)};
    return (InstructionHints){.address = read_x86_immediate(code, offset, end)};
}

InstructionHints i386_read_hints(const Code *code, const Instruction *instruction)
{
    return (InstructionHints){
        .address = read_x86_immediate(code, instruction->offset, instruction_get_end(instruction))};
}

InstructionHints aarch64_read_hints(const Code *code, const Instruction *instruction)
{
    const uint32_t offset = instruction->offset, word = read_code_uint(code, offset, 4);
    const uint64_t pc = code->address + offset,
                   displacement = get_bits(word, 23, 5) << 2 | get_bits(word, 30, 29);
    if ((word & 0x9f000000) == 0x10000000) /* adr */
        return (InstructionHints){.address = add_displacement(pc, displacement, 21)};
    for (uint32_t i = 1; (word & 0x9f000000) == 0x90000000 && i <= MAX_PAIR_DISTANCE; i++) {
        const uint32_t add = read_code_uint(code, offset + 4 * i, 4); /* after adrp */
        if (add >> 22 == 0x244 && get_bits(add, 9, 5) == get_bits(word, 4, 0))
            return (InstructionHints){
                .address = add_displacement(pc & ~(uint64_t)0xfff, displacement << 12, 33) +
                           get_bits(add, 21, 10)};
    }
    return (InstructionHints){};
}

/* Position-independent code loads a displacement from its literal pool, and adds `pc` to it. */
static uint64_t resolve_pc_relative_literal(const Code *code, uint32_t literal_offset, uint64_t pc)
{
    Cursor cursor = make_data_cursor(code, literal_offset);
    const uint32_t displacement = cursor_read_u32(&cursor);
    return displacement ? (uint32_t)(pc + displacement) : 0;
}

static uint64_t find_arm_address(const Code *code, uint32_t offset, uint32_t word)
{
    if ((word & 0x0fff0ff0) != 0x008f0000) /* add rd, pc, rm */
        return 0;
    for (uint32_t lookback = 4; lookback <= MAX_LITERAL_DISTANCE && lookback <= offset;
         lookback += 4) {
        const uint32_t load = read_code_uint(code, offset - lookback, 4);
        if ((load & 0x0fff0000) == 0x059f0000 && get_bits(load, 15, 12) == get_bits(word, 3, 0))
            return resolve_pc_relative_literal(code, offset - lookback + 8 + get_bits(load, 11, 0),
                                               code->address + offset + 8);
    }
    return 0;
}

static uint64_t find_thumb_address(const Code *code, uint32_t offset, uint32_t halfword)
{
    if ((halfword & 0xff78) != 0x4478) /* add rd, pc */
        return 0;
    const uint32_t reg = get_bit(halfword, 7) << 3 | get_bits(halfword, 2, 0);
    for (uint32_t lookback = 2; lookback <= MAX_LITERAL_DISTANCE && lookback <= offset;
         lookback += 2) {
        const uint32_t load = read_code_uint(code, offset - lookback, 2),
                       second_halfword = read_code_uint(code, offset - lookback + 2, 2);
        const uint32_t base =
            offset - lookback + 4 - (uint32_t)((code->address + offset - lookback) & 3);
        if (load >> 11 == 9 && get_bits(load, 10, 8) == reg)
            return resolve_pc_relative_literal(code, base + 4 * get_bits(load, 7, 0),
                                               code->address + offset + 4);
        if (load == 0xf8df && second_halfword >> 12 == reg)
            return resolve_pc_relative_literal(code, base + get_bits(second_halfword, 11, 0),
                                               code->address + offset + 4);
    }
    return 0;
}

InstructionHints arm_read_hints(const Code *code, const Instruction *instruction)
{
    const uint32_t word = read_code_uint(code, instruction->offset, 4);
    return (InstructionHints){.address = find_arm_address(code, instruction->offset, word),
                              .switches_mode = word >> 25 == 0x7d};
}

InstructionHints thumb_read_hints(const Code *code, const Instruction *instruction)
{
    const uint32_t first = read_code_uint(code, instruction->offset, 2);
    const uint32_t second = read_code_uint(code, instruction->offset + 2, 2);
    return (InstructionHints){.address = find_thumb_address(code, instruction->offset, first),
                              .table_entry_size =
                                  thumb_get_table_entry_size(code, instruction->offset),
                              .switches_mode = first >> 11 == 0x1e && (second & 0xd000) == 0xc000};
}

InstructionHints riscv_read_hints(const Code *code, const Instruction *instruction)
{
    const uint32_t offset = instruction->offset,
                   word = read_code_uint(code, offset, instruction->size > 2 ? 4 : 2);
    const uint32_t next = read_code_uint(code, offset + 4, 4);
    if ((word & 0x7f) == 0x17 && (next & 0x707f) == 0x13 && /* auipc; addi */
        get_bits(next, 19, 15) == get_bits(word, 11, 7))
        return (InstructionHints){
            .address = add_displacement(
                add_displacement(code->address + offset, word & 0xfffff000, 32), next >> 20, 12)};
    return (InstructionHints){};
}

InstructionHints ppc64_read_hints(const Code *code, const Instruction *instruction)
{
    const uint32_t word = read_code_uint(code, instruction->offset, 4);
    return (InstructionHints){.adjusts_stack = (word & 0xffff0003) == 0xf8210001 || /* stdu r1 */
                                               word >> 16 == 0x3821,                /* addi r1 */
                              .is_system_call = word >> 26 == 17,
                              .is_get_pc_call = (word & 0xffff0003) == 0x429f0001 /* bcl 20,31 */};
}

InstructionHints s390x_read_hints(const Code *code, const Instruction *instruction)
{
    const uint32_t offset = instruction->offset, first = read_code_uint(code, offset, 2);
    if ((first & 0xff0f) == 0xc000) /* larl */
        return (InstructionHints){
            .address = add_displacement(code->address + offset,
                                        (uint64_t)read_code_uint(code, offset + 2, 4) << 1, 33)};
    return (InstructionHints){.adjusts_stack =
                                  first == 0xa7fb || /* aghi and lay, of r15 */
                                  (first == 0xe3f0 && read_code_uint(code, offset + 5, 1) == 0x71),
                              .is_system_call = first >> 8 == 0x0a,
                              .is_padding = first == 0x0707};
}
