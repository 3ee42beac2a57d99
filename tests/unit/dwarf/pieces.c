#include "../testing.h"

#include "dwarf/pieces.h"

static void fast_path_matches_generic_reader(void **state)
{
    (void)state;
    static const uint8_t common_opcodes[] = {
        DW_OP_reg0,  DW_OP_reg31, DW_OP_breg0,       DW_OP_breg31,     DW_OP_fbreg,
        DW_OP_piece, DW_OP_deref, DW_OP_stack_value, DW_OP_GNU_uninit, 8};
    uint64_t seed = 1;
    unsigned simple_count = 0;
    for (unsigned iteration = 0; iteration < 50000; iteration++) {
        const size_t size = generate_random_below(&seed, 7);
        AUTO_FREE uint8_t *bytes = mem_alloc(size, 1);
        for (size_t i = 0; i < size; i++)
            bytes[i] = generate_random_below(&seed, 4)
                           ? common_opcodes[generate_random_below(&seed, sizeof common_opcodes)]
                           : (uint8_t)generate_random_below(&seed, 256);
        Bytes remaining = {bytes, size};
        OpReader reader = op_reader_open(remaining, (UnitFormat){5, 8, 4}, false);
        LocationPiece actual, expected;
        if (!location_read_simple_piece(&remaining, &actual)) {
            assert_int_equal(remaining.size, size);
            continue;
        }
        simple_count++;
        assert_true(location_next_piece(&reader, &expected));
        assert_true(actual.kind == expected.kind && actual.column == expected.column &&
                    actual.offset == expected.offset && actual.is_partial == expected.is_partial &&
                    actual.is_uninitialised == expected.is_uninitialised);
        assert_int_equal(remaining.size, cursor_get_remaining(&reader.cursor));
    }
    assert_true(simple_count > 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fast_path_matches_generic_reader),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
