/* Tests the summaries of callees, and their effect on the caller's states. */
#include "fixture.h"

#include "flow/summaries.h"

/* These are for the start of OTHER_FUNCTION. */
#define JUMP_TO_THIRD "\xeb\x7e"
#define CALL_THIRD "\xe8\x7b\x00\x00\x00"
/* For the start of THIRD_FUNCTION. */
#define JUMP_TO_OTHER "\xe9\x7b\xff\xff\xff"

#define RET "\xc3"
#define UD2 "\x0f\x0b"
#define JMP_RAX "\xff\xe0"
#define CALL_RAX "\xff\xd0"
#define XOR_EBX "\x31\xdb"
#define XOR_EAX "\x31\xc0"

/* Decodes a caller of OTHER_FUNCTION, and returns its call. */
static const Instruction *decode_caller(Fixture *fixture)
{
    DECODE_X86(fixture, "\xe8\x7b\x00\x00\x00" RET);
    return fixture->disassembly.instructions.items;
}

static CalleeReturn get_return(Fixture *fixture)
{
    return callee_get_return(&fixture->disassembly, decode_caller(fixture));
}

static CalleeEffects get_effects(Fixture *fixture)
{
    return callee_get_effects(&fixture->disassembly, decode_caller(fixture));
}

static void test_return_kind_follows_from_code(void **state)
{
    Fixture *fixture = *state;
    assert_int_equal(get_return(fixture).kind, RETURN_UNKNOWN); /* the code is not available */
    SET_CALLEE(fixture, OTHER_FUNCTION, UD2);
    assert_int_equal(get_return(fixture).kind, RETURN_NEVER);
    SET_CALLEE(fixture, OTHER_FUNCTION, JMP_RAX);
    assert_int_equal(get_return(fixture).kind, RETURN_UNKNOWN);
    SET_CALLEE(fixture, OTHER_FUNCTION, RET);
    assert_int_equal(get_return(fixture).kind, RETURN_KNOWN);
    fixture->other_never_returns = true;
    assert_int_equal(get_return(fixture).kind, RETURN_NEVER);
}

static void test_tail_call_returns_as_its_target(void **state)
{
    Fixture *fixture = *state;
    SET_CALLEE(fixture, OTHER_FUNCTION, JUMP_TO_THIRD);
    SET_CALLEE(fixture, THIRD_FUNCTION, "\xc2\x10\x00"); /* ret 16 */
    assert_int_equal(get_return(fixture).kind, RETURN_KNOWN);
    assert_int_equal(get_return(fixture).popped_bytes, 16);
    SET_CALLEE(fixture, THIRD_FUNCTION, UD2);
    assert_int_equal(get_return(fixture).kind, RETURN_NEVER);
    SET_CALLEE(fixture, THIRD_FUNCTION, JUMP_TO_OTHER);
    assert_int_equal(get_return(fixture).kind, RETURN_NEVER);
}

static void test_assembly_may_fall_through_its_end(void **state)
{
    Fixture *fixture = *state;
    SET_CALLEE(fixture, OTHER_FUNCTION, XOR_EAX);
    assert_int_equal(get_return(fixture).kind, RETURN_NEVER);
    fixture->source_kind = CODE_SOURCE_ASSEMBLY;
    assert_int_equal(get_return(fixture).kind, RETURN_UNKNOWN);
}

static void test_effects_include_transitive_callees(void **state)
{
    Fixture *fixture = *state;
    SET_CALLEE(fixture, OTHER_FUNCTION, CALL_THIRD RET);
    SET_CALLEE(fixture, THIRD_FUNCTION, RET);
    assert_true(callee_get_unclobbered(&fixture->disassembly, decode_caller(fixture)) &
                REGISTER_BIT(RAX));
    SET_CALLEE(fixture, THIRD_FUNCTION, XOR_EAX RET);
    assert_true(get_effects(fixture).written & REGISTER_BIT(RAX));
    assert_false(get_effects(fixture).escapes);
    SET_CALLEE(fixture, THIRD_FUNCTION, CALL_RAX RET);
    assert_true(get_effects(fixture).escapes);
    assert_int_equal(callee_get_unclobbered(&fixture->disassembly, decode_caller(fixture)), 0);
}

static void test_register_is_restored_only_if_saved_first(void **state)
{
    Fixture *fixture = *state;
    SET_CALLEE(fixture, OTHER_FUNCTION, "\x53" XOR_EBX "\x5b" RET); /* push rbx; ...; pop rbx */
    assert_true(get_effects(fixture).restored & REGISTER_BIT(RBX));
    SET_CALLEE(fixture, OTHER_FUNCTION, XOR_EBX "\x53\x5b" RET);
    assert_false(get_effects(fixture).restored & REGISTER_BIT(RBX));
}

static void test_summary_is_computed_once(void **state)
{
    Fixture *fixture = *state;
    SET_CALLEE(fixture, OTHER_FUNCTION, UD2);
    const Instruction *call = decode_caller(fixture);
    assert_int_equal(callee_get_return(&fixture->disassembly, call).kind, RETURN_NEVER);
    SET_CALLEE(fixture, OTHER_FUNCTION, RET);
    assert_int_equal(callee_get_return(&fixture->disassembly, call).kind, RETURN_NEVER);
}

static void test_popped_bytes_move_callers_stack_pointer(void **state)
{
    Fixture *fixture = *state;
    static const char code[] = "\x50"                    /*  0  push rax */
                               "\xe8\x7a\x00\x00\x00"    /*  1  call other_function */
                               "\xc3";                   /*  6  ret */
    SET_CALLEE(fixture, OTHER_FUNCTION, "\xc2\x08\x00"); /* ret 8 */
    DECODE_X86(fixture, code);
    ANALYZE(fixture, {0, RSP, 8}, {1, RSP, 16}, {6, RSP, 8});
    assert_verified(fixture);
    ANALYZE(fixture, {0, RSP, 8}, {1, RSP, 16});
    assert_first_error(fixture, 6, ROW_CHECK_WRONG_CFA);
}

static void test_noreturn_callee_ends_path(void **state)
{
    Fixture *fixture = *state;
    static const char code[] = "\x50"                 /*  0  push rax */
                               "\xe8\x7a\x00\x00\x00" /*  1  call other_function */
                               "\xc3";                /*  6  ret */
    SET_CALLEE(fixture, OTHER_FUNCTION, UD2);
    DECODE_X86(fixture, code);
    assert_true(fixture_derive_plan(fixture));
    SET_CALLEE(fixture, OTHER_FUNCTION, RET);
    DECODE_X86(fixture, code);
    assert_false(fixture_derive_plan(fixture)); /* the return is unbalanced */
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FLOW_TEST(test_return_kind_follows_from_code),
        FLOW_TEST(test_tail_call_returns_as_its_target),
        FLOW_TEST(test_assembly_may_fall_through_its_end),
        FLOW_TEST(test_effects_include_transitive_callees),
        FLOW_TEST(test_register_is_restored_only_if_saved_first),
        FLOW_TEST(test_summary_is_computed_once),
        FLOW_TEST(test_popped_bytes_move_callers_stack_pointer),
        FLOW_TEST(test_noreturn_callee_ends_path),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
