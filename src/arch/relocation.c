#include "arch/relocation.h"

/* `bits` bits of a value, from bit `shift` up, are stored at bit `position` of an instruction. */
typedef struct {
    uint8_t shift, bits, position;
} BitField;

/* Operands split over several bit fields. A Thumb instruction's first halfword is the low one here.
 */
static const BitField split_fields[][9] = {
    [FIELD_AARCH64_ADR] = {{0, 2, 29}, {2, 19, 5}},
    [FIELD_THUMB_BRANCH] = {{0, 11, 16}, {11, 10, 0}, {21, 1, 27}, {22, 1, 29}, {23, 1, 10}},
    [FIELD_THUMB_CONDITIONAL] = {{0, 11, 16}, {11, 6, 0}, {17, 1, 29}, {18, 1, 27}, {19, 1, 10}},
    [FIELD_RISCV_BRANCH] = {{0, 4, 8}, {4, 6, 25}, {10, 1, 7}, {11, 1, 31}},
    [FIELD_RISCV_JUMP] = {{0, 10, 21}, {10, 1, 20}, {11, 8, 12}, {19, 1, 31}},
    [FIELD_RISCV_CALL] = {{0, 12, 52}, {12, 20, 12}},
    [FIELD_RISCV_SHORT_BRANCH] = {{0, 2, 3}, {2, 2, 10}, {4, 1, 2}, {5, 2, 5}, {7, 1, 12}},
    [FIELD_RISCV_SHORT_JUMP] =
        {{0, 3, 3}, {3, 1, 11}, {4, 1, 2}, {5, 1, 7}, {6, 1, 6}, {7, 2, 9}, {9, 1, 8}, {10, 1, 12}},
};

static uint64_t get_low_bits(uint64_t value, unsigned bits)
{
    return bits < 64 ? value & ((UINT64_C(1) << bits) - 1) : value;
}

static bool is_big_endian(const Relocation *relocation)
{
    return relocation->type->field == FIELD_DATA || relocation->type->field == FIELD_DATA_HIGH
               ? relocation->big_endian
               : relocation->big_endian_code;
}

/* A wide Thumb instruction is two halfwords, which keep their order in big-endian code. */
static uint64_t order_halfwords(const Relocation *relocation, uint64_t word)
{
    const bool is_wide_thumb = relocation->type->field == FIELD_THUMB_BRANCH ||
                               relocation->type->field == FIELD_THUMB_CONDITIONAL;
    return is_wide_thumb && relocation->big_endian_code ? get_low_bits(word << 16 | word >> 16, 32)
                                                        : word;
}

static uint64_t load_word(const Relocation *relocation)
{
    Cursor cursor = cursor_create((Bytes){relocation->data, relocation->available_size}, 0,
                                  is_big_endian(relocation));
    return order_halfwords(relocation, cursor_read_uint(&cursor, relocation->type->size));
}

static void store_word(const Relocation *relocation, uint64_t word)
{
    const unsigned size = relocation->type->size;
    const bool big_endian = is_big_endian(relocation);
    word = order_halfwords(relocation, word);
    for (unsigned i = 0; i < size; i++, word >>= 8)
        relocation->data[big_endian ? size - 1 - i : i] = (uint8_t)word;
}

/* Thumb's BL and B.W store the two bits below the sign inverted unless the sign is set. */
static uint64_t flip_thumb_bits(uint64_t operand)
{
    return operand >> 23 & 1 ? operand : operand ^ 3 << 21;
}

static uint64_t read_field(const Relocation *relocation)
{
    const RelocationType *type = relocation->type;
    if (type->field == FIELD_ULEB128) {
        Cursor cursor =
            cursor_create((Bytes){relocation->data, relocation->available_size}, 0, false);
        cursor = cursor_read_slice(
            &cursor, relocation->available_size < 10 ? relocation->available_size : 10);
        return cursor_read_uleb(&cursor);
    }
    const uint64_t word = load_word(relocation);
    uint64_t operand = split_fields[type->field]->bits ? 0 : word >> type->position;
    for (const BitField *bit_field = split_fields[type->field]; bit_field->bits; bit_field++)
        operand |= get_low_bits(word >> bit_field->position, bit_field->bits) << bit_field->shift;
    if (type->field == FIELD_THUMB_BRANCH)
        operand = flip_thumb_bits(operand);
    return (uint64_t)sign_extend(operand, type->bit_count) << type->shift;
}

