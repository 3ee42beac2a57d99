#include "../../../src/process/process.h"
#include "builder.h"

static size_t read_no_memory(Target *, uint64_t, void *, size_t)
{
    return 0;
}

static bool is_never_truncated(const Target *, uint64_t)
{
    return false;
}

static UnwindValue evaluate_expression(Bytes expression)
{
    const TargetCallbacks callbacks = {read_no_memory, is_never_truncated, nullptr};
    Target target = {&callbacks, .arch = arch_find(EM_X86_64, 8), .address_size = 8};
    Modules modules = {.target = &target};
    Process process = {.target = &target, .modules = &modules, .abi = target.arch->core};
    const Registers registers = {.values[7] = 0x7000, .known[7] = true, .pc = 0x102b};
    return process_evaluate_expression(&process, &registers, expression, nullptr);
}

static void evaluates_valid_expressions(void **state)
{
    (void)state;
    const struct {
        Bytes expression;
        int64_t value;
    } cases[] = {
        /* The frame address in a PLT entry, after its push. */
        {BYTES(DW_OP_breg7, 8, DW_OP_breg16, 0, DW_OP_lit15, DW_OP_and, DW_OP_lit11, DW_OP_ge,
               DW_OP_lit3, DW_OP_shl, DW_OP_plus),
         0x7010},
        {BYTES(DW_OP_bregx, 7, 0x78, DW_OP_plus_uconst, 1), 0x6ff9},
        {BYTES(DW_OP_const2s, 0xf8, 0xff, DW_OP_const1u, 2, DW_OP_div), -4},
        {BYTES(DW_OP_consts, 0x78, DW_OP_lit1, DW_OP_shra, DW_OP_abs), 4},
        {BYTES(DW_OP_lit1, DW_OP_lit2, DW_OP_lit7, DW_OP_rot, DW_OP_minus, DW_OP_mul), -7},
        {BYTES(DW_OP_lit1, DW_OP_lit5, DW_OP_swap, DW_OP_over, DW_OP_minus), -4},
        {BYTES(DW_OP_lit9, DW_OP_lit1, DW_OP_bra, 1, 0, DW_OP_neg), 9},
        {BYTES(DW_OP_lit9, DW_OP_lit0, DW_OP_bra, 1, 0, DW_OP_neg), -9},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const UnwindValue outcome = evaluate_expression(cases[i].expression);
        assert_int_equal(outcome.error, UNWIND_ERROR_NONE);
        assert_int_equal(outcome.value, cases[i].value);
    }
}

static void reports_evaluation_errors(void **state)
{
    (void)state;
    assert_int_equal(evaluate_expression(BYTES(DW_OP_breg6, 0)).error,
                     UNWIND_ERROR_UNKNOWN_REGISTER);
    assert_int_equal(evaluate_expression(BYTES(DW_OP_breg7, 0, DW_OP_deref)).error,
                     UNWIND_ERROR_UNREADABLE);
    const Bytes invalid[] = {
        BYTES(DW_OP_nop),
        BYTES(DW_OP_lit1, DW_OP_plus),
        BYTES(DW_OP_lit1, DW_OP_lit0, DW_OP_mod),
        BYTES(DW_OP_lit1, DW_OP_skip, 0xfd, 0xff),
        BYTES(DW_OP_lit1, DW_OP_skip, 0xfc, 0xff),
        BYTES(DW_OP_lit1, DW_OP_skip, 9, 0),
        BYTES(DW_OP_lit1, DW_OP_lit1, DW_OP_call_frame_cfa),
    };
    for (size_t i = 0; i < COUNT_OF(invalid); i++)
        assert_int_equal(evaluate_expression(invalid[i]).error, UNWIND_ERROR_MALFORMED_CFI);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(evaluates_valid_expressions),
        cmocka_unit_test(reports_evaluation_errors),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
