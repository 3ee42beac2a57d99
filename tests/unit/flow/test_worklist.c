#include "../../../src/flow/solver/worklist.h"

#include "../testing.h"

constexpr uint32_t BLOCK_COUNT = 61;

static uint32_t get_block_offset(uint32_t block)
{
    return block * 17 % BLOCK_COUNT;
}

static void test_pop_returns_lowest_offset(void **state)
{
    (void)state;
    Worklist worklist = {};
    worklist_reset(&worklist, BLOCK_COUNT);
    bool is_queued[BLOCK_COUNT] = {};
    uint64_t seed = 1;
    for (unsigned step = 0; step < 100000; step++) {
        uint32_t lowest = BLOCK_COUNT;
        for (uint32_t block = 0; block < BLOCK_COUNT; block++)
            if (is_queued[block] &&
                (lowest == BLOCK_COUNT || get_block_offset(block) < get_block_offset(lowest)))
                lowest = block;
        assert_int_equal(worklist_is_empty(&worklist), lowest == BLOCK_COUNT);

        /* Alternates between filling and draining the worklist every 1000 steps. */
        const bool should_pop = generate_random_below(&seed, 16) < (step / 1000 % 2 ? 12 : 1);
        const uint32_t block = (uint32_t)generate_random_below(&seed, BLOCK_COUNT);
        if (should_pop && lowest < BLOCK_COUNT) {
            assert_int_equal(worklist_pop(&worklist), lowest);
            is_queued[lowest] = false;
        } else if (!should_pop && !is_queued[block]) {
            worklist_push(&worklist, get_block_offset(block), block);
            is_queued[block] = true;
        }
    }
    vec_free(&worklist.heap);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_pop_returns_lowest_offset),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
