#include "builder.h"
#include "dwarf/cfi.h"

constexpr int START = 0x1000;
constexpr uint8_t STEP = DW_CFA_advance_loc | 1;

typedef struct {
    Builder builder;
    FrameTable table;
    CfiReader reader;
} RowFixture;

static void open_rows(RowFixture *rows, uint16_t machine, uint64_t size, Bytes instructions)
{
    *rows = (RowFixture){.builder.kind = FRAME_DEBUG};
    put_fde(&rows->builder, put_default_cie(&rows->builder), range_from_size(START, size),
            instructions);
    FrameSection section = get_section(&rows->builder);
    section.arch = arch_find(machine, 8);
    frame_table_read(&rows->table, &section);
    cfi_start_fde(&rows->reader, rows->table.fdes.items);
}

static void close_rows(RowFixture *rows)
{
    cfi_deinit(&rows->reader);
    free_fixture(&rows->table, &rows->builder);
}

static void rows_cover_the_fde_contiguously(void **state)
{
    (void)state;
    RowFixture rows;
    open_rows(&rows, EM_X86_64, 16,
              BYTES(STEP, DW_CFA_def_cfa_offset, 16, DW_CFA_advance_loc, DW_CFA_offset | 6, 2,
                    DW_CFA_advance_loc1, 3, DW_CFA_def_cfa_register, 6, DW_CFA_GNU_args_size, 32,
                    DW_CFA_advance_loc2, 0, 1, DW_CFA_def_cfa, 7, 8));
    const CfiRow *row = &rows.reader.row;
    assert_true(cfi_next_row(&rows.reader));
    assert_range(row->code, START, START + 1);
    assert_int_equal(row->changed.words[0], 1 << 16);
    assert_true(cfi_next_row(&rows.reader));
    assert_range(row->code, START + 1, START + 4);
    assert_int_equal(row->changed.words[0], 1 << 6);
    assert_int_equal(row->registers[6].offset, -16);
    assert_true(cfi_next_row(&rows.reader));
    assert_range(row->code, START + 4, START + 16);
    assert_true(row->cfa.reg == 6 && row->cfa.offset == 16 && row->args_size == 32);
    assert_false(cfi_next_row(&rows.reader));
    assert_null(rows.reader.cursor.error);

    assert_int_equal(cfi_seek_row(&rows.reader, START + 15)->cfa.reg, 6);
    assert_int_equal(cfi_seek_row(&rows.reader, START)->cfa.offset, 8);
    assert_null(cfi_seek_row(&rows.reader, START + 16));
    assert_null(cfi_seek_row(&rows.reader, START - 1));
    close_rows(&rows);
}

static void reads_each_kind_of_rule(void **state)
{
    (void)state;
    RowFixture rows;
    open_rows(&rows, EM_X86_64, 4,
              BYTES(DW_CFA_undefined, 0, DW_CFA_same_value, 1, DW_CFA_register, 2, 9,
                    DW_CFA_offset_extended_sf, 3, 0x7f, DW_CFA_val_offset, 4, 2, DW_CFA_expression,
                    5, 1, DW_OP_nop, DW_CFA_val_expression, 72, 2, DW_OP_nop, DW_OP_nop,
                    DW_CFA_GNU_negative_offset_extended, 8, 3, DW_CFA_undefined, 0x88, 0x02,
                    DW_CFA_def_cfa_expression, 1, DW_OP_lit0, DW_CFA_undefined, 16, STEP,
                    DW_CFA_restore | 16, DW_CFA_restore_extended, 72));
    assert_non_null(cfi_seek_row(&rows.reader, START));
    const CfiRow *row = &rows.reader.row;
    const CfiRule *rules = row->registers;
    assert_true(rules[0].kind == CFI_UNDEFINED && rules[1].kind == CFI_SAME_VALUE);
    assert_true(rules[2].kind == CFI_REGISTER && rules[2].reg == 9);
    assert_true(rules[3].kind == CFI_OFFSET && rules[3].offset == 8);
    assert_true(rules[4].kind == CFI_VAL_OFFSET && rules[4].offset == -16);
    assert_true(rules[5].kind == CFI_EXPRESSION && rules[5].expression.size == 1);
    assert_true(rules[72].kind == CFI_VAL_EXPRESSION && cfi_has_column(&row->with_rule, 72));
    assert_true(rules[8].kind == CFI_OFFSET && rules[8].offset == 24);
    assert_int_equal(cfi_get_rule(row, 264).kind, CFI_UNSET);
    assert_int_equal(row->cfa.kind, CFI_VAL_EXPRESSION);

    assert_ptr_equal(cfi_seek_row(&rows.reader, START + 1), row);
    assert_true(rules[16].kind == CFI_OFFSET && rules[16].offset == -8);
    assert_false(cfi_has_column(&row->with_rule, 72));
    close_rows(&rows);
}

static void restores_nested_states(void **state)
{
    (void)state;
    constexpr int DEPTH = 50000;
    Builder program = {};
    for (unsigned i = 0; i < DEPTH; i++)
        put_bytes(&program, BYTES(DW_CFA_remember_state, DW_CFA_def_cfa_offset, i % 100,
                                  DW_CFA_offset | 3, i % 90, DW_CFA_AARCH64_negate_ra_state, STEP));
    for (unsigned i = 0; i < DEPTH; i++)
        put_bytes(&program, BYTES(DW_CFA_restore_state, STEP));
    RowFixture rows;
    open_rows(&rows, EM_AARCH64, 2 * DEPTH, (Bytes){program.data.items, program.data.count});
    for (unsigned offset = 0; offset < 2 * DEPTH - 1; offset++) {
        const unsigned level = offset < DEPTH ? offset : 2 * DEPTH - 2 - offset;
        const CfiRow *row = cfi_seek_row(&rows.reader, START + offset);
        assert_int_equal(row->cfa.offset, level % 100);
        assert_int_equal(row->registers[3].offset, -8 * (int64_t)(level % 90));
        assert_int_equal(row->ra_state, level % 2 == 0);
    }
    assert_int_equal(cfi_seek_row(&rows.reader, START + 2 * DEPTH - 1)->registers[3].kind,
                     CFI_UNSET);
    close_rows(&rows);
    vec_free(&program.data);
}

static void reports_offset_of_invalid_instruction(void **state)
{
    (void)state;
    const Bytes programs[] = {
        BYTES(STEP, 0x3f),
        BYTES(STEP, DW_CFA_restore_state),
        BYTES(STEP, DW_CFA_AARCH64_negate_ra_state),
        BYTES(STEP, DW_CFA_def_cfa_expression, 100),
        BYTES(STEP, DW_CFA_set_loc, 1, 0, 0, 0, 0, 0, 0, 0),
        BYTES(DW_CFA_advance_loc | 60, 0x3f),
    };
    for (size_t i = 0; i < COUNT_OF(programs); i++) {
        RowFixture rows;
        open_rows(&rows, EM_X86_64, 16, programs[i]);
        const uint64_t first = cursor_get_offset(&rows.reader.cursor);
        assert_true(cfi_next_row(&rows.reader));
        assert_false(cfi_next_row(&rows.reader));
        assert_non_null(rows.reader.cursor.error);
        assert_int_equal(rows.reader.cursor.error_offset, first + 1);
        close_rows(&rows);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rows_cover_the_fde_contiguously),
        cmocka_unit_test(reads_each_kind_of_rule),
        cmocka_unit_test(restores_nested_states),
        cmocka_unit_test(reports_offset_of_invalid_instruction),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
