/* See "Exception Handling ABI for the Arm Architecture": table entries, and frame unwinding. */
#include "dwarf/ehabi.h"

constexpr int WORD_BYTES = 4;
constexpr int DOUBLE_WORD_BYTES = 8;
constexpr int OPCODE_FINISH = 0xb0;
constexpr int MAX_FRAME_SIZE = 1 << 30;

/* In the generic model the personality routine defines the format. All assemblers emit gcc's. */
EhabiEntry ehabi_read_entry(Bytes bytes, uint64_t address, bool big_endian)
{
    EhabiEntry entry = {.program = {.header_size = 1, .big_endian = big_endian}};
    Cursor start = cursor_create(bytes, 0, big_endian), cursor = start;
    const uint32_t first = cursor_read_u32(&cursor);
    uint32_t extra_word_count = 0;
    if (first >> 31 == 0) {
        entry.personality = ehabi_decode_prel31(address, first) & ~(uint64_t)1;
        start = cursor;
        extra_word_count = cursor_read_u32(&cursor) >> 24;
    } else if (first >> 24 == 0x81 || first >> 24 == 0x82) {
        entry.program.header_size = 2;
        extra_word_count = first >> 16 & 0xff;
    } else if (first >> 24 != 0x80) {
        return (EhabiEntry){.error = "reserved personality routine index (expected 0 to 2)"};
    }
    entry.program.words = cursor_read_bytes(&start, (uint64_t)(1 + extra_word_count) * WORD_BYTES);
    if (start.error)
        return (EhabiEntry){.error = "the unwind instructions extend past the end of the section"};
    const uint64_t data = address + cursor_get_offset(&start);
    entry.data = cursor_read_u32(&start) ? data : 0; /* a zero word ends an empty list */
    return entry;
}

typedef struct {
    EhabiProgram program;
    size_t position;
    EhabiFrame frame; /* its CFA is the virtual stack pointer */
} Interpreter;

static bool has_byte(const Interpreter *interpreter)
{
    return interpreter->position < interpreter->program.words.size;
}

static void set_outcome(Interpreter *interpreter, EhabiOutcome outcome)
{
    if (interpreter->frame.outcome == EHABI_UNWINDS || interpreter->frame.outcome == EHABI_INDIRECT)
        interpreter->frame.outcome = outcome;
}

static uint8_t read_byte(Interpreter *interpreter)
{
    if (!has_byte(interpreter)) {
        set_outcome(interpreter, EHABI_INVALID_OPCODE);
        return 0;
    }
    const size_t position = interpreter->position++;
    Cursor cursor = cursor_create(interpreter->program.words, position - position % WORD_BYTES,
                                  interpreter->program.big_endian);
    return (uint8_t)(cursor_read_u32(&cursor) >> (24 - position % WORD_BYTES * 8));
}

static void adjust_vsp(Interpreter *interpreter, int64_t amount)
{
    EhabiFrame *frame = &interpreter->frame;
    int32_t *offset = frame->loads_cfa ? &frame->cfa_addend : &frame->cfa.offset;
    const int64_t sum = *offset + amount;
    if (sum < -MAX_FRAME_SIZE || sum > MAX_FRAME_SIZE)
        set_outcome(interpreter, EHABI_INDIRECT);
    else
        *offset = (int32_t)sum;
}

static void pop_register(Interpreter *interpreter, unsigned number, int64_t size)
{
    EhabiFrame *frame = &interpreter->frame;
    if (frame->loads_cfa)
        set_outcome(interpreter, EHABI_INDIRECT);
    if (number < EHABI_REGISTER_COUNT) {
        frame->saved |= 1U << number;
        frame->slots[number] = frame->cfa;
    }
    adjust_vsp(interpreter, size);
}

static void set_vsp_from_register(Interpreter *interpreter, unsigned number)
{
    EhabiFrame *frame = &interpreter->frame;
    frame->loads_cfa = frame->saved >> number & 1;
    frame->cfa = frame->loads_cfa ? frame->slots[number] : (EhabiAddress){(uint8_t)number, 0};
    frame->cfa_addend = 0;
}

static void pop_core_registers(Interpreter *interpreter, unsigned mask)
{
    for (unsigned remaining = mask; remaining; remaining &= remaining - 1)
        pop_register(interpreter, (unsigned)__builtin_ctz(remaining), WORD_BYTES);
    if (mask >> EHABI_SP & 1)
        set_vsp_from_register(interpreter, EHABI_SP);
}

static void pop_doubles(Interpreter *interpreter, unsigned first, unsigned count, int64_t padding)
{
    for (unsigned i = 0; i < count; i++)
        pop_register(interpreter, EHABI_D0 + first + i, DOUBLE_WORD_BYTES);
    adjust_vsp(interpreter, padding);
}

