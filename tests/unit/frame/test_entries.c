#include "builder.h"

static void reads_every_form_of_entry(void **state)
{
    (void)state;
    for (unsigned form = 0; form < 8; form++) {
        Builder builder = {.kind = form & 1 ? FRAME_DEBUG : FRAME_EH,
                           .big_endian = form & 2,
                           .is_dwarf64 = form & 4};
        const size_t cies[] = {
            put_cie(&builder, BYTES(1, 0, 4, 0x78, 0x90)),
            put_cie(&builder, BYTES(3, 0, 4, 0x78, 0x90, 0x01)),
            put_cie(&builder, BYTES(4, 0, 8, 0, 4, 0x78, 0x90, 0x01)),
        };
        for (size_t i = 0; i < COUNT_OF(cies); i++)
            put_fde(&builder, cies[i], range_from_size(0x1000 * (i + 1), 0x20), BYTES(DW_CFA_nop));
        FrameTable table;
        read_frame_table(&table, &builder);
        assert_int_equal(table.invalid_entries.count, 0);
        assert_int_equal(table.fdes.count, COUNT_OF(cies));
        for (size_t i = 0; i < COUNT_OF(cies); i++) {
            const Fde *fde = &table.fdes.items[i];
            assert_range(fde->code, 0x1000 * (i + 1), 0x1000 * (i + 1) + 0x20);
            assert_int_equal(fde->cie->offset, cies[i]);
            assert_int_equal(fde->cie->code_alignment, 4);
            assert_int_equal(fde->cie->data_alignment, -8);
            assert_int_equal(fde->cie->return_column, 0x90);
        }
        free_fixture(&table, &builder);
    }
}

static void decodes_each_pointer_encoding(void **state)
{
    (void)state;
    const uint64_t field = SECTION_ADDRESS + 28; /* past the CIE, a length and a CIE pointer */
    const struct {
        uint8_t encoding;
        Bytes start_and_size;
        uint64_t start;
    } cases[] = {
        {DW_EH_PE_udata2, BYTES(0xfe, 0xff, 9, 0), 0xfffe},
        {DW_EH_PE_udata4, BYTES(0, 0, 0, 0x80, 9, 0, 0, 0), 0x80000000},
        {DW_EH_PE_uleb128, BYTES(0x80, 0x20, 9), 0x1000},
        {DW_EH_PE_pcrel | DW_EH_PE_sleb128, BYTES(0x7e, 9), field - 2},
        {DW_EH_PE_pcrel | DW_EH_PE_sdata2, BYTES(0xfe, 0xff, 9, 0), field - 2},
        {DW_EH_PE_pcrel | DW_EH_PE_sdata4, BYTES(0, 0, 0, 0, 9, 0, 0, 0), 0},
        {DW_EH_PE_datarel | DW_EH_PE_udata2, BYTES(1, 0, 9, 0), 0x501},
        {DW_EH_PE_aligned, BYTES(7, 7, 7, 7, 5, 0, 0, 0, 0, 0, 0, 0, 9, 0, 0, 0, 0, 0, 0, 0), 5},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Builder builder = {.kind = FRAME_EH};
        const size_t cie =
            put_cie(&builder, BYTES(1, 'z', 'R', 0, 1, 0x78, 16, 1, cases[i].encoding));
        const size_t fde = begin_fde(&builder, cie);
        put_bytes(&builder, cases[i].start_and_size);
        put_uint(&builder, 0, 1);
        end_entry(&builder, fde);
        FrameTable table;
        read_frame_table(&table, &builder);
        assert_int_equal(table.fdes.count, 1);
        assert_range(table.fdes.items[0].code, cases[i].start, cases[i].start + 9);
        free_fixture(&table, &builder);
    }
}

static void reads_augmentations(void **state)
{
    (void)state;
    Builder builder = {.kind = FRAME_EH};
    const uint8_t udata2 = DW_EH_PE_udata2;
    const size_t cie =
        put_cie(&builder, BYTES(1, 'z', 'P', 'L', 'R', 'B', 'S', '?', 0, 1, 0x78, 16, 6,
                                DW_EH_PE_indirect | udata2, 0x34, 0x12, udata2, udata2, 0xff));
    const size_t fde = begin_fde(&builder, cie);
    put_bytes(&builder, BYTES(0, 0x10, 8, 0, 2, 0x78, 0x56, DW_CFA_remember_state));
    end_entry(&builder, fde);
    FrameTable table;
    read_frame_table(&table, &builder);
    assert_int_equal(table.fdes.count, 1);
    const Fde *found = table.fdes.items;
    assert_int_equal(found->cie->personality, 0x1234);
    assert_true(found->cie->personality_is_indirect && found->cie->is_signal_frame);
    assert_int_equal(found->lsda, 0x5678);
    assert_int_equal(found->instructions.data[0], DW_CFA_remember_state);
    free_fixture(&table, &builder);
}

