#include "base/demangle.h"

#include "../testing.h"
#include "base/memory.h"

#include <string.h>

/* Concatenates `head`, `count` copies of `piece`, and `tail`. */
static char *build_repeated_name(const char *head, const char *piece, size_t count,
                                 const char *tail)
{
    AUTO_FREE char *middle = mem_alloc(count * strlen(piece) + 1, 1);
    for (char *position = middle; count > 0; count--)
        position = stpcpy(position, piece);
    return mem_printf("%s%s%s", head, middle, tail);
}

static void expect_demangled(const char *symbol, const char *expected)
{
    AUTO_FREE char *demangled = demangle_symbol(symbol);
    assert_string_equal(demangled, expected);
}

static void demangles_each_scheme(void **state)
{
    (void)state;
    expect_demangled("_ZN1a1fEi@@V1", "a::f(int)@@V1");
    expect_demangled("_ZN1a1f17h0123456789abcdefE", "a::f");
    expect_demangled("_RNvC1a1f", "a::f");
    expect_demangled("_D1a1fFiZv", "a.f(int)");
    expect_demangled("_Zero", "_Zero");
    expect_demangled("_", "_");
}

static void demangles_long_name_completely(void **state)
{
    (void)state;
    AUTO_FREE char *symbol = build_repeated_name("_ZN6vendor1gE", "4Type", 500, "i");
    AUTO_FREE char *expected = build_repeated_name("vendor::g(", "Type, ", 500, "int)");
    expect_demangled(symbol, expected);
}

static void oversized_name_keeps_its_prefix(void **state)
{
    (void)state;
    AUTO_FREE char *cxx = build_repeated_name("_ZN6vendor1gE", "P", 60000, "i");
    AUTO_FREE char *d = build_repeated_name("_D6vendor1gF", "A", 100000, "iZv");
    AUTO_FREE char *rust = build_repeated_name("_RINvC6vendor1g", "S", 100000, "hE");
    expect_demangled(cxx, "vendor::g...");
    expect_demangled(d, "vendor.g...");
    expect_demangled(rust, "vendor::g...");
}

static void huge_lifetime_binder_is_rejected_or_truncated(void **state)
{
    (void)state;
    const char *const symbol = "_RINvC1a1fFGzzzzzzzzz_EuE";
    AUTO_FREE char *demangled = demangle_symbol(symbol);
    /* A newer libiberty rejects the lifetime count; Debian 12's runs until the timeout. */
    if (strcmp(demangled, symbol) == 0)
        return;
    assert_memory_equal(demangled, "a::f", 4);
    assert_string_equal(demangled + strlen(demangled) - 3, "...");
}

static void truncation_preserves_utf8_sequences(void **state)
{
    (void)state;
    char name[] = "ab\xc3\xa9"
                  "cdef";
    truncate_name(name, 8);
    assert_int_equal(strlen(name), 8);
    truncate_name(name, 6);
    assert_string_equal(name, "ab...");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(demangles_each_scheme),
        cmocka_unit_test(demangles_long_name_completely),
        cmocka_unit_test(oversized_name_keeps_its_prefix),
        cmocka_unit_test(huge_lifetime_binder_is_rejected_or_truncated),
        cmocka_unit_test(truncation_preserves_utf8_sequences),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
