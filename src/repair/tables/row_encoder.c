#include "row_encoder.h"

#include "flow/convention.h"

#include <dwarf.h>

/* The largest operand that fits in the low bits of a primary opcode. */
constexpr unsigned MAX_INLINE_OPERAND = 0x3f;
/* ARM numbers d0 to d31 from here (aadwarf32). CfiRow has them in other columns. */
constexpr unsigned FIRST_ALIAS_COLUMN = 256;
constexpr unsigned ALIAS_COLUMN_COUNT = 32;

void row_set_rule(CfiRow *row, unsigned column, CfiRule rule)
{
    const uint64_t bit = (uint64_t)1 << column % 64;
    row->registers[column] = rule;
    if (rule.kind == CFI_UNSET)
        row->with_rule.words[column / 64] &= ~bit;
    else
        row->with_rule.words[column / 64] |= bit;
}

void row_init_entry(CfiRow *row, const Abi *abi)
{
    const unsigned sp = abi->registers[abi->stack_pointer].column;
    *row = (CfiRow){.cfa = {.kind = CFI_REGISTER, .reg = sp, .offset = abi->entry_cfa_offset}};
    if (abi->pushed_by_call)
        row_set_rule(row, abi->registers[abi->return_address].column,
                     (CfiRule){.kind = CFI_OFFSET, .offset = -abi->pushed_by_call});
    if (abi_get_caller_sp_offset(abi) != 0)
        row_set_rule(row, sp,
                     (CfiRule){.kind = CFI_VAL_OFFSET, .offset = abi_get_caller_sp_offset(abi)});
}

static bool rules_are_equal(const CfiRule *a, const CfiRule *b)
{
    if (a->kind != b->kind)
        return false;
    if (a->kind == CFI_EXPRESSION || a->kind == CFI_VAL_EXPRESSION)
        return a->expression.size == b->expression.size &&
               (a->expression.size == 0 ||
                memcmp(a->expression.data, b->expression.data, a->expression.size) == 0);
    return a->reg == b->reg && a->offset == b->offset;
}

/* Returns the first column from `column` on whose rules differ, or CFI_COLUMNS. */
static unsigned find_changed_column(const CfiRow *a, const CfiRow *b, unsigned column)
{
    while (column < CFI_COLUMNS) {
        const uint64_t remaining =
            (a->with_rule.words[column / 64] | b->with_rule.words[column / 64]) >> column % 64;
        if (!remaining) {
            column += 64 - column % 64;
            continue;
        }
        column += (unsigned)__builtin_ctzll(remaining);
        if (!rules_are_equal(&a->registers[column], &b->registers[column]))
            break;
        column++;
    }
    return column;
}

bool rows_are_equal(const CfiRow *a, const CfiRow *b)
{
    return rules_are_equal(&a->cfa, &b->cfa) && a->args_size == b->args_size &&
           a->ra_state == b->ra_state && find_changed_column(a, b, 0) == CFI_COLUMNS;
}

static void encode_advance(RowEncoder *encoder, uint64_t address)
{
    const uint64_t delta = address - encoder->location;
    encoder->location = address;
    if (delta > MAX_INLINE_OPERAND) {
        const unsigned size_log2 = delta > UINT16_MAX ? 2 : (unsigned)(delta > UINT8_MAX);
        buffer_append_u8(encoder->output, DW_CFA_advance_loc1 + size_log2);
        buffer_append_uint(encoder->output, delta, 1U << size_log2, encoder->image->big_endian);
    } else if (delta) {
        buffer_append_u8(encoder->output, DW_CFA_advance_loc | delta);
    }
}

static void encode_instruction(ByteBuffer *output, uint8_t opcode, uint64_t operand)
{
    buffer_append_u8(output, opcode);
    buffer_append_uleb(output, operand);
}

static int64_t factor_offset(int64_t offset)
{
    static_assert(ENCODER_DATA_ALIGNMENT == -1);
    return (int64_t)-(uint64_t)offset;
}