static void reports_invalid_cie_but_not_its_fdes(void **state)
{
    (void)state;
    const Bytes bodies[] = {
        BYTES(2, 0, 1, 0x78, 16),
        BYTES(1, '?', 0, 1, 0x78, 16),
        BYTES(1, 0, 0, 0x78, 16),
        BYTES(4, 0, 3, 0, 1, 0x78, 16),
        BYTES(1, 'z', 'R', 0, 1, 0x78, 16, 1, 0x0f),
        BYTES(1, 0, 1, 0x78, 16, 0x3f),
        BYTES(1, 0, 1, 0x78, 16, DW_CFA_advance_loc | 1),
    };
    for (size_t i = 0; i < COUNT_OF(bodies); i++) {
        Builder builder = {.kind = FRAME_EH};
        const size_t invalid = put_cie(&builder, bodies[i]);
        put_fde(&builder, invalid, (Range){0x1000, 0x1010}, BYTES(0));
        put_fde(&builder, put_default_cie(&builder), (Range){0x2000, 0x2010}, BYTES(0));
        FrameTable table;
        read_frame_table(&table, &builder);
        assert_int_equal(table.fdes.count, 1);
        assert_int_equal(table.invalid_entries.count, 2);
        assert_true(table.invalid_entries.items[0].is_cie &&
                    table.invalid_entries.items[0].error_message);
        assert_null(table.invalid_entries.items[1].error_message);
        free_fixture(&table, &builder);
    }
}

static void continues_after_a_terminator(void **state)
{
    (void)state;
    Builder builder = {.kind = FRAME_EH};
    const size_t cie = put_default_cie(&builder);
    const size_t terminator_offset = builder.data.count;
    put_uint(&builder, 0, 8);
    const size_t fde = put_fde(&builder, cie, (Range){0x1000, 0x1010}, BYTES(0));
    put_uint(&builder, 0, 4);
    FrameTable table;
    read_frame_table(&table, &builder);
    assert_int_equal(table.invalid_entries.count, 0);
    assert_int_equal(table.terminators.count, 2);
    assert_int_equal(table.terminators.items[0].offset, terminator_offset);
    assert_non_null(frame_table_find_fde(&table, fde));
    assert_null(frame_table_find_fde(&table, fde + 4));
    free_fixture(&table, &builder);
}

static void corrupt_length_or_pointer_invalidates_one_fde(void **state)
{
    (void)state;
    constexpr int COUNT = 12;
    constexpr int SIZE = 28;
    uint64_t seed = 1;
    for (unsigned iteration = 0; iteration < 4000; iteration++) {
        Builder builder = {.kind = FRAME_EH};
        const size_t cie = put_default_cie(&builder), first = builder.data.count;
        for (size_t i = 1; i <= COUNT; i++)
            put_fde(&builder, cie, range_from_size(0x1000 * i, 0x41), BYTES(0x41, 0x0e, 16, 0x41));
        put_uint(&builder, 0, 4);

        const size_t corrupted_index = generate_random_below(&seed, COUNT - 1),
                     offset = first + corrupted_index * SIZE;
        const bool is_length = iteration % 2;
        const uint64_t original = is_length ? SIZE - 4 : offset + 4;
        const uint64_t corrupted = generate_random_below(&seed, iteration % 3 ? 400 : UINT32_MAX);
        if (corrupted != original) {
            patch_uint(&builder, offset + (is_length ? 0 : 4), corrupted, 4);
            FrameTable table;
            read_frame_table(&table, &builder);
            assert_int_equal(table.fdes.count, COUNT - 1);
            assert_int_equal(table.invalid_entries.count, 1);
            assert_int_equal(table.invalid_entries.items[0].bytes.start, offset);
            assert_non_null(table.invalid_entries.items[0].error_message);
            frame_table_deinit(&table);
        }
        vec_free(&builder.data);
    }
}

static void detects_every_truncated_entry(void **state)
{
    (void)state;
    Builder builder = {.kind = FRAME_DEBUG};
    const size_t fde = put_fde(&builder, put_default_cie(&builder), (Range){16, 32}, BYTES(0x41));
    while (--builder.data.count > fde) {
        FrameTable table;
        read_frame_table(&table, &builder);
        assert_int_equal(table.fdes.count, 0);
        assert_int_equal(table.invalid_entries.count, 1);
        assert_int_equal(table.invalid_entries.items[0].bytes.start, fde);
        frame_table_deinit(&table);
    }
    vec_free(&builder.data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_every_form_of_entry),
        cmocka_unit_test(decodes_each_pointer_encoding),
        cmocka_unit_test(reads_augmentations),
        cmocka_unit_test(reports_invalid_cie_but_not_its_fdes),
        cmocka_unit_test(continues_after_a_terminator),
        cmocka_unit_test(corrupt_length_or_pointer_invalidates_one_fde),
        cmocka_unit_test(detects_every_truncated_entry),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
