/* Tests state propagation: along jumps, after calls, from indirect jumps and from other regions. */
#include "fixture.h"

static void test_second_epilogue_needs_restored_row(void **state)
{
    Fixture *fixture = *state;
    static const uint32_t code[] = {
        0xd10043ff, /*  0  sub sp, sp, #16 */
        0xb4000060, /*  4  cbz x0, other */
        0x910043ff, /*  8  add sp, sp, #16 */
        0xd65f03c0, /* 12  ret */
        0x910043ff, /* 16  other: add sp, sp, #16 */
        0xd65f03c0, /* 20  ret */
    };
    DECODE_AARCH64(fixture, code);
    ANALYZE(fixture, {0, XSP, 0}, {4, XSP, 16}, {12, XSP, 0}, {16, XSP, 16}, {20, XSP, 0});
    assert_verified(fixture);
    ANALYZE(fixture, {0, XSP, 0}, {4, XSP, 16}, {12, XSP, 0});
    assert_first_error(fixture, 16, ROW_CHECK_WRONG_CFA);
}

static const char switch_code[] =
    "\x50"                         /*  0  push rax */
    "\x83\xe7\x01"                 /*  1  and edi, 1 */
    "\xff\x24\xfd\x00\x00\x02\x00" /*  4  jmp [JUMP_TABLE + 8 * rdi] */
    "\x58"                         /* 11  pop rax */
    "\xc3"                         /* 12  ret */
    "\xe8\x6e\x00\x00\x00";        /* 13  call other_function */

static void test_switch_cases_inherit_jump_state(void **state)
{
    Fixture *fixture = *state;
    fixture->jump_table[0] = CODE_START + 11;
    fixture->jump_table[1] = CODE_START + 13;
    DECODE_X86(fixture, switch_code);
    ANALYZE(fixture, {0, RSP, 8}, {1, RSP, 16}, {12, RSP, 8}, {13, RSP, 16});
    assert_verified(fixture);

    /* The stale row would suit a function's entry, but it does not select the state. */
    ANALYZE(fixture, {0, RSP, 8}, {1, RSP, 16}, {12, RSP, 8});
    assert_first_error(fixture, 13, ROW_CHECK_WRONG_CFA);
}

static void test_jump_with_unknown_targets_is_undecided(void **state)
{
    Fixture *fixture = *state;
    static const char code[] = "\x50"     /*  0  push rax */
                               "\xff\xe1" /*  1  jmp rcx */
                               "\x58"     /*  3  pop rax */
                               "\xc3";    /*  4  ret */
    DECODE_X86(fixture, code);
    ANALYZE(fixture, {0, RSP, 8}, {1, RSP, 16}, {4, RSP, 8});
    assert_int_equal(fixture->errors.count, 0);
    assert_int_equal(fixture_get_undecided_reason(fixture), UNDECIDED_UNKNOWN_TARGETS);

    /* The balanced return confirms the hypothesis that the jump reaches the block. */
    ANALYZE(fixture, {0, RSP, 8}, {1, RSP, 16});
    assert_first_error(fixture, 4, ROW_CHECK_WRONG_CFA);
    assert_false(fixture_derive_plan(fixture));
}

/* Returns the offset of the CFA from rsp in the plan's row for `offset`. */
static int32_t get_cfa_offset(const Fixture *fixture, uint32_t offset)
{
    const Row *row = &fixture->plan.rows.items[plan_find_row(&fixture->plan, offset, 0)];
    assert_int_equal(row->kind, ROW_FRAME);
    assert_int_equal(row->cfa.base, RSP);
    return row->cfa.offset;
}

static void test_unbalanced_return_refutes_hypothesis(void **state)
{
    Fixture *fixture = *state;
    static const char code[] = "\x50"     /*  0  push rax */
                               "\xff\xe1" /*  1  jmp rcx */
                               "\x58"     /*  3  pop rax */
                               "\xc3"     /*  4  ret */
                               "\x31\xc0" /*  5  xor eax, eax */
                               "\xc3";    /*  7  ret */
    DECODE_X86(fixture, code);
    fixture_derive_plan(fixture);
    assert_int_equal(get_cfa_offset(fixture, 3), 16);
    assert_int_equal(get_cfa_offset(fixture, 5), 8);
    ANALYZE(fixture, {0, RSP, 8}, {1, RSP, 16}, {4, RSP, 8});
    assert_int_equal(fixture->errors.count, 0);
}

