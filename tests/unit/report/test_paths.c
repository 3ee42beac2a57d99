#include "report/paths.h"

#include "../testing.h"
#include "base/memory.h"

#include <unistd.h>

static void expect_paths(const char *path, const char *expected_short,
                         const char *expected_relative)
{
    AUTO_FREE char *actual_short = path_shorten(path);
    AUTO_FREE char *actual_relative = path_make_relative(path);
    assert_string_equal(actual_short, expected_short);
    assert_string_equal(actual_relative, expected_relative);
}

static void paths_are_relative_to_current_directory(void **state)
{
    (void)state;
    assert_int_equal(chdir("/usr/lib"), 0);
    expect_paths("/usr/lib/build/../src//./a.c", "src/a.c", "src/a.c");
    expect_paths("./a/../../b.c", "../b.c", "../b.c");
    expect_paths("a/..", ".", ".");
    expect_paths("/usr/lib64/a.c", "/usr/lib64/a.c", "../lib64/a.c");
    expect_paths("/../opt/a.c", "/opt/a.c", "../../opt/a.c");

    assert_int_equal(chdir("/"), 0);
    expect_paths("/opt/a.c", "opt/a.c", "opt/a.c");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(paths_are_relative_to_current_directory)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
