/* The lengths and the control flow of 64-bit PowerPC instructions. */
#include "ppc64.h"

enum {
    PREFIX = 1,
    BC = 16,
    SC = 17,
    B = 18,
    BRANCH_TO_REGISTER = 19
};
enum {
    BCLR = 16,
    BCCTR = 528,
    BCTAR = 560
};

/* Returns 0 if `offset` is outside `code`, including after unsigned wraparound. */
static uint32_t read_word(const Code *code, uint32_t offset)
{
    Cursor cursor = make_code_cursor(code, offset);
    return cursor_read_u32(&cursor);
}

static Flow decode_condition(uint32_t word, Instruction *instruction)
{
    constexpr uint32_t EQUAL_BIT = 2;
    const bool decrements_ctr = !get_bit(word, 23), tests_condition = !get_bit(word, 25);
    if (decrements_ctr)
        instruction->clobbers |= REGISTER_BIT(PPC64_CTR);
    if (!decrements_ctr && !tests_condition)
        return FLOW_JUMP;
    if (decrements_ctr || get_bits(word, 17, 16) != EQUAL_BIT)
        return FLOW_BRANCH;
    return get_bit(word, 24) ? FLOW_BRANCH_IF_EQUAL : FLOW_BRANCH_IF_NOT_EQUAL;
}

static void decode_register_branch(uint32_t word, Instruction *instruction)
{
    const uint32_t opcode = get_bits(word, 10, 1);
    if (opcode != BCLR && opcode != BCCTR && opcode != BCTAR) {
        ppc64_add_effects(word, instruction);
        return;
    }
    const bool is_taken = decode_condition(word, instruction) == FLOW_JUMP;
    if (get_bit(word, 0))
        set_flow(instruction, FLOW_CALL, TARGET_INDIRECT, 0);
    else if (opcode != BCLR)
        set_flow(instruction, is_taken ? FLOW_JUMP : FLOW_BRANCH, TARGET_INDIRECT, 0);
    else if (is_taken)
        instruction->flow = FLOW_RETURN;
}

/* Linux may change r0, r3 to r12 and the count register; `scv` also sets the link register. */
static void decode_system_call(uint32_t word, Instruction *instruction)
{
    instruction->flow = FLOW_SYSTEM_CALL;
    instruction->clobbers = REGISTER_BIT(0) | (REGISTER_BIT(13) - REGISTER_BIT(3)) |
                            REGISTER_BIT(PPC64_CTR) |
                            (get_bit(word, 1) ? 0 : REGISTER_BIT(PPC64_LR));
}

static bool is_short_displacement(uint32_t word)
{
    return word != 0 && word % 4 == 0 && (word >> 18 == 0 || word >> 18 == 0x3fff);
}

/* gcc embeds jump tables in the code. A negative entry decodes as arithmetic on f31. */
static bool is_table_entry(const Code *code, uint32_t offset, uint32_t word)
{
    return is_short_displacement(word) && (is_short_displacement(read_word(code, offset - 4)) ||
                                           is_short_displacement(read_word(code, offset + 4)));
}

/* The linker turns the nop after a call into `ld r2, n(r1)`, even if the call never returns. */
static bool restores_toc(const Code *code, uint32_t offset, uint32_t word)
{
    if (word != 0xe8410018 && word != 0xe8410028)
        return false;
    const uint32_t previous = read_word(code, offset - 4);
    return (previous & 0xfc000003) == 0x48000001 || previous == 0x4e800421; /* bl, bctrl */
}

void ppc64_decode(const Code *code, uint32_t offset, Instruction *instruction)
{
    const uint32_t word = read_word(code, offset), opcode = get_bits(word, 31, 26);
    if (!begin_instruction(code, offset, opcode == PREFIX ? 8 : 4, instruction))
        return;
    const uint64_t origin = get_bit(word, 1) ? 0 : code->address + offset;
    if (opcode == B) {
        set_flow(instruction, get_bit(word, 0) ? FLOW_CALL : FLOW_JUMP, TARGET_DIRECT,
                 add_displacement(origin, word & 0x03fffffc, 26));
    } else if (opcode == BC) {
        const Flow flow = decode_condition(word, instruction);
        set_flow(instruction, get_bit(word, 0) ? FLOW_CALL : flow, TARGET_DIRECT,
                 add_displacement(origin, word & 0xfffc, 16));
    } else if (opcode == BRANCH_TO_REGISTER) {
        decode_register_branch(word, instruction);
    } else if (opcode == SC) {
        decode_system_call(word, instruction);
    } else if (word == 0x60000000 || word == 0x60420000 || /* nop, and one that ends a group */
               restores_toc(code, offset, word)) {
        instruction->flow = FLOW_PADDING;
    } else if (word == 0x7fe00008) {
        instruction->flow = FLOW_TRAP;
    } else if (opcode == 0 || is_table_entry(code, offset, word)) {
        instruction->flow = FLOW_INVALID;
    } else if (opcode == PREFIX) {
        ppc64_add_prefixed_effects(word, read_word(code, offset + 4), instruction);
    } else {
        ppc64_add_effects(word, instruction);
    }
}
