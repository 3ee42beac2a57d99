/* Tests the effect of instructions, calls and joins on an abstract state. */
#include "fixture.h"

static AbstractValue make_cfa_value(int32_t offset)
{
    return (AbstractValue){VALUE_BASE_CFA, offset};
}

static ExecutionContext make_context(const Fixture *fixture, const Abi *abi)
{
    return (ExecutionContext){abi, fixture->convention,
                              convention_get_preserved(fixture->convention, abi),
                              .address = CODE_START};
}

/* The state after the first `count` instructions. */
static AbstractState execute_instructions(Fixture *fixture, size_t count)
{
    const ExecutionContext context = make_context(fixture, fixture->disassembly.arch->abi);
    AbstractState result = {};
    state_init_entry(&result, &context, 0);
    for (size_t i = 0; i < count; i++) {
        const Instruction *instruction = &fixture->disassembly.instructions.items[i];
        if (instruction->flow == FLOW_CALL) {
            state_enter_call(&result, &context);
            state_leave_call(&result, &context, 0);
        }
        state_execute(&result, instruction, &context);
    }
    return result;
}

static bool is_unmodified(AbstractState state, Register reg)
{
    return value_equals(state_get_register(&state, reg), value_make_entry(reg));
}

static bool is_saved_at(AbstractState state, Register reg, int32_t offset)
{
    return value_equals(state_read_slot(&state, make_cfa_value(offset)), value_make_entry(reg));
}

static void test_load_restores_saved_register(void **state)
{
    Fixture *fixture = *state;
    static const char code[] = "\x53"     /*  0  push rbx */
                               "\x31\xdb" /*  1  xor ebx, ebx */
                               "\x5b"     /*  3  pop rbx */
                               "\xc3";    /*  4  ret */
    DECODE_X86(fixture, code);
    const AbstractState inside = execute_instructions(fixture, 2);
    assert_true(value_equals(state_get_register(&inside, RSP), make_cfa_value(-16)));
    assert_true(is_saved_at(inside, RIP, -8));
    assert_true(is_saved_at(inside, RBX, -16));
    assert_false(is_unmodified(inside, RBX));
    assert_true(is_unmodified(execute_instructions(fixture, 3), RBX));
}

static void test_store_invalidates_slot(void **state)
{
    Fixture *fixture = *state;
    static const char code[] = "\x53"             /*  0  push rbx */
                               "\x89\x44\x24\x04" /*  1  mov [rsp + 4], eax */
                               "\xc3";            /*  5  ret */
    DECODE_X86(fixture, code);
    const AbstractState after = execute_instructions(fixture, 2);
    assert_false(is_saved_at(after, RBX, -16));
    assert_true(after.summary.untracked & REGISTER_BIT(RBX));
}

static void test_call_clobbers_red_zone_and_scratch_addresses(void **state)
{
    Fixture *fixture = *state;
    static const char code[] = "\x55"                 /*  0  push rbp */
                               "\x48\x89\x5c\x24\xf8" /*  1  mov [rsp - 8], rbx */
                               "\x48\x89\xe0"         /*  6  mov rax, rsp */
                               "\xe8\x72\x00\x00\x00" /*  9  call other_function */
                               "\xc3";                /* 14  ret */
    DECODE_X86(fixture, code);
    const AbstractState before = execute_instructions(fixture, 3),
                        after = execute_instructions(fixture, 4);
    assert_true(is_saved_at(before, RBX, -24));
    assert_false(is_saved_at(after, RBX, -24));
    assert_true(is_saved_at(after, RBP, -16));
    assert_int_equal(state_get_register(&before, RAX).base, VALUE_BASE_CFA);
    assert_int_equal(state_get_register(&after, RAX).base, VALUE_BASE_UNKNOWN);
}

