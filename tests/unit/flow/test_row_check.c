/* Tests each RowCheckKind, together with correct rows for the same code. */
#include "fixture.h"

static void assert_location(ValueLocation location, ValueLocationKind kind, Register reg,
                            int64_t offset)
{
    assert_int_equal(location.kind, kind);
    assert_int_equal(location.reg, reg);
    assert_int_equal(location.offset, offset);
}

static void test_wrong_cfa(void **state)
{
    Fixture *fixture = *state;
    static const char code[] = "\x50"                 /*  0  push rax */
                               "\xe8\x7a\x00\x00\x00" /*  1  call other_function */
                               "\x58"                 /*  6  pop rax */
                               "\xc3";                /*  7  ret */
    DECODE_X86(fixture, code);
    ANALYZE(fixture, {0, RSP, 8}, {1, RSP, 16}, {7, RSP, 8});
    assert_verified(fixture);
    ANALYZE(fixture, {0, RSP, 8});
    assert_first_error(fixture, 1, ROW_CHECK_WRONG_CFA);
    assert_location(fixture->errors.items[0].declared, VALUE_LOC_REGISTER_PLUS, RSP, 8);
    assert_location(fixture->errors.items[0].actual, VALUE_LOC_REGISTER_PLUS, RSP, 16);
}

static void test_wrong_save(void **state)
{
    Fixture *fixture = *state;
    static const char code[] = "\x53"     /*  0  push rbx */
                               "\x31\xdb" /*  1  xor ebx, ebx */
                               "\x5b"     /*  3  pop rbx */
                               "\xc3";    /*  4  ret */
    DECODE_X86(fixture, code);
    ANALYZE(fixture, {0, RSP, 8}, {1, RSP, 16, {{RBX, -16}}}, {4, RSP, 8});
    assert_verified(fixture);
    ANALYZE(fixture, {0, RSP, 8}, {1, RSP, 16, {{RBX, -24}}}, {4, RSP, 8});
    assert_first_error(fixture, 1, ROW_CHECK_WRONG_SAVE);
    assert_int_equal(fixture->errors.items[0].check.reg, RBX);
    assert_location(fixture->errors.items[0].actual, VALUE_LOC_AT_CFA, NO_REGISTER, -16);

    /* Without a rule, the row is correct until the register changes. */
    ANALYZE(fixture, {0, RSP, 8}, {1, RSP, 16}, {4, RSP, 8});
    assert_first_error(fixture, 3, ROW_CHECK_WRONG_SAVE);
    fixture->convention.saves_no_registers = true;
    ANALYZE(fixture, {0, RSP, 8}, {1, RSP, 16}, {4, RSP, 8});
    assert_verified(fixture);
}

static void test_wrong_return_address(void **state)
{
    Fixture *fixture = *state;
    static const uint32_t code[] = {
        0xa9bf7bfd, /*  0  stp x29, x30, [sp, #-16]! */
        0x9400001f, /*  4  bl other_function */
        0xa8c17bfd, /*  8  ldp x29, x30, [sp], #16 */
        0xd65f03c0, /* 12  ret */
    };
    DECODE_AARCH64(fixture, code);
    ANALYZE(fixture, {0, XSP, 0}, {4, XSP, 16, {{X30, -8}, {X29, -16}}}, {12, XSP, 0});
    assert_verified(fixture);
    ANALYZE(fixture, {0, XSP, 0}, {4, XSP, 16, {{X30, -16}, {X29, -8}}}, {12, XSP, 0});
    assert_first_error(fixture, 4, ROW_CHECK_WRONG_RETURN);
    ANALYZE(fixture, {0, XSP, 0}, {4, XSP, 16}, {12, XSP, 0});
    assert_first_error(fixture, 4, ROW_CHECK_WRONG_RETURN);
    assert_location(fixture->errors.items[0].declared, VALUE_LOC_IN_REGISTER, X30, 0);
}

static void test_wrong_signing(void **state)
{
    Fixture *fixture = *state;
    static const uint32_t code[] = {
        0xd503233f, /*  0  paciasp */
        0xd50323bf, /*  4  autiasp */
        0xd65f03c0, /*  8  ret */
    };
    DECODE_AARCH64(fixture, code);
    ANALYZE(fixture, {0, XSP, 0}, {4, XSP, 0, .ra_is_signed = true}, {8, XSP, 0});
    assert_verified(fixture);
    ANALYZE(fixture, {0, XSP, 0});
    assert_first_error(fixture, 4, ROW_CHECK_WRONG_SIGNING);
}

