#include "../testing.h"

#include "builder.h"
#include "dwarf/location_list.h"

/* Each entry's expression is one byte, its number in the list. */
static void put_expression(Builder *b, uint8_t number)
{
    put_uint(b, b->format.version >= 5 ? 1 : 2, 1);
    PUT(b, number);
}

static void put_pair(Builder *b, uint64_t start, uint64_t end)
{
    put_address(b, start);
    put_address(b, end);
}

/*
 * Reads the list in a unit with the base 0x1000, and 0x5000 and 0x6000 in .debug_addr. An expected
 * range of zeros stands for the default entry. Returns the list's error.
 */
static const char *expect_entries(Builder *b, bool is_split, const Range *ranges, size_t count)
{
    b->current = DEBUG_ADDR;
    put_pair(b, 0x5000, 0x6000);
    builder_read(b);
    b->info.file.is_split = is_split;
    const DwarfUnit unit = {.file = &b->info.file,
                            .header.format = b->format,
                            .base_address = 0x1000,
                            .addresses = {.count = 2,
                                          .entry_size = b->format.address_size,
                                          .entries = b->info.file.sections[DEBUG_ADDR].bytes}};
    const FormValue offset = {.kind = VALUE_SECTION_OFFSET};
    LocationList list =
        location_list_open(&unit, dwarf_unit_find_location_list(&unit, offset).cursor);
    LocationEntry entry;
    for (size_t i = 0; i < count; i++) {
        assert_true(location_list_next(&list, &entry));
        assert_int_equal(entry.code.start, ranges[i].start);
        assert_int_equal(entry.code.end, ranges[i].end);
        assert_int_equal(entry.is_default, ranges[i].end == 0);
        assert_int_equal(entry.expression.size, 1);
        assert_memory_equal(entry.expression.data, &(uint8_t){(uint8_t)i}, 1);
    }
    assert_false(location_list_next(&list, &entry));
    return list.cursor.error;
}

static void check_pairs(Builder *b)
{
    const uint64_t all_ones = get_address_mask(b->format.address_size);
    put_pair(b, 0, 2);
    put_expression(b, 0);
    put_pair(b, all_ones, 0x2000);
    put_pair(b, 3, 4);
    put_expression(b, 1);
    put_pair(b, all_ones, all_ones);
    put_pair(b, 3, 4);
    put_expression(b, 2);
    put_pair(b, 0, 0);
    const Range ranges[] = {{0x1000, 0x1002}, {0x2003, 0x2004}, {all_ones, all_ones}};
    assert_null(expect_entries(b, false, ranges, COUNT_OF(ranges)));
}

static void check_gnu_split(Builder *b)
{
    PUT(b, DW_LLE_startx_length, 1);
    put_uint(b, 4, 0x180);
    put_expression(b, 0);
    PUT(b, DW_LLE_startx_endx, 0, 1);
    put_expression(b, 1);
    PUT(b, DW_LLE_end_of_list);
    assert_null(expect_entries(b, true, (Range[]){{0x6000, 0x6180}, {0x5000, 0x6000}}, 2));
}

static void check_kinds(Builder *b)
{
    PUT(b, LLE_GNU_VIEW_PAIR, 1, 2, DW_LLE_offset_pair, 1, 2, 1, 0);
    PUT(b, DW_LLE_base_addressx, 1, DW_LLE_offset_pair, 1, 2, 1, 1);
    PUT(b, DW_LLE_base_address);
    put_address(b, 0x2000);
    PUT(b, DW_LLE_startx_endx, 0, 1, 1, 2);
    PUT(b, DW_LLE_startx_length, 0, 0x80, 1, 1, 3);
    PUT(b, DW_LLE_offset_pair, 3, 4, 1, 4);
    PUT(b, DW_LLE_default_location, 1, 5);
    PUT(b, DW_LLE_start_end);
    put_pair(b, 0x30, 0x40);
    PUT(b, 1, 6, DW_LLE_start_length);
    put_address(b, 0x50);
    PUT(b, 8, 1, 7, DW_LLE_end_of_list);
    const Range ranges[] = {{0x1001, 0x1002}, {0x6001, 0x6002}, {0x5000, 0x6000}, {0x5000, 0x5080},
                            {0x2003, 0x2004}, {0, 0},           {0x30, 0x40},     {0x50, 0x58}};
    assert_null(expect_entries(b, false, ranges, COUNT_OF(ranges)));
}

static void check_bad_index(Builder *b)
{
    PUT(b, DW_LLE_startx_length, 2, 8, 1, 0, DW_LLE_end_of_list);
    assert_ptr_equal(expect_entries(b, false, nullptr, 0), dwarf_bad_address_index);
}

static void check_truncated_list(Builder *b)
{
    PUT(b, DW_LLE_offset_pair, 1, 2, 1, 0, DW_LLE_offset_pair, 3, 4, 2, 1);
    assert_non_null(expect_entries(b, false, (Range[]){{0x1001, 0x1002}}, 1));
}

/* In both byte orders and address sizes. */
static void run_for_each_format(uint16_t version, void (*check)(Builder *))
{
    for (unsigned i = 0; i < 4; i++) {
        Builder builder = {
            .format = {.version = version, .address_size = i & 1 ? 8 : 4, .offset_size = 4},
            .image.big_endian = i & 2,
            .current = version >= 5 ? DEBUG_LOCLISTS : DEBUG_LOC};
        check(&builder);
        builder_deinit(&builder);
    }
}

static void addresses_are_resolved(void **state)
{
    (void)state;
    for (uint16_t version = 2; version <= 4; version++)
        run_for_each_format(version, check_pairs);
    run_for_each_format(4, check_gnu_split);
    run_for_each_format(5, check_kinds);
}

static void invalid_entry_ends_the_list(void **state)
{
    (void)state;
    run_for_each_format(5, check_bad_index);
    run_for_each_format(5, check_truncated_list);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(addresses_are_resolved),
        cmocka_unit_test(invalid_entry_ends_the_list),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
