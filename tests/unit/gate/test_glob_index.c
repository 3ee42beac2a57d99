#include "../../../src/gate/glob_index.h"

#include "../testing.h"

#include <fnmatch.h>
#include <string.h>

constexpr size_t GLOB_COUNT = 200;
constexpr size_t TEXT_COUNT = 2000;
constexpr size_t MAX_LENGTH = 7;

static void generate_random_string(char *text, const char *alphabet, uint64_t *seed)
{
    const uint64_t length = generate_random_below(seed, MAX_LENGTH + 1);
    for (uint64_t i = 0; i < length; i++)
        text[i] = alphabet[generate_random_below(seed, strlen(alphabet))];
    text[length] = '\0';
}

static void index_matches_linear_search(void **state)
{
    (void)state;
    uint64_t seed = 1;
    char globs[GLOB_COUNT][MAX_LENGTH + 1];
    GlobIndex index = {};
    for (uint64_t i = 0; i < GLOB_COUNT; i++) {
        generate_random_string(globs[i], "aaabbb\xe9**?[]\\!", &seed);
        glob_index_add(&index, globs[i], i);
    }
    glob_index_sort(&index);
    for (unsigned iteration = 0; iteration < TEXT_COUNT; iteration++) {
        char random_text[MAX_LENGTH + 1];
        generate_random_string(random_text, "aaaabbbb\xe9*[]", &seed);
        const char *text = iteration < GLOB_COUNT ? globs[iteration] : random_text;
        GlobHits hits = {};
        glob_index_search(&index, text, &hits);
        for (uint64_t i = 0; i < GLOB_COUNT; i++)
            assert_int_equal(glob_hits_contain(&hits, i),
                             strcmp(globs[i], text) == 0 || fnmatch(globs[i], text, 0) == 0);
        vec_free(&hits);
    }
    vec_free(&index);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(index_matches_linear_search)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
