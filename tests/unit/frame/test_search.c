#include "builder.h"
#include "dwarf/exidx.h"
#include "dwarf/frame_header.h"

constexpr uint8_t DEFAULT_ENCODING = DW_EH_PE_datarel | DW_EH_PE_sdata4;

static void read_header(FrameHeader *header, Bytes bytes)
{
    const FrameSection section = {.bytes = bytes, .address = SECTION_ADDRESS, .address_size = 8};
    frame_header_read(header, &section);
}

static void detects_tables_that_libgcc_uses(void **state)
{
    (void)state;
    const uint8_t udata2 = DW_EH_PE_udata2, omit = DW_EH_PE_omit;
    const struct {
        Bytes bytes;
        bool is_readable, has_table, is_used;
    } cases[] = {
        {BYTES(1, udata2, udata2, DEFAULT_ENCODING, 0, 9, 1, 0, 1, 0, 0, 0, 2, 0, 0, 0), true, true,
         true},
        {BYTES(1, udata2, udata2, udata2, 0, 9, 1, 0, 1, 0, 2, 0), true, true, false},
        {BYTES(1, udata2, DW_EH_PE_uleb128, DEFAULT_ENCODING, 0, 9, 0), true, true, false},
        {BYTES(1, udata2, omit, omit, 0, 9), true, false, false},
        {BYTES(2, udata2, omit, omit, 0, 9), false, false, false},
        {BYTES(1, udata2, udata2, DEFAULT_ENCODING, 0, 9, 2, 0, 1, 0, 0, 0, 2, 0, 0, 0), false,
         false, false},
        {BYTES(1, udata2, udata2, DW_EH_PE_uleb128, 0, 9, 0, 0), false, false, false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        FrameHeader header;
        read_header(&header, cases[i].bytes);
        assert_int_equal(!header.error, cases[i].is_readable);
        assert_int_equal(header.has_table, cases[i].has_table);
        assert_int_equal(header.libgcc_uses_table, cases[i].is_used);
        frame_header_deinit(&header);
    }
}

static void every_search_of_a_sorted_table_finds_the_last_start(void **state)
{
    (void)state;
    uint64_t seed = 2;
    for (unsigned iteration = 0; iteration < 300; iteration++) {
        FrameHeader header = {};
        ExidxEntries index = {};
        for (uint64_t start = 1, remaining = generate_random_below(&seed, 12); remaining > 0;
             remaining--) {
            start += generate_random_below(&seed, 4);
            vec_push(&header.table, {.start = start});
            vec_push(&index, {.start = start});
        }
        for (uint64_t address = 0; address < 40; address++) {
            size_t count = 0;
            while (count < index.count && index.items[count].start <= address)
                count++;
            const SearchEntry *expected = count ? &header.table.items[count - 1] : nullptr;
            assert_ptr_equal(frame_header_search_libgcc(&header, address), expected);
            assert_ptr_equal(frame_header_search_libunwind(&header, address), expected);
            assert_ptr_equal(exidx_search(&index, address),
                             count ? &index.items[count - 1] : nullptr);
        }
        frame_header_deinit(&header);
        vec_free(&index);
    }
}

static void the_searches_differ_on_an_unsorted_table(void **state)
{
    (void)state;
    const uint8_t udata2 = DW_EH_PE_udata2;
    FrameHeader header;
    read_header(&header, BYTES(1, udata2, udata2, udata2, 0, 9, 3, 0, 90, 0, 1, 0, 10, 0, 2, 0, 20,
                               0, 3, 0));
    assert_int_equal(header.first_unsorted, 1);
    assert_null(frame_header_search_libgcc(&header, 12));
    assert_int_equal(frame_header_search_libunwind(&header, 12)->fde, 2);
    frame_header_deinit(&header);
}

static void reads_each_kind_of_index_entry(void **state)
{
    (void)state;
    const uint32_t words[] = {0x7ffffff1, 1,          0x7ffffff0, 0x80b0b0b0, 0x10,
                              0x100,      0x80000000, 1,          0x10,       0x81b0b0b0};
    const ExidxKind kinds[] = {EXIDX_CANNOT_UNWIND, EXIDX_INLINE, EXIDX_EXTERNAL, EXIDX_MALFORMED,
                               EXIDX_MALFORMED};
    Builder builder = {.big_endian = true};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        put_uint(&builder, words[i], 4);
    const FrameSection section = get_section(&builder);
    ExidxEntries entries = {};
    exidx_read(&section, &entries);
    assert_int_equal(entries.count, COUNT_OF(kinds));
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        assert_int_equal(entries.items[i].kind, kinds[i]);
    assert_int_equal(entries.items[0].start, SECTION_ADDRESS - 16);
    assert_int_equal(entries.items[2].extab, SECTION_ADDRESS + 20 + 0x100);
    vec_free(&entries);
    vec_free(&builder.data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(detects_tables_that_libgcc_uses),
        cmocka_unit_test(every_search_of_a_sorted_table_finds_the_last_start),
        cmocka_unit_test(the_searches_differ_on_an_unsorted_table),
        cmocka_unit_test(reads_each_kind_of_index_entry),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