/* Preserves the encoded length that the assembler chose. */
static void write_uleb128(const Relocation *relocation, uint64_t value)
{
    for (size_t i = 0; i < relocation->available_size && i < 10; i++, value >>= 7) {
        const uint8_t continuation_bit = relocation->data[i] & 0x80;
        relocation->data[i] = (uint8_t)(continuation_bit | (value & 0x7f));
        if (!continuation_bit)
            break;
    }
}

static uint64_t insert_bits(uint64_t word, BitField bit_field, uint64_t operand)
{
    const uint64_t mask = get_low_bits(UINT64_MAX, bit_field.bits) << bit_field.position;
    return (word & ~mask) | (operand >> bit_field.shift << bit_field.position & mask);
}

static void write_field(const Relocation *relocation, uint64_t value)
{
    const RelocationType *type = relocation->type;
    uint64_t word = load_word(relocation);
    uint64_t operand = (uint64_t)((int64_t)value >> type->shift);
    switch (type->field) {
    case FIELD_ULEB128:
        write_uleb128(relocation, value);
        return;
    case FIELD_ARM_CALL:
        /* As a linker does: BLX for a Thumb target, which can lie between two words, else BL. */
        word = value & 1 ? 0xfa000000 | (value & 2) << 23 : 0xeb000000;
        break;
    case FIELD_THUMB_BRANCH:
        /* BL, never BLX, whose target depends on the alignment of the call. */
        word |= 1 << 28;
        operand = flip_thumb_bits(operand);
        break;
    case FIELD_DATA_HIGH:
    case FIELD_INSTRUCTION_HIGH:
        operand += value >> (type->shift - 1) & 1;
        break;
    case FIELD_RISCV_CALL:
        /* JALR sign-extends its 12-bit immediate. */
        operand += (operand & 0x800) << 1;
        break;
    default:
        break;
    }
    if (!split_fields[type->field]->bits)
        word = insert_bits(word, (BitField){0, type->bit_count, type->position}, operand);
    for (const BitField *bit_field = split_fields[type->field]; bit_field->bits; bit_field++)
        word = insert_bits(word, *bit_field, operand);
    store_word(relocation, word);
}

static uint64_t get_page_address(uint64_t address)
{
    return address & ~UINT64_C(0xfff);
}

static uint64_t compute_value(const Relocation *relocation)
{
    const uint64_t addend =
        relocation->has_addend ? (uint64_t)relocation->addend : read_field(relocation);
    const uint64_t target = relocation->symbol + addend;
    const uint64_t slot = relocation->slot + addend;
    switch (relocation->type->formula) {
    case FORMULA_RELATIVE:
    case FORMULA_BRANCH:
        return target - relocation->address;
    case FORMULA_PAGE:
        return get_page_address(target) - get_page_address(relocation->address);
    case FORMULA_FROM_GOT:
        return target - relocation->got;
    case FORMULA_GOT_RELATIVE:
        return relocation->got + addend - relocation->address;
    case FORMULA_SLOT:
        return slot;
    case FORMULA_SLOT_RELATIVE:
        return slot - relocation->address;
    case FORMULA_SLOT_PAGE:
        return get_page_address(slot) - get_page_address(relocation->address);
    case FORMULA_SLOT_FROM_GOT:
        return slot - relocation->got;
    case FORMULA_ADD:
        return read_field(relocation) + target;
    case FORMULA_SUBTRACT:
        return read_field(relocation) - target;
    default:
        return target;
    }
}

bool relocation_apply(const Relocation *relocation)
{
    const RelocationType *type = relocation->type;
    const uint64_t value = compute_value(relocation);
    if (type->formula == FORMULA_BRANCH &&
        sign_extend(value, type->bit_count + type->shift) != (int64_t)value)
        return false;
    write_field(relocation, value);
    return true;
}

const RelocationType *relocation_find_type(const RelocationSet *set, uint32_t number)
{
    for (size_t i = 0; set && i < set->count; i++)
        if (set->types[i].number == number)
            return &set->types[i];
    return nullptr;
}
