#include "toolchain/producer.h"
#include "toolchain/routines.h"

#include "../testing.h"

#include <dwarf.h>

static void test_role_requires_full_glob_match(void **state)
{
    (void)state;
    assert_true(routine_has_role("_start", ROLE_STARTUP));
    assert_false(routine_has_role("_start_engine", ROLE_STARTUP));
    assert_false(routine_has_role("_star", ROLE_STARTUP));
    assert_true(routine_has_role("__do_global_dtors_aux", ROLE_STARTUP));
    assert_false(routine_has_role("__do_global_xtors_aux", ROLE_STARTUP));
    assert_true(routine_has_role("00000017.plt_call.puts", ROLE_STUB));
    assert_false(routine_has_role("plt_call", ROLE_STUB));
    assert_false(routine_has_role(nullptr, ROLE_STUB));
}

static void test_routine_has_only_listed_roles(void **state)
{
    (void)state;
    assert_true(routine_has_role("_Unwind_Resume", ROLE_NORETURN));
    assert_true(routine_has_role("_Unwind_Resume", ROLE_GENERATED_CALLEE | ROLE_STUB));
    assert_false(routine_has_role("_Unwind_Resume", ROLE_STUB));
    assert_false(routine_has_role("_Unwind_Resume_or_Rethrow", ROLE_NORETURN));
    assert_true(routine_has_role("runtime.mcall.abi0", ROLE_STACK_ROOT));
    assert_false(routine_has_role("runtime.mstart1", ROLE_STACK_ROOT));
}

static void test_fragments_and_preambles_map_to_function(void **state)
{
    (void)state;
    assert_true(routine_is_fragment_of("f.isra.0.cold", "f.isra.0"));
    assert_false(routine_is_fragment_of("foo.cold", "f"));
    assert_false(routine_is_fragment_of("f.isra.0", "f"));
    assert_string_equal(routine_get_preamble_owner("__cfi_main"), "main");
    assert_null(routine_get_preamble_owner("__cfimain"));
}

static void test_unit_has_producer_traits(void **state)
{
    (void)state;
    const Producer *assembler =
        producer_get_for_unit(&(DwarfUnit){.language = DW_LANG_Mips_Assembler});
    assert_true(producer_has_trait(assembler, TRAIT_HAND_WRITTEN));
    assert_false(producer_has_trait(assembler, TRAIT_NO_CALLEE_SAVES));
    assert_int_equal(producer_get_for_unit(&(DwarfUnit){.language = DW_LANG_C99})->traits, 0);
    assert_int_equal(producer_get_for_unit(&(DwarfUnit){})->traits, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_role_requires_full_glob_match),
        cmocka_unit_test(test_routine_has_only_listed_roles),
        cmocka_unit_test(test_fragments_and_preambles_map_to_function),
        cmocka_unit_test(test_unit_has_producer_traits),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