static void test_call_clobbers_link_register_unless_copied(void **state)
{
    Fixture *fixture = *state;
    static const uint32_t code[] = {
        0xaa1e03e3, /*  0  mov x3, x30 */
        0x9400001f, /*  4  bl other_function */
        0xd65f03c0, /*  8  ret */
    };
    DECODE_AARCH64(fixture, code);
    assert_false(is_unmodified(execute_instructions(fixture, 2), X30));
    assert_true(is_unmodified(execute_instructions(fixture, 2), X19));
    fixture->convention.link_copies = REGISTER_BIT(X3);
    assert_true(is_unmodified(execute_instructions(fixture, 2), X30));
}

static void test_meet_of_different_stack_depths_is_opaque(void **state)
{
    Fixture *fixture = *state;
    static const char code[] = "\x50"  /*  0  push rax */
                               "\xc3"; /*  1  ret */
    DECODE_X86(fixture, code);
    AbstractState meet = execute_instructions(fixture, 0);
    const AbstractState pushed = execute_instructions(fixture, 1);
    const ExecutionContext context = make_context(fixture, X86_64->abi);
    assert_true(state_meet(&meet, &pushed, &context));
    assert_true(state_get_register(&meet, RSP).base >= VALUE_BASE_OPAQUE);
    assert_false(state_meet(&meet, &pushed, &context));
}

constexpr int SLOT_COUNT = 4;

/* Uses few distinct values, so that two states often agree. */
static AbstractState make_random_state(const ExecutionContext *context, uint64_t *seed)
{
    const AbstractValue values[] = {
        {}, value_make_entry(RBX), value_make_entry(RBP), make_cfa_value(-16)};
    AbstractState result = {};
    state_init_entry(&result, context, 0);
    for (Register reg = 0; reg != RSP; reg++)
        state_set_register(&result, reg, values[generate_random_below(seed, COUNT_OF(values))]);
    for (unsigned i = 0; i < SLOT_COUNT; i++)
        state_write_slot(&result, context->abi,
                         make_cfa_value(-8 - 8 * (int32_t)generate_random_below(seed, SLOT_COUNT)),
                         values[generate_random_below(seed, COUNT_OF(values))]);
    return result;
}

static void assert_is_meet(AbstractValue meet, AbstractValue a, AbstractValue b)
{
    const bool is_overwritten = (a.base == VALUE_BASE_OTHER && b.base == VALUE_BASE_CFA) ||
                                (a.base == VALUE_BASE_CFA && b.base == VALUE_BASE_OTHER);
    const AbstractValue differing = {is_overwritten ? VALUE_BASE_OTHER : VALUE_BASE_UNKNOWN, 0};
    assert_true(value_equals(meet, value_equals(a, b) ? a : differing));
}

static void test_meet_keeps_only_common_values(void **state)
{
    Fixture *fixture = *state;
    const ExecutionContext context = make_context(fixture, X86_64->abi);
    StatePool pool = {};
    uint64_t seed = 1;
    for (unsigned iteration = 0; iteration < 2000; iteration++) {
        AbstractState a = make_random_state(&context, &seed),
                      meet = make_random_state(&context, &seed);
        const AbstractState b = make_random_state(&context, &seed);
        state_load(&meet, &pool, state_save(&a, &pool));
        state_meet(&meet, &b, &context);
        for (Register reg = 0; reg != RIP + 1; reg++)
            assert_is_meet(state_get_register(&meet, reg), state_get_register(&a, reg),
                           state_get_register(&b, reg));
        for (int32_t offset = -8 * SLOT_COUNT; offset < 0; offset += 8)
            assert_is_meet(state_read_slot(&meet, make_cfa_value(offset)),
                           state_read_slot(&a, make_cfa_value(offset)),
                           state_read_slot(&b, make_cfa_value(offset)));
        assert_false(state_meet(&meet, &a, &context) || state_meet(&meet, &b, &context));
    }
    vec_free(&pool);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FLOW_TEST(test_load_restores_saved_register),
        FLOW_TEST(test_store_invalidates_slot),
        FLOW_TEST(test_call_clobbers_red_zone_and_scratch_addresses),
        FLOW_TEST(test_call_clobbers_link_register_unless_copied),
        FLOW_TEST(test_meet_of_different_stack_depths_is_opaque),
        FLOW_TEST(test_meet_keeps_only_common_values),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
