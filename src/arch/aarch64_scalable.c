/* Decodes the SVE and SME instructions that size a frame or access callee-saved registers. */
#include "aarch64.h"

/* The sizes of a vector and of a predicate, in units of the pseudo-register VG. */
constexpr int VECTOR_UNITS = 8;
constexpr int PREDICATE_UNITS = 1;

static bool matches_pattern(uint32_t word, uint32_t mask, uint32_t pattern)
{
    return (word & mask) == pattern;
}

static int64_t convert_vectors_to_bytes(int64_t count)
{
    return count * VECTOR_UNITS * SAMPLE_VECTOR_LENGTH;
}

/* d8 to d15 are the first words of z8 to z15. */
static void transfer_vector(Instruction *instruction, bool is_load, uint32_t number, uint32_t base,
                            int64_t index)
{
    assign_register(instruction, is_load ? OP_LOAD : OP_STORE, map_vector_register(number), base,
                    convert_vectors_to_bytes(index));
}

static void copy_untracked(Instruction *instruction, bool is_load, uint32_t first, uint32_t count)
{
    int64_t register_mask = 0;
    for (uint32_t i = 0; i < count; i++) {
        const Register reg = map_vector_register((first + i) % 32);
        register_mask |= reg == NO_REGISTER ? 0 : 1 << (reg - A64_D8);
        if (is_load)
            clobber_register(instruction, reg);
    }
    if (register_mask)
        add_operation(instruction, OP_UNTRACKED_COPY, A64_D8, NO_REGISTER, register_mask);
}

static void decode_memory(uint32_t word, Instruction *instruction)
{
    const uint32_t zt = get_bits(word, 4, 0);
    const bool is_store = get_bits(word, 31, 29) == 7;
    if (matches_pattern(word, 0x9fc0e000, 0x85804000) &&
        get_bit(word, 30) == get_bit(word, 29)) /* ldr, str */
        transfer_vector(instruction, !is_store, zt, get_bits(word, 9, 5),
                        sign_extend(get_bits(word, 21, 16) << 3 | get_bits(word, 12, 10), 9));
    else if (get_bit(word, 29) &&
             !matches_pattern(word, 0xffc0e000, 0xe5800000)) /* except predicate stores */
        copy_untracked(instruction, !is_store, zt, 1);
}

static bool counts_elements(uint32_t word)
{
    return matches_pattern(word, 0xfffff000, 0x04bf5000) || /* rdvl, rdsvl */
           matches_pattern(word, 0xff20e000, 0x0420e000);   /* cntb, incb and their variants */
}

static bool writes_general_register(uint32_t word)
{
    return matches_pattern(word, 0xff38c000, 0x25208000) || /* cntp, firstp, lastp */
           matches_pattern(word, 0xff38f800, 0x25288800) || /* incp and its variants */
           matches_pattern(word, 0xff2ee000, 0x0520a000);   /* lasta, clasta */
}

static bool writes_predicate(uint32_t word)
{
    switch (get_bits(word, 31, 24)) {
    case 0x05:
        return matches_pattern(word, 0x20e000, 0x204000) ||
               matches_pattern(word, 0x39fc00, 0x283800);
    case 0x24:
        return true;
    case 0x25:
        return !matches_pattern(word, 0x20c000, 0x20c000) &&
               !matches_pattern(word, 0x38f800, 0x288000);
    case 0x45: /* match */
        return matches_pattern(word, 0x20e000, 0x208000);
    case 0x65: /* comparisons */
        return matches_pattern(word, 0x204000, 0x004000) ||
               matches_pattern(word, 0x3ce000, 0x102000);
    default:
        return false;
    }
}

void aarch64_decode_sve(uint32_t word, Instruction *instruction)
{
    const uint32_t rd = get_bits(word, 4, 0);
    if (get_bit(word, 31))
        decode_memory(word, instruction);
    else if (matches_pattern(word, 0xffa0f800, 0x04205000)) /* addvl, addpl */
        add_operation(instruction, OP_ADD_SCALED, rd, get_bits(word, 20, 16),
                      sign_extend(get_bits(word, 10, 5), 6) *
                          (get_bit(word, 22) ? PREDICATE_UNITS : VECTOR_UNITS));
    else if (matches_pattern(word, 0xffa0f800,
                             0x04205800)) /* addsvl, addspl: CFI cannot express SVL */
        add_operation(instruction, OP_UNMODELLED, rd, NO_REGISTER, 0);
    else if (counts_elements(word))
        assign_register(instruction, OP_UNMODELLED, map_general_register(rd), NO_REGISTER, 0);
    else if (writes_general_register(word))
        clobber_register(instruction, map_general_register(rd));
    else if (!writes_predicate(word))
        clobber_register(instruction, map_vector_register(rd));
}

/* clang saves vectors two at a time with these. */
void aarch64_decode_sme(uint32_t word, Instruction *instruction)
{
    if (!matches_pattern(word, 0xffd00000, 0xa0400000)) /* ld1 and st1 of consecutive vectors */
        return;
    const bool is_load = !get_bit(word, 21);
    if (get_bit(word, 15)) {
        copy_untracked(instruction, is_load, get_bits(word, 4, 2) * 4, 4);
        return;
    }
    for (uint32_t i = 0; i < 2; i++)
        transfer_vector(instruction, is_load, get_bits(word, 4, 1) * 2 + i, get_bits(word, 9, 5),
                        sign_extend(get_bits(word, 19, 16), 4) * 2 + i);
}