/* An operand gives the first register and the count less one, within a bank of 16. */
static void pop_double_range(Interpreter *interpreter, unsigned bank, int64_t padding)
{
    const unsigned operand = read_byte(interpreter), first = operand >> 4,
                   count = (operand & 0xf) + 1;
    if (bank + first + count > 32)
        set_outcome(interpreter, EHABI_INVALID_OPCODE);
    pop_doubles(interpreter, bank + first, count, padding);
}

/* Reads an operand that is a mask of four registers. */
static unsigned read_4_bit_mask(Interpreter *interpreter)
{
    const unsigned mask = read_byte(interpreter);
    if (mask == 0 || mask > 0xf)
        set_outcome(interpreter, EHABI_INVALID_OPCODE);
    return mask & 0xf;
}

static int64_t read_uleb(Interpreter *interpreter)
{
    int64_t value = 0;
    for (unsigned shift = 0;; shift += shift < 35 ? 7 : 0) {
        const uint8_t byte = read_byte(interpreter);
        value |= (int64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
}

/* The opcodes from 0xb1 on that are not part of an opcode range. */
static void execute_single_opcode(Interpreter *interpreter, uint8_t opcode)
{
    switch (opcode) {
    case 0xb1:
        pop_core_registers(interpreter, read_4_bit_mask(interpreter));
        break;
    case 0xb2:
        adjust_vsp(interpreter, 0x204 + read_uleb(interpreter) * WORD_BYTES);
        break;
    case 0xb3: /* saved by FSTMFDX, which adds a word */
        pop_double_range(interpreter, 0, WORD_BYTES);
        break;
    case 0xb4: /* the return address's authentication code */
        adjust_vsp(interpreter, WORD_BYTES);
        break;
    case 0xb5: /* says which modifier that code was made with */
        break;
    case 0xc6: /* Intel Wireless MMX, data registers */
        adjust_vsp(interpreter, (int64_t)((read_byte(interpreter) & 0xf) + 1) * DOUBLE_WORD_BYTES);
        break;
    case 0xc7: /* and control registers */
        adjust_vsp(interpreter,
                   (int64_t)__builtin_popcount(read_4_bit_mask(interpreter)) * WORD_BYTES);
        break;
    case 0xc8:
        pop_double_range(interpreter, 16, 0);
        break;
    case 0xc9:
        pop_double_range(interpreter, 0, 0);
        break;
    default:
        set_outcome(interpreter, EHABI_INVALID_OPCODE);
    }
}

static void execute_instruction(Interpreter *interpreter, uint8_t opcode)
{
    const unsigned low = opcode & 0xfU, count = (opcode & 7U) + 1;
    if (opcode < 0x80) {
        const int64_t amount = (int64_t)((opcode & 0x3f) + 1) * WORD_BYTES;
        adjust_vsp(interpreter, opcode & 0x40 ? -amount : amount);
    } else if (opcode < 0x90) {
        const unsigned mask = low << 12 | (unsigned)read_byte(interpreter) << 4;
        if (mask == 0)
            set_outcome(interpreter, EHABI_REFUSE_TO_UNWIND);
        pop_core_registers(interpreter, mask);
    } else if (opcode < 0xa0 && low != EHABI_SP && low != EHABI_PC) {
        set_vsp_from_register(interpreter, low);
    } else if (opcode >> 4 == 0xa) {
        pop_core_registers(interpreter,
                           ((1U << count) - 1) << 4 | (opcode & 8 ? 1U << EHABI_LR : 0));
    } else if (opcode >= 0xb8 && opcode <= 0xbf) {
        pop_doubles(interpreter, 8, count, WORD_BYTES);
    } else if (opcode >= 0xc0 && opcode <= 0xc5) { /* Intel Wireless MMX */
        adjust_vsp(interpreter, (int64_t)count * DOUBLE_WORD_BYTES);
    } else if (opcode >= 0xd0 && opcode <= 0xd7) {
        pop_doubles(interpreter, 8, count, 0);
    } else {
        execute_single_opcode(interpreter, opcode);
    }
}

EhabiFrame ehabi_execute_program(EhabiProgram program)
{
    Interpreter interpreter = {program, program.header_size, {.cfa.base = EHABI_SP}};
    while (has_byte(&interpreter)) {
        const uint8_t opcode = read_byte(&interpreter);
        if (opcode == OPCODE_FINISH)
            break;
        execute_instruction(&interpreter, opcode);
    }
    return interpreter.frame;
}

const char *ehabi_get_register_name(unsigned number)
{
    static const char *const names[EHABI_REGISTER_COUNT] = {
        "r0",  "r1",  "r2", "r3", "r4",  "r5",  "r6",  "r7",  "r8",  "r9",  "r10",
        "r11", "r12", "sp", "lr", "pc",  "d0",  "d1",  "d2",  "d3",  "d4",  "d5",
        "d6",  "d7",  "d8", "d9", "d10", "d11", "d12", "d13", "d14", "d15",
    };
    return names[number];
}
