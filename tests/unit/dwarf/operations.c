#include "../testing.h"

#include "base/memory.h"
#include "dwarf/operation.h"

#define BYTES(...) ((Bytes){(const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__})})

static const UnitFormat dwarf5_format = {.version = 5, .address_size = 8, .offset_size = 4};

/* Decodes an `expression` of one operation. Every proper prefix must give OP_TRUNCATED. */
static DwarfOp decode_single_op(Bytes expression, UnitFormat format, bool big_endian)
{
    DwarfOp op, end;
    for (size_t size = 1; size < expression.size; size++) {
        OpReader reader = op_reader_open((Bytes){expression.data, size}, format, big_endian);
        assert_int_equal(op_read_next(&reader, &op), OP_TRUNCATED);
    }
    OpReader reader = op_reader_open(expression, format, big_endian);
    assert_int_equal(op_read_next(&reader, &op), OP_READ);
    assert_int_equal(op_read_next(&reader, &end), OP_END);
    return op;
}

static void decodes_operands(void **state)
{
    (void)state;
    const struct {
        Bytes bytes;
        uint8_t code;
        int64_t number, offset;
        size_t block_size;
        uint64_t die;
    } cases[] = {
        {BYTES(DW_OP_plus), .code = DW_OP_plus},
        {BYTES(DW_OP_lit31), DW_OP_constu, .number = 31},
        {BYTES(DW_OP_const1u, 0xff), DW_OP_constu, .number = 255},
        {BYTES(DW_OP_const2s, 0xf8, 0xff), DW_OP_consts, .number = -8},
        {BYTES(DW_OP_consts, 0x78), DW_OP_consts, .number = -8},
        {BYTES(DW_OP_reg5), DW_OP_regx, .number = 5},
        {BYTES(DW_OP_regx, 0x80, 1), DW_OP_regx, .number = 128},
        {BYTES(DW_OP_breg31, 0x7f), DW_OP_bregx, .number = 31, .offset = -1},
        {BYTES(DW_OP_bregx, 40, 8), DW_OP_bregx, .number = 40, .offset = 8},
        {BYTES(DW_OP_fbreg, 0x70), DW_OP_fbreg, .offset = -16},
        {BYTES(DW_OP_bit_piece, 3, 0x40), DW_OP_bit_piece, .number = 3, .offset = 64},
        {BYTES(DW_OP_skip, 0xfd, 0xff), DW_OP_skip, .offset = -3},
        {BYTES(DW_OP_GNU_addr_index, 2), DW_OP_addrx, .number = 2},
        {BYTES(DW_OP_GNU_entry_value, 1, DW_OP_reg5), DW_OP_entry_value, .block_size = 1},
        {BYTES(DW_OP_call2, 0x34, 0x12), DW_OP_call2, .die = 0x1234},
        {BYTES(DW_OP_implicit_pointer, 9, 0, 0, 0, 4), DW_OP_implicit_pointer, .offset = 4,
         .die = 9},
        {BYTES(DW_OP_const_type, 9, 2, 0, 0), DW_OP_const_type, .block_size = 2, .die = 9},
        {BYTES(DW_OP_regval_type, 17, 9), DW_OP_regval_type, .number = 17, .die = 9},
        {BYTES(DW_OP_deref_type, 4, 9), DW_OP_deref_type, .number = 4, .die = 9},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const DwarfOp op = decode_single_op(cases[i].bytes, dwarf5_format, false);
        assert_int_equal(op.code, cases[i].code);
        assert_int_equal(op.number, cases[i].number);
        assert_int_equal(op.offset, cases[i].offset);
        assert_int_equal(op.block.size, cases[i].block_size);
        assert_int_equal(op.die.number, cases[i].die);
    }
}

static void sizes_and_byte_order_follow_the_unit(void **state)
{
    (void)state;
    const UnitFormat dwarf2_format = {.version = 2, .address_size = 2, .offset_size = 4};
    assert_int_equal(decode_single_op(BYTES(DW_OP_addr, 1, 2), dwarf2_format, true).number, 0x102);
    assert_int_equal(decode_single_op(BYTES(DW_OP_call_ref, 1, 2), dwarf2_format, false).die.number,
                     0x201);
    assert_int_equal(
        decode_single_op(BYTES(DW_OP_call_ref, 0, 0, 1, 2), dwarf5_format, true).die.number, 0x102);
}

static void unknown_opcode_is_not_truncated(void **state)
{
    (void)state;
    const uint8_t opcodes[] = {0, 0x07, 0xdf, DW_OP_hi_user};
    for (size_t i = 0; i < COUNT_OF(opcodes); i++) {
        const uint8_t expression[] = {opcodes[i]};
        OpReader reader = op_reader_open((Bytes){expression, 1}, dwarf5_format, false);
        DwarfOp op;
        assert_int_equal(op_read_next(&reader, &op), OP_UNKNOWN);
        assert_int_equal(op.code, opcodes[i]);
    }
}

static void simple_expressions_decode_without_references(void **state)
{
    (void)state;
    assert_true(expression_is_simple(BYTES(DW_OP_fbreg, 0x80, 1, DW_OP_lit1, DW_OP_plus)));
    for (unsigned i = 0; i < 1 << 16; i++) {
        const Bytes bytes = BYTES((uint8_t)(i >> 8), (uint8_t)i);
        if (!expression_is_simple(bytes))
            continue;
        OpReader reader = op_reader_open(bytes, dwarf5_format, false);
        DwarfOp op;
        OpStatus status;
        while ((status = op_read_next(&reader, &op)) == OP_READ)
            assert_true(op.die.kind == VALUE_NONE && op.code != DW_OP_addrx &&
                        op.code != DW_OP_constx);
        assert_int_equal(status, OP_END);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(decodes_operands),
        cmocka_unit_test(sizes_and_byte_order_follow_the_unit),
        cmocka_unit_test(unknown_opcode_is_not_truncated),
        cmocka_unit_test(simple_expressions_decode_without_references),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