static void encode_cfa(ByteBuffer *output, const CfiRule *previous, const CfiRule *cfa)
{
    if (cfa->kind == CFI_UNSET || rules_are_equal(previous, cfa))
        return;
    if (cfa->kind == CFI_VAL_EXPRESSION) {
        encode_instruction(output, DW_CFA_def_cfa_expression, cfa->expression.size);
        buffer_append_bytes(output, cfa->expression);
    } else if (cfa->offset < 0) {
        encode_instruction(output, DW_CFA_def_cfa_sf, cfa->reg);
        buffer_append_sleb(output, factor_offset(cfa->offset));
    } else if (previous->kind == CFI_REGISTER && previous->reg == cfa->reg) {
        encode_instruction(output, DW_CFA_def_cfa_offset, (uint64_t)cfa->offset);
    } else {
        encode_instruction(output, DW_CFA_def_cfa, cfa->reg);
        buffer_append_uleb(output, (uint64_t)cfa->offset);
    }
}

/* The inverse of Arch.get_canonical_column. */
static unsigned get_dwarf_number(const Image *image, unsigned column)
{
    for (unsigned i = 0; image->arch->get_canonical_column && i < ALIAS_COLUMN_COUNT; i++)
        if (image->arch->get_canonical_column(FIRST_ALIAS_COLUMN + i, image->big_endian) == column)
            return FIRST_ALIAS_COLUMN + i;
    return column;
}

static void encode_rule(ByteBuffer *output, unsigned number, const CfiRule *rule)
{
    switch (rule->kind) {
    case CFI_UNSET: /* unwinders disagree on DW_CFA_restore if the CIE has a rule */
    case CFI_SAME_VALUE:
        encode_instruction(output, DW_CFA_same_value, number);
        break;
    case CFI_UNDEFINED:
        encode_instruction(output, DW_CFA_undefined, number);
        break;
    case CFI_REGISTER:
        encode_instruction(output, DW_CFA_register, number);
        buffer_append_uleb(output, rule->reg);
        break;
    case CFI_EXPRESSION:
    case CFI_VAL_EXPRESSION:
        encode_instruction(output,
                           rule->kind == CFI_EXPRESSION ? DW_CFA_expression : DW_CFA_val_expression,
                           number);
        buffer_append_uleb(output, rule->expression.size);
        buffer_append_bytes(output, rule->expression);
        break;
    case CFI_OFFSET:
    case CFI_VAL_OFFSET:
        if (rule->kind == CFI_OFFSET && rule->offset <= 0 && number <= MAX_INLINE_OPERAND) {
            encode_instruction(output, (uint8_t)(DW_CFA_offset | number),
                               (uint64_t)factor_offset(rule->offset));
            break;
        }
        encode_instruction(
            output, rule->kind == CFI_OFFSET ? DW_CFA_offset_extended_sf : DW_CFA_val_offset_sf,
            number);
        buffer_append_sleb(output, factor_offset(rule->offset));
        break;
    }
}

void row_encoder_add(RowEncoder *encoder, uint64_t address, const CfiRow *row)
{
    CfiRow *previous = &encoder->row;
    if (rows_are_equal(previous, row))
        return;
    encode_advance(encoder, address);
    encode_cfa(encoder->output, &previous->cfa, &row->cfa);
    if (row->cfa.kind != CFI_UNSET)
        previous->cfa = row->cfa;
    for (unsigned column = 0; (column = find_changed_column(previous, row, column)) < CFI_COLUMNS;
         column++) {
        encode_rule(encoder->output, get_dwarf_number(encoder->image, column),
                    &row->registers[column]);
        row_set_rule(previous, column, row->registers[column]);
    }
    if (row->args_size != previous->args_size)
        encode_instruction(encoder->output, DW_CFA_GNU_args_size, row->args_size);
    if (row->ra_state != previous->ra_state)
        buffer_append_u8(encoder->output, DW_CFA_AARCH64_negate_ra_state);
    previous->args_size = row->args_size;
    previous->ra_state = row->ra_state;
}

void row_encoder_start(RowEncoder *encoder, const Image *image, uint64_t address,
                       ByteBuffer *output)
{
    encoder->image = image;
    encoder->output = output;
    encoder->location = address;
    row_init_entry(&encoder->row, image->arch->abi);
}

void encode_initial_instructions(const Image *image, ByteBuffer *output)
{
    RowEncoder encoder = {.image = image, .output = output};
    CfiRow row;
    row_init_entry(&row, image->arch->abi);
    row_encoder_add(&encoder, 0, &row);
}

void encode_outermost_row(const Image *image, ByteBuffer *output)
{
    const Abi *abi = image->arch->abi;
    encode_instruction(output, DW_CFA_undefined, abi->registers[abi->return_address].column);
}
