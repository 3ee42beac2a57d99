/* Each test runs for every version, byte order, offset size and address size. */
#include "../testing.h"

#include "builder.h"
#include "dwarf/aranges.h"
#include "dwarf/ranges.h"
#include "dwarf/scan.h"

#include <dwarf.h>

enum {
    ROOT = 1,
    FUNCTION,
    INDIRECT,
    NESTING,
};

static void for_each_format(void (*check)(Builder *))
{
    for (unsigned i = 0; i < 32; i++) {
        Builder builder = {.format = {(uint16_t)(2 + i / 8), i & 1 ? 8 : 4, i & 2 ? 8 : 4}};
        builder.image = (Image){.address_size = builder.format.address_size, .big_endian = i & 4};
        check(&builder);
        builder_deinit(&builder);
    }
}

static size_t begin_unit(Builder *b)
{
    const uint8_t offset_form = b->format.version >= 4       ? DW_FORM_sec_offset
                                : b->format.offset_size == 8 ? DW_FORM_data8
                                                             : DW_FORM_data4;
    b->current = DEBUG_ABBREV;
    PUT(b, ROOT, DW_TAG_compile_unit, 1, DW_AT_name, DW_FORM_string, DW_AT_low_pc, DW_FORM_addr,
        DW_AT_stmt_list, offset_form, 0, 0);
    PUT(b, FUNCTION, DW_TAG_subprogram, 0, DW_AT_ranges, offset_form, DW_AT_type, DW_FORM_ref_addr,
        0, 0);
    PUT(b, INDIRECT, DW_TAG_base_type, 0, DW_AT_byte_size, DW_FORM_indirect, 0, 0);
    PUT(b, NESTING, DW_TAG_namespace, 1, 0, 0, 0);

    const size_t start = begin_contribution(b, DEBUG_INFO);
    put_uint(b, 2, b->format.version);
    if (b->format.version >= 5)
        PUT(b, DW_UT_compile, b->format.address_size);
    put_offset(b, 0);
    if (b->format.version < 5)
        PUT(b, b->format.address_size);
    PUT(b, ROOT, 'u', 0);
    put_address(b, 0x1000);
    put_offset(b, 0);
    return start;
}

static void put_range_list(Builder *b)
{
    if (b->format.version >= 5) {
        b->current = DEBUG_RNGLISTS;
        PUT(b, DW_RLE_offset_pair, 1, 2, DW_RLE_base_address);
        put_address(b, 0x2000);
        PUT(b, DW_RLE_offset_pair, 3, 4, DW_RLE_end_of_list);
        return;
    }
    b->current = DEBUG_RANGES;
    const uint64_t words[] = {1, 2, UINT64_MAX, 0x2000, 3, 4, 0, 0};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        put_address(b, words[i]);
}

static void check_dies(Builder *b)
{
    const size_t start = begin_unit(b), type = get_offset(b);
    PUT(b, INDIRECT, DW_FORM_data2, 0, 0, FUNCTION);
    put_offset(b, 0);
    put_uint(b, b->format.version == 2 ? b->format.address_size : b->format.offset_size, type);
    PUT(b, 0);
    end_length(b, start);
    put_range_list(b);

    const DebugInfo *info = builder_read(b);
    assert_true(info->is_complete && info->units.count == 1);
    assert_string_equal(info->units.items[0].name, "u");
    DieScan scan = {};
    ParseErrors errors = {};
    assert_true(die_scan_unit(&scan, info->units.items, (ScopeBatchCallback){}, &errors));
    assert_int_equal(errors.list.count + scan.references.count, 0);
    assert_true(scan.scopes.count == 1 && scan.ranges.count == 2);
    assert_true(range_equals(scan.ranges.items[0], (Range){0x1001, 0x1002}));
    assert_true(range_equals(scan.ranges.items[1], (Range){0x2003, 0x2004}));
    die_scan_deinit(&scan);
}

static void check_nesting_limit(Builder *b)
{
    const size_t start = begin_unit(b);
    for (int i = 0; i < MAX_DIE_DEPTH; i++)
        PUT(b, NESTING);
    end_length(b, start);
    DieScan scan = {};
    ParseErrors errors = {};
    assert_false(
        die_scan_unit(&scan, builder_read(b)->units.items, (ScopeBatchCallback){}, &errors));
    assert_true(errors.list.count == 1 && errors.list.items[0].kind == PARSE_ERROR_LIMIT);
    parse_errors_deinit(&errors);
    die_scan_deinit(&scan);
}