static void test_join_refutes_hypothesis(void **state)
{
    Fixture *fixture = *state;
    static const char code[] = "\x50"                 /*  0  push rax */
                               "\xe8\x7a\x00\x00\x00" /*  1  call other_function */
                               "\x58"                 /*  6  epilogue: pop rax */
                               "\xff\xe1"             /*  7  jmp rcx */
                               "\xeb\xfb";            /*  9  jmp epilogue */
    DECODE_X86(fixture, code);
    /* The block has the frame of the call, so the indirect jump is a tail call. */
    assert_true(fixture_derive_plan(fixture));
    assert_int_equal(get_cfa_offset(fixture, 7), 8);
    assert_int_equal(get_cfa_offset(fixture, 9), 16);
}

static void test_block_without_consistent_hypothesis_is_gap(void **state)
{
    Fixture *fixture = *state;
    static const char code[] = "\xc3"  /*  0  ret */
                               "\x58"  /*  1  pop rax */
                               "\xc3"; /*  2  ret */
    DECODE_X86(fixture, code);
    assert_false(fixture_derive_plan(fixture));
    assert_int_equal(fixture->plan.rows.items[plan_find_row(&fixture->plan, 1, 0)].kind,
                     ROW_OPAQUE);

    /* No row can supply the missing state. */
    ANALYZE(fixture, {0, RSP, 8}, {1, RSP, 16}, {2, RSP, 8});
    assert_int_equal(fixture->errors.count, 0);
    assert_int_equal(fixture_get_undecided_reason(fixture), UNDECIDED_NO_PREDECESSOR);
}

static void test_wrong_row_after_call_does_not_imply_noreturn(void **state)
{
    Fixture *fixture = *state;
    static const char code[] = "\x50"                 /*  0  push rax */
                               "\xe8\x7a\x00\x00\x00" /*  1  call other_function */
                               "\xe8\x75\x00\x00\x00" /*  6  call other_function */
                               "\x58"                 /* 11  pop rax */
                               "\xc3";                /* 12  ret */
    DECODE_X86(fixture, code);
    ANALYZE(fixture, {0, RSP, 8}, {1, RSP, 16}, {12, RSP, 8});
    assert_verified(fixture);
    ANALYZE(fixture, {0, RSP, 8}, {1, RSP, 16}, {6, RSP, 32}, {11, RSP, 16}, {12, RSP, 8});
    assert_first_error(fixture, 6, ROW_CHECK_WRONG_CFA);
}

static void test_call_does_not_return_into_other_frame(void **state)
{
    Fixture *fixture = *state;
    static const char code[] = "\x85\xff"             /*  0  test edi, edi */
                               "\x74\x06"             /*  2  jz done */
                               "\x50"                 /*  4  push rax */
                               "\xe8\x76\x00\x00\x00" /*  5  call other_function */
                               "\xc3";                /* 10  done: ret */
    DECODE_X86(fixture, code);
    ANALYZE(fixture, {0, RSP, 8}, {5, RSP, 16}, {10, RSP, 8});
    assert_verified(fixture);
    ANALYZE(fixture, {0, RSP, 8}, {5, RSP, 16});
    assert_first_error(fixture, 10, ROW_CHECK_WRONG_CFA);
}

/* With a frame pointer the row is correct for both stack depths, so only the later jump shows the
 * conflict. */
static void test_later_path_reveals_noreturn_call(void **state)
{
    Fixture *fixture = *state;
    static const char code[] = "\x55"                 /*  0  push rbp */
                               "\x48\x89\xe5"         /*  1  mov rbp, rsp */
                               "\x74\x08"             /*  4  jz late */
                               "\x50"                 /*  6  push rax */
                               "\xe8\x74\x00\x00\x00" /*  7  call other_function */
                               "\x5d"                 /* 12  done: pop rbp */
                               "\xc3"                 /* 13  ret */
                               "\xeb\xfc";            /* 14  late: jmp done */
    DECODE_X86(fixture, code);
    ANALYZE(fixture, {0, RSP, 8}, {1, RSP, 16, {{RBP, -16}}}, {4, RBP, 16, {{RBP, -16}}},
            {13, RSP, 8}, {14, RBP, 16, {{RBP, -16}}});
    assert_verified(fixture);
}

static void test_landing_pad_inherits_call_frame(void **state)
{
    Fixture *fixture = *state;
    static const char code[] = "\x50"                  /*  0  push rax */
                               "\xe8\x7a\x00\x00\x00"  /*  1  call other_function */
                               "\x58"                  /*  6  pop rax */
                               "\xc3"                  /*  7  ret */
                               "\xe8\x73\x00\x00\x00"; /*  8  pad: call other_function */
    DECODE_X86(fixture, code);
    vec_push(&fixture->exception_edges.call_sites,
             {{CODE_START + 1, CODE_START + 6}, CODE_START + 8});
    for (int32_t offset = 8; offset <= 16; offset += 8) {
        ADD_ROWS(fixture, {0, RSP, 8}, {1, RSP, 16}, {7, RSP, 8}, {8, RSP, offset});
        fixture_analyze(fixture, nullptr);
        assert_int_equal(table_check_is_verified(fixture->check), offset == 16);
        assert_int_equal(fixture->errors.count, offset != 16);
    }
}

