/* Tests the classification of bytes as code or data. */
#include "fixture.h"

static bool is_decoded(const Fixture *fixture, uint32_t offset)
{
    return fixture->disassembly.byte_flags.items[offset] & CODE_BYTE_INSTRUCTION;
}

static void test_skipped_bytes_are_data(void **state)
{
    Fixture *fixture = *state;
    static const char code[] = "\xeb\x05"             /*  0  jmp end */
                               "\xe8\x79\x00\x00\x00" /*  2  call other_function */
                               "\xc3";                /*  7  end: ret */
    DECODE_X86(fixture, code);
    assert_int_equal(fixture->disassembly.instructions.count, 2);
    assert_int_equal(fixture->disassembly.calls.count, 0);

    fixture->known_instruction_start = CODE_START + 2;
    DECODE_X86(fixture, code);
    assert_int_equal(fixture->disassembly.calls.count, 1);
    assert_int_equal(fixture->disassembly.calls.items[0].target, OTHER_FUNCTION);
}

static void test_unreached_bytes_are_code_only_if_compiled(void **state)
{
    Fixture *fixture = *state;
    static const char code[] = "\xc3"                  /*  0  ret */
                               "\xe8\x7a\x00\x00\x00"; /*  1  call other_function */
    DECODE_X86(fixture, code);
    assert_true(is_decoded(fixture, 1));
    fixture->source_kind = CODE_SOURCE_ASSEMBLY;
    DECODE_X86(fixture, code);
    assert_false(is_decoded(fixture, 1));
}

static void test_call_with_invalid_target_is_data(void **state)
{
    Fixture *fixture = *state;
    static const char code[] = "\xc3"                  /*  0  ret */
                               "\xe8\x7a\x00\x01\x00"; /*  1  call other_function + 0x10000 */
    DECODE_X86(fixture, code);
    assert_false(is_decoded(fixture, 1));
}

static void test_data_may_follow_noreturn_call(void **state)
{
    Fixture *fixture = *state;
    static const char code[] = "\xe8\x7b\x00\x00\x00" /*  0  call other_function */
                               "\x50"                 /*  5  push rax */
                               "\xc3";                /*  6  ret */
    fixture->source_kind = CODE_SOURCE_ASSEMBLY;
    DECODE_X86(fixture, code);
    assert_true(is_decoded(fixture, 5));
    fixture->other_never_returns = true;
    DECODE_X86(fixture, code);
    assert_false(is_decoded(fixture, 5));
}

static void test_call_to_next_instruction_is_push(void **state)
{
    Fixture *fixture = *state;
    static const char code[] = "\xe8\x00\x00\x00\x00" /*  0  call next */
                               "\x58"                 /*  5  next: pop rax */
                               "\xc3";                /*  6  ret */
    DECODE_X86(fixture, code);
    assert_int_equal(fixture->disassembly.calls.count, 0);
    ANALYZE(fixture, {0, RSP, 8}, {5, RSP, 16}, {6, RSP, 8});
    assert_verified(fixture);
}

static void test_mapping_symbols_mark_data(void **state)
{
    Fixture *fixture = *state;
    static const uint32_t code[] = {
        0xd61f0000, /*  0  br x0 */
        0x9400001f, /*  4  bl other_function */
        0xd65f03c0, /*  8  ret */
    };
    DECODE_AARCH64(fixture, code);
    assert_true(is_decoded(fixture, 4));

    vec_push(&fixture->labels, {.address = CODE_START + 4, .name = "$d"});
    vec_push(&fixture->labels, {.address = CODE_START + 8, .name = "$x"});
    DECODE_AARCH64(fixture, code);
    assert_false(is_decoded(fixture, 4));
    assert_true(is_decoded(fixture, 8));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FLOW_TEST(test_skipped_bytes_are_data),
        FLOW_TEST(test_unreached_bytes_are_code_only_if_compiled),
        FLOW_TEST(test_call_with_invalid_target_is_data),
        FLOW_TEST(test_data_may_follow_noreturn_call),
        FLOW_TEST(test_call_to_next_instruction_is_push),
        FLOW_TEST(test_mapping_symbols_mark_data),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
