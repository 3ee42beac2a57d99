#include "../testing.h"

#include "base/demangle.h"
#include "toolchain/naming.h"

static bool matches_symbol(const char *name, const char *linkage_name, const char *symbol)
{
    return names_match_symbol((DieNames){NAME_FOUND, name, linkage_name}, symbol);
}

static void test_decorated_symbols_match_die_names(void **state)
{
    (void)state;
    assert_true(matches_symbol("read", nullptr, "read@@GLIBC_2.2.5"));
    assert_true(matches_symbol("read", "__GI___libc_read", "__libc_read"));
    assert_true(matches_symbol("allocator<int>", nullptr, "_ZNSaIcEC2IiEERKSaIT_E"));
    assert_true(matches_symbol("_M_run", nullptr, "_ZNSt6thread6_M_runEv"));
    assert_true(matches_symbol("f", "_Z1fv", "_Z1fv.cold"));
    assert_true(matches_symbol("sum<int>", nullptr, "_Z3sumIiET_v"));
    assert_true(matches_symbol("operator()", nullptr, "_ZZ4mainENKUlvE_clEv"));
    assert_true(matches_symbol("runtime.main", nullptr, "runtime.main.abi0"));
    assert_true(matches_symbol("f", nullptr, "P$P_$$_F$LONGINT"));
}

static void test_unrelated_symbols_do_not_match(void **state)
{
    (void)state;
    assert_false(matches_symbol("read", nullptr, "readv"));
    assert_false(matches_symbol("parse", nullptr, "_ZNSt6vectorIiSaIiEE5clearEv"));
    assert_false(matches_symbol("parse", nullptr, "_ZNSaIcEC2Ev"));
    assert_false(matches_symbol("ear", nullptr, "_ZNSt6vectorIiSaIiEE5clearEv"));
    assert_false(matches_symbol("f", "_Z1fv", "_Z1fi"));
    assert_false(matches_symbol("sum<int>", nullptr, "_Z3maxIiET_v"));
    assert_false(matches_symbol("GNU C17 12.2.0 -g", nullptr, "victim"));
}

static void assert_demangles(const char *symbol, const char *expected)
{
    AUTO_FREE char *name = demangle_symbol(symbol);
    assert_string_equal(name, expected);
}

static void test_demangles_cxx_rust_and_d(void **state)
{
    (void)state;
    assert_demangles("_ZN1a1fEi@@V1", "a::f(int)@@V1");
    assert_demangles("_RNvCs1234_7mycrate3foo", "mycrate::foo");
    assert_demangles("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write");
    assert_demangles("_D3app3runFZv", "app.run()");
    assert_demangles("_start", "_start");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_decorated_symbols_match_die_names),
        cmocka_unit_test(test_unrelated_symbols_do_not_match),
        cmocka_unit_test(test_demangles_cxx_rust_and_d),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
