/* Data embedded in Thumb code, in little-endian, BE8 and BE32 files. */
#include "../testing.h"
#include "arch/branch_table.h"
#include "base/memory.h"

#include <elf.h>

constexpr uint64_t BASE_ADDRESS = 0x8000;
constexpr uint32_t TABLE_OFFSET = 4;
constexpr size_t CODE_SIZE = 0x400;

typedef struct {
    bool big_endian_code, big_endian_data;
} ByteOrder;

static const ByteOrder byte_orders[] = {
    {false, false}, /* little-endian */
    {false, true},  /* BE8 */
    {true, true},   /* BE32 */
};

static void write_uint(uint8_t *bytes, unsigned size, uint32_t value, bool big_endian)
{
    for (unsigned i = 0; i < size; i++)
        bytes[big_endian ? size - 1 - i : i] = (uint8_t)(value >> 8 * i);
}

static Code make_code(const uint8_t *bytes, size_t size, ByteOrder order)
{
    return (Code){.bytes = {bytes, size},
                  .address = BASE_ADDRESS,
                  .big_endian = order.big_endian_code,
                  .has_swapped_data = order.big_endian_code != order.big_endian_data};
}

typedef struct {
    uint8_t entry_size;
    uint16_t entries[4];
    size_t code_size;
    size_t expected_count;  /* of valid entries */
    uint32_t expected_size; /* of the table, with padding */
} TableCase;

/* Checks the hints, the reader and the data range for a tbb or tbh in every byte order. */
static void check_table(TableCase table)
{
    const Arch *arch = arch_find(EM_ARM, 4);
    for (size_t i = 0; i < COUNT_OF(byte_orders); i++) {
        const ByteOrder order = byte_orders[i];
        uint8_t bytes[CODE_SIZE] = {};
        write_uint(bytes, 2, 0xe8df, order.big_endian_code);
        write_uint(bytes + 2, 2, table.entry_size == 1 ? 0xf003 : 0xf013, order.big_endian_code);
        for (size_t j = 0; j < COUNT_OF(table.entries); j++)
            write_uint(bytes + TABLE_OFFSET + j * table.entry_size, table.entry_size,
                       table.entries[j], order.big_endian_data);
        const Code code = make_code(bytes, table.code_size, order);
        Instruction instruction;
        arch->decode_thumb(&code, 0, &instruction);
        assert_int_equal(arch->read_thumb_hints(&code, &instruction).table_entry_size,
                         table.entry_size);

        BranchTableReader reader = branch_table_open(&code, TABLE_OFFSET, table.entry_size);
        BranchTableEntry entry;
        for (size_t j = 0; j < table.expected_count; j++) {
            assert_true(branch_table_read_entry(&reader, &entry));
            assert_int_equal(entry.offset, TABLE_OFFSET + j * table.entry_size);
            assert_int_equal(entry.target_offset, TABLE_OFFSET + 2 * table.entries[j]);
        }
        /* The end of the table is final, even if a valid entry follows an invalid one. */
        assert_false(branch_table_read_entry(&reader, &entry));
        assert_false(branch_table_read_entry(&reader, &entry));

        const Range range = arch->find_thumb_data(&code, &instruction);
        assert_int_equal(range.start, BASE_ADDRESS + TABLE_OFFSET);
        assert_int_equal(range.end, range.start + table.expected_size);
    }
}

static void test_table_ends_at_lowest_target(void **state)
{
    (void)state;
    check_table((TableCase){1, {9, 1, 5, 5}, CODE_SIZE, 2, 2});
    check_table((TableCase){2, {0x102, 3, 0x20, 0x30}, CODE_SIZE, 3, 6});
}

static void test_odd_tbb_table_includes_padding(void **state)
{
    (void)state;
    check_table((TableCase){1, {2, 7, 4, 0}, CODE_SIZE, 3, 4});
}

static void test_table_ends_at_invalid_target(void **state)
{
    (void)state;
    check_table((TableCase){2, {8, (CODE_SIZE - TABLE_OFFSET) / 2, 8, 8}, CODE_SIZE, 1, 2});
    check_table((TableCase){2, {8, 1, 8, 8}, CODE_SIZE, 1, 2});
}

static void test_truncated_table_is_empty(void **state)
{
    (void)state;
    check_table((TableCase){1, {1}, TABLE_OFFSET, 0, 0});
    check_table((TableCase){2, {1}, TABLE_OFFSET + 1, 0, 0});
}

static void test_table_with_other_base_register_is_ignored(void **state)
{
    (void)state;
    const Arch *arch = arch_find(EM_ARM, 4);
    static const uint8_t bytes[16] = {0xd2, 0xe8, 0x03, 0xf0, 1, 2}; /* tbb [r2, r3] */
    const Code code = make_code(bytes, sizeof bytes, byte_orders[0]);
    Instruction instruction;
    arch->decode_thumb(&code, 0, &instruction);
    assert_int_equal(arch->read_thumb_hints(&code, &instruction).table_entry_size, 0);
}

static void test_literal_uses_data_byte_order(void **state)
{
    (void)state;
    const Arch *arch = arch_find(EM_ARM, 4);
    for (size_t i = 0; i < COUNT_OF(byte_orders); i++) {
        const ByteOrder order = byte_orders[i];
        uint8_t bytes[8];
        write_uint(bytes, 2, 0x4800, order.big_endian_code);     /* ldr r0, [pc, #0] */
        write_uint(bytes + 2, 2, 0x4478, order.big_endian_code); /* add r0, pc */
        write_uint(bytes + 4, 4, 0x1234, order.big_endian_data);
        const Code code = make_code(bytes, sizeof bytes, order);
        Instruction instruction;
        arch->decode_thumb(&code, 2, &instruction);
        assert_int_equal(arch->read_thumb_hints(&code, &instruction).address,
                         BASE_ADDRESS + 6 + 0x1234);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_table_ends_at_lowest_target),
        cmocka_unit_test(test_odd_tbb_table_includes_padding),
        cmocka_unit_test(test_table_ends_at_invalid_target),
        cmocka_unit_test(test_truncated_table_is_empty),
        cmocka_unit_test(test_table_with_other_base_register_is_ignored),
        cmocka_unit_test(test_literal_uses_data_byte_order),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