static void put_line_header(Builder *b)
{
    put_uint(b, 2, b->format.version);
    if (b->format.version >= 5)
        PUT(b, b->format.address_size, 0);
    const size_t fields = put_offset(b, 0);
    PUT(b, 4);
    if (b->format.version >= 4)
        PUT(b, 1);
    PUT(b, 1, (uint8_t)-5, 14, 13, 0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1);
    if (b->format.version >= 5) {
        PUT(b, 1, DW_LNCT_path, DW_FORM_string, 2, '/', 0, 'd', 0);
        PUT(b, 2, DW_LNCT_path, DW_FORM_string, DW_LNCT_directory_index, DW_FORM_udata, 2);
        PUT(b, 'u', 0, 0, 'f', 0, 1);
    } else {
        PUT(b, 'd', 0, 0, 'f', 0, 1, 0, 0, 0);
    }
    end_length(b, fields);
}

static void check_lines(Builder *b)
{
    end_length(b, begin_unit(b));
    const size_t start = begin_contribution(b, DEBUG_LINE);
    put_line_header(b);
    PUT(b, 0, (uint8_t)(1 + b->format.address_size), DW_LNE_set_address);
    put_address(b, 0x1000);
    /* Two instructions and three lines on; 17 instructions; then 6 bytes. */
    PUT(b, DW_LNS_set_prologue_end, 13 + 2 * 14 + 5 + 3, DW_LNS_const_add_pc, DW_LNS_copy,
        DW_LNS_fixed_advance_pc);
    put_uint(b, 2, 6);
    PUT(b, 0, 1, DW_LNE_end_sequence);
    end_length(b, start);

    const LineHeader *header = builder_read(b)->units.items[0].lines;
    assert_true(header && header->is_usable);
    LineProgram program;
    LineSequence sequence = {};
    line_program_init(&program, header);
    assert_true(line_program_next_sequence(&program, &sequence) && sequence.is_terminated);
    assert_int_equal(sequence.rows.count, 3);
    const LineRow *rows = sequence.rows.items;
    assert_true(rows[0].address == 0x1008 && rows[0].line == 4 && rows[0].is_prologue_end);
    assert_true(rows[1].address == 0x1008 + 17 * 4 && !rows[1].is_prologue_end);
    assert_int_equal(rows[2].address, rows[1].address + 6);
    assert_false(line_program_next_sequence(&program, &sequence));

    LineFiles files = {};
    line_header_read_files(header, &files);
    AUTO_FREE char *path = line_file_build_path(&files.items[1], "/top");
    assert_string_equal(path, "/top/d/f");
    vec_free(&files);
    vec_free(&sequence.rows);
}

static void check_aranges(Builder *b)
{
    const size_t start = begin_contribution(b, DEBUG_ARANGES);
    put_uint(b, 2, 2);
    put_offset(b, 0x77);
    PUT(b, b->format.address_size, 0);
    while (get_offset(b) % (2U * b->format.address_size) != 0)
        PUT(b, 0);
    const uint64_t words[] = {0, 0, 0x1000, 0x20, 0, 0};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        put_address(b, words[i]);
    end_length(b, start);

    Aranges aranges;
    ParseErrors errors = {};
    aranges_read(&aranges, &builder_read(b)->file, &errors);
    assert_true(aranges.is_complete && aranges.sets.count == 1 && aranges.tuples.count == 1);
    assert_int_equal(aranges.sets.items[0].unit_offset, 0x77);
    assert_int_not_equal(aranges.sets.items[0].early_terminator, NO_OFFSET);
    assert_true(range_equals(aranges.tuples.items[0].code, (Range){0x1000, 0x1020}));
    aranges_deinit(&aranges);
}

#define FORMAT_TEST(name, check)                                                                   \
    static void name(void **state)                                                                 \
    {                                                                                              \
        (void)state;                                                                               \
        for_each_format(check);                                                                    \
    }

FORMAT_TEST(dies_references_and_range_lists, check_dies)
FORMAT_TEST(nesting_past_the_limit_is_rejected, check_nesting_limit)
FORMAT_TEST(line_headers_and_programs, check_lines)
FORMAT_TEST(aranges_are_read_past_an_early_terminator, check_aranges)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dies_references_and_range_lists),
        cmocka_unit_test(nesting_past_the_limit_is_rejected),
        cmocka_unit_test(line_headers_and_programs),
        cmocka_unit_test(aranges_are_read_past_an_early_terminator),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