static void test_cold_fragment_is_verified_by_incoming_edge(void **state)
{
    Fixture *fixture = *state;
    static const char hot[] = "\x50"      /*  0  push rax */
                              "\xeb\x7d"; /*  1  jmp other_function */
    static const char cold[] = "\x58"     /*  0  pop rax */
                               "\xc3";    /*  1  ret */
    fixture->other_is_fragment = true;
    fixture->entry = ENTRY_CALLED;
    DECODE_X86(fixture, hot);
    ANALYZE(fixture, {0, RSP, 8}, {1, RSP, 16});
    RegionEdgeSet edges = {};
    analysis_add_outgoing_edges(fixture->analysis, &edges, nullptr);
    assert_int_equal(edges.list.count, 1);
    InterRegionEdge *edge = edges.list.items;
    assert_int_equal(edge->target, OTHER_FUNCTION);
    assert_true(edge->is_same_function && edge->has_frame);

    edge->target = CODE_START; /* the fixture decodes the fragment at CODE_START */
    fixture->entry = ENTRY_FRAGMENT;
    DECODE_X86(fixture, cold);
    ANALYZE(fixture, {0, RSP, 16}, {1, RSP, 8});
    assert_int_equal(fixture->errors.count, 0);
    assert_false(table_check_is_verified(fixture->check));
    fixture_analyze(fixture, &edges);
    assert_verified(fixture);

    ADD_ROWS(fixture, {0, RSP, 24}, {1, RSP, 16});
    fixture_analyze(fixture, &edges);
    assert_first_error(fixture, 0, ROW_CHECK_WRONG_CFA);

    /* An edge whose own state is only a hypothesis proves no error. */
    edge->origin = ORIGIN_RESUMPTION;
    fixture_analyze(fixture, &edges);
    assert_int_equal(fixture->errors.count, 0);
    edges_deinit(&edges);
}

static void test_tail_call_adds_no_edge(void **state)
{
    Fixture *fixture = *state;
    static const char code[] = "\xeb\x7e"; /*  0  jmp other_function */
    DECODE_X86(fixture, code);
    ANALYZE(fixture, {0, RSP, 8});
    RegionEdgeSet edges = {};
    analysis_add_outgoing_edges(fixture->analysis, &edges, nullptr);
    assert_int_equal(edges.list.count, 0);
}

static void record_sp_at_call(void *context, const InstructionState *step)
{
    if (step->instruction->flow == FLOW_CALL)
        *(AbstractValue *)context = state_get_register(step->state, RSP);
}

static void test_code_without_table_is_analyzed(void **state)
{
    Fixture *fixture = *state;
    static const char code[] = "\x48\x83\xec\x18"     /*  0  sub rsp, 24 */
                               "\xe8\x77\x00\x00\x00" /*  4  call other_function */
                               "\x0f\x0b";            /*  9  ud2 */
    DECODE_X86(fixture, code);
    plan_build_empty(&fixture->plan, X86_64->abi, fixture->convention);
    fixture_analyze(fixture, nullptr);
    AbstractValue stack = {};
    analysis_visit_all(fixture->analysis, record_sp_at_call, &stack);
    assert_true(value_equals(stack, (AbstractValue){VALUE_BASE_CFA, -32}));
    assert_int_equal(fixture->errors.count, 0);
    assert_false(table_check_is_verified(fixture->check));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FLOW_TEST(test_second_epilogue_needs_restored_row),
        FLOW_TEST(test_switch_cases_inherit_jump_state),
        FLOW_TEST(test_jump_with_unknown_targets_is_undecided),
        FLOW_TEST(test_unbalanced_return_refutes_hypothesis),
        FLOW_TEST(test_join_refutes_hypothesis),
        FLOW_TEST(test_block_without_consistent_hypothesis_is_gap),
        FLOW_TEST(test_wrong_row_after_call_does_not_imply_noreturn),
        FLOW_TEST(test_call_does_not_return_into_other_frame),
        FLOW_TEST(test_later_path_reveals_noreturn_call),
        FLOW_TEST(test_landing_pad_inherits_call_frame),
        FLOW_TEST(test_cold_fragment_is_verified_by_incoming_edge),
        FLOW_TEST(test_tail_call_adds_no_edge),
        FLOW_TEST(test_code_without_table_is_analyzed),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