static void test_unknown_base(void **state)
{
    Fixture *fixture = *state;
    static const char code[] = "\x55"             /*  0  push rbp */
                               "\x48\x89\xe5"     /*  1  mov rbp, rsp */
                               "\x48\x83\xe4\xe0" /*  4  and rsp, -32 */
                               "\xc9"             /*  8  leave */
                               "\xc3";            /*  9  ret */
    DECODE_X86(fixture, code);
    ANALYZE(fixture, {0, RSP, 8}, {1, RSP, 16, {{RBP, -16}}}, {4, RBP, 16, {{RBP, -16}}},
            {9, RSP, 8});
    assert_verified(fixture);
    ANALYZE(fixture, {0, RSP, 8}, {1, RSP, 16, {{RBP, -16}}}, {9, RSP, 8});
    assert_first_error(fixture, 8, ROW_CHECK_UNKNOWN_BASE);
}

static void test_opaque_row_is_undecided(void **state)
{
    Fixture *fixture = *state;
    static const char code[] = "\x50"  /*  0  push rax */
                               "\x58"  /*  1  pop rax */
                               "\xc3"; /*  2  ret */
    DECODE_X86(fixture, code);
    UnwindPlan *plan = &fixture->plan;
    ADD_ROWS(fixture, {0, RSP, 8}, {1, NO_REGISTER, 16}, {2, RSP, 8});
    assert_int_equal(plan->rows.items[plan_find_row(plan, 1, 0)].kind, ROW_OPAQUE);
    fixture_analyze(fixture, nullptr);
    assert_int_equal(fixture->errors.count, 0);
    assert_false(table_check_is_verified(fixture->check));
    assert_int_equal(fixture_get_undecided_reason(fixture), UNDECIDED_UNSUPPORTED_RULE);
}

/* Random pushes, pops and adjustments. Correct rows are verified, and any single wrong row is
 * reported. */
static void test_wrong_row_is_reported_at_its_start(void **state)
{
    Fixture *fixture = *state;
    static const struct {
        const char *bytes;
        int32_t depth_change;
    } instructions[] = {
        {"\x50", 8},               /* push rax */
        {"\x59", -8},              /* pop rcx */
        {"\x48\x83\xec\x18", 24},  /* sub rsp, 24 */
        {"\x48\x83\xc4\x10", -16}, /* add rsp, 16 */
        {"\x31\xc0", 0},           /* xor eax, eax */
    };
    uint64_t seed = 1;
    for (unsigned iteration = 0; iteration < 500; iteration++) {
        RowSpec specs[16] = {{0, RSP, 8}};
        uint8_t code[4 * COUNT_OF(specs)];
        uint32_t size = 0;
        for (size_t i = 1; i < COUNT_OF(specs);) {
            const size_t choice = generate_random_below(&seed, COUNT_OF(instructions));
            const int32_t stack_depth = specs[i - 1].offset + instructions[choice].depth_change;
            if (stack_depth < 8)
                continue;
            for (const char *byte = instructions[choice].bytes; *byte; byte++)
                code[size++] = (uint8_t)*byte;
            specs[i++] = (RowSpec){size, RSP, stack_depth};
        }
        code[size++] = 0xcc; /* int3 */
        fixture_decode(fixture, X86_64, (Bytes){code, size});
        fixture_add_rows(fixture, specs, COUNT_OF(specs));
        fixture_analyze(fixture, nullptr);
        assert_verified(fixture);

        RowSpec *wrong = &specs[1 + generate_random_below(&seed, COUNT_OF(specs) - 1)];
        wrong->offset += 8;
        fixture_add_rows(fixture, specs, COUNT_OF(specs));
        fixture_analyze(fixture, nullptr);
        assert_int_equal(fixture->errors.count, 1);
        assert_first_error(fixture, wrong->start, ROW_CHECK_WRONG_CFA);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FLOW_TEST(test_wrong_cfa),
        FLOW_TEST(test_wrong_save),
        FLOW_TEST(test_wrong_return_address),
        FLOW_TEST(test_wrong_signing),
        FLOW_TEST(test_unknown_base),
        FLOW_TEST(test_opaque_row_is_undecided),
        FLOW_TEST(test_wrong_row_is_reported_at_its_start),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
