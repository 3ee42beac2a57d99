#include "../testing.h"

#include "../../../src/dwarf/line/paths.h"

/* The file is listed twice, to test both a miss and a hit in the directory cache. */
static FileKey compute_key(const char *comp_dir, const char *directory, const char *name)
{
    PathEntry directories[] = {{.path = ""}, {.path = directory}};
    PathEntry files[] = {{.path = name, .directory = 1}, {.path = name, .directory = 1}};
    const PathTables paths = {{directories, COUNT_OF(directories), 0}, {files, COUNT_OF(files), 0}};
    AUTO_FREE FileKey *keys = file_keys_make(&paths, 0, comp_dir);
    assert_int_equal(keys[0], keys[1]);
    return keys[0];
}

static void equivalent_paths_have_equal_keys(void **state)
{
    (void)state;
    const FileKey expected = compute_key(nullptr, "", "/top/src/a.c");
    assert_int_not_equal(expected, UNKNOWN_FILE);
    assert_int_equal(compute_key("/other", "/top/src", "a.c"), expected);
    assert_int_equal(compute_key("/top", "src", "a.c"), expected);
    assert_int_equal(compute_key("/top/", "./", "src//./a.c"), expected);
    assert_int_equal(compute_key("/top", "", "src\\a.c"), expected);
    assert_int_equal(compute_key("/top/build", "../src", "a.c"), expected);
    assert_int_equal(compute_key("/top/build", "sub", "../../src/a.c"), expected);
}

static void equal_basenames_share_the_high_bits(void **state)
{
    (void)state;
    const FileKey file = compute_key("/top", "x/y", "a.c");
    const FileKey same_basename_keys[] = {
        compute_key("/top", "y/x", "a.c"), compute_key("/top", "xy", "a.c"),
        compute_key("/other", "x/y", "a.c"), compute_key("/top", "x/y", "../a.c")};
    for (size_t i = 0; i < COUNT_OF(same_basename_keys); i++)
        assert_true(same_basename_keys[i] != file &&
                    files_may_be_same(same_basename_keys[i], file));
    assert_false(files_may_be_same(compute_key("/top", "x/y", "b.c"), file));
}

static void unresolved_path_has_no_key(void **state)
{
    (void)state;
    assert_int_equal(compute_key(nullptr, "src", "a.c"), UNKNOWN_FILE);
    assert_int_equal(compute_key("/top", nullptr, "a.c"), UNKNOWN_FILE);
    assert_int_equal(compute_key("/top", "src", nullptr), UNKNOWN_FILE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equivalent_paths_have_equal_keys),
        cmocka_unit_test(equal_basenames_share_the_high_bits),
        cmocka_unit_test(unresolved_path_has_no_key),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
