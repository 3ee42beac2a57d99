#include "gate/identity.h"

#include "../testing.h"

static void expect_normalized(char *(*normalize)(const char *), const char *name,
                              const char *expected)
{
    AUTO_FREE char *actual = normalize(name);
    assert_string_equal(actual, expected);
}

/* In `pattern`, brackets stand for the parentheses that delimit a member. */
static void expect_file_name(const char *pattern, const char *expected)
{
    AUTO_FREE char *path = mem_strdup(pattern);
    MemberOffsets offsets = {};
    for (uint32_t i = 0; path[i]; i++) {
        if (path[i] == '[')
            offsets.items[offsets.count++] = i;
        if (path[i] == '[' || path[i] == ']')
            path[i] = path[i] == '[' ? '(' : ')';
    }
    AUTO_FREE char *actual = normalize_file_name(path, offsets);
    assert_string_equal(actual, expected);
}

static void file_name_normalization_strips_directory_version_and_hash(void **state)
{
    (void)state;
    expect_file_name("/build/1/libfoo.so.1.2.3", "libfoo.so");
    expect_file_name("libfoo-2.36.so", "libfoo.so");
    expect_file_name("deps/libstd-0123456789abcdef.so", "libstd.so");
    expect_file_name("out/libfoo.a[obj/bar.o]", "libfoo.a(bar.o)");
    expect_file_name("out/libfoo.so.1[@0x1a000]", "libfoo.so(@)");
    expect_file_name("out/a.a[lib/b.a][obj/c.o]", "a.a(b.a)(c.o)");
    expect_file_name("libx-0123456789abcdef.rlib[x-0123456789abcdef.x.1f-cgu.3.rcgu.o]",
                     "libx.rlib(x.rcgu.o)");

    expect_file_name("dist/foo_1.2_amd64.deb[usr/lib/libfoo.so.1]", "libfoo.so");
    expect_file_name("image.tar[1f/layer.tar][bin/app]", "app");
    expect_file_name("foo-1.tar.gz[lib/a.a][b.o]", "a.a(b.o)");
    expect_file_name("foo-1.whl[foo.libs/libz-0123abcd.so.1]", "libz.so");
    expect_file_name("-[lib/foo.ko.xz]", "foo.ko");
    expect_file_name("libfoo-gtk3.so", "libfoo-gtk3.so");
    expect_file_name("liblua5.3.so.0", "liblua5.3.so");
    expect_file_name("a.sock.so.debug", "a.sock.so.debug");
    expect_file_name("copy (1)/tool", "tool");
    expect_file_name("p.tar.gz[out (x86)/app]", "app");
    expect_file_name("p (1).tar[a)/lib(.a][b(1).o]", "lib(.a(b(1).o)");
    expect_file_name("p.tar[@scope/addon.node]", "addon.node");
}

static void symbol_normalization_strips_build_specific_suffixes(void **state)
{
    (void)state;
    expect_normalized(normalize_symbol, "f.constprop.0.isra.1.cold", "f");
    expect_normalized(normalize_symbol, "_ZL1fv.__uniq.123.llvm.456", "_ZL1fv");
    expect_normalized(normalize_symbol, "f.lto_priv.0", "f");
    expect_normalized(normalize_symbol, "memcpy@@GLIBC_2.14", "memcpy");
    expect_normalized(normalize_symbol, "_ZN1a1f17h0000000000000000E.llvm.9D1C", "_ZN1a1fE");
    expect_normalized(normalize_symbol, "_RNvCs1234_3foo3bar", "foo::bar");
}

static void symbol_normalization_preserves_distinct_names(void **state)
{
    (void)state;
    expect_normalized(normalize_symbol, "main.run.func1", "main.run.func1");
    expect_normalized(normalize_symbol, "codec.ABC", "codec.ABC");
    expect_normalized(normalize_symbol, "sha256", "sha256");
    expect_normalized(normalize_symbol, "_Z1fi", "_Z1fi");
    expect_normalized(normalize_symbol, ".cold", ".cold");
    expect_normalized(normalize_symbol, "", "");
}

static void unit_normalization_strips_directory_and_codegen_unit(void **state)
{
    (void)state;
    expect_normalized(normalize_unit_name, "/build/7/src/a.c", "a.c");
    expect_normalized(normalize_unit_name, "src/main.rs/@/demo.1f2e-cgu.0", "main.rs");
}

static void identity_hash_separates_fields(void **state)
{
    (void)state;
    assert_int_not_equal(identity_compute("r", "ab", "c"), identity_compute("r", "a", "bc"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(file_name_normalization_strips_directory_version_and_hash),
        cmocka_unit_test(symbol_normalization_strips_build_specific_suffixes),
        cmocka_unit_test(symbol_normalization_preserves_distinct_names),
        cmocka_unit_test(unit_normalization_strips_directory_and_codegen_unit),
        cmocka_unit_test(identity_hash_separates_fields),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
