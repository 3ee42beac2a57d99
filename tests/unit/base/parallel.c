#include "../testing.h"

#include "base/parallel.h"

#include <sched.h>
#include <stdatomic.h>

constexpr int MAX_JOBS = 6;
constexpr int WIDTH = 7;

typedef struct {
    unsigned jobs, depth;
    atomic_uint *leaf_count, *error_count;
    atomic_uint run_counts[WIDTH];
    atomic_bool is_busy[MAX_JOBS];
} Level;

static void run_level(Level *level);

static void run_task(void *context, size_t index, unsigned worker)
{
    Level *level = context;
    if (worker >= level->jobs || atomic_exchange(&level->is_busy[worker], true)) {
        ++*level->error_count;
        return;
    }
    level->run_counts[index]++;
    sched_yield();
    if (level->depth == 0)
        ++*level->leaf_count;
    else
        run_level(&(Level){.jobs = level->jobs,
                           .depth = level->depth - 1,
                           .leaf_count = level->leaf_count,
                           .error_count = level->error_count});
    level->is_busy[worker] = false;
}

static void run_level(Level *level)
{
    parallel_for(level->jobs, WIDTH, run_task, level);
    for (size_t i = 0; i < WIDTH; i++)
        *level->error_count += level->run_counts[i] != 1;
}

static void nested_loops_run_each_task_once_on_an_exclusive_worker(void **state)
{
    (void)state;
    for (unsigned jobs = 1; jobs <= MAX_JOBS; jobs++) {
        atomic_uint leaf_count = 0, error_count = 0;
        run_level(&(Level){
            .jobs = jobs, .depth = 2, .leaf_count = &leaf_count, .error_count = &error_count});
        assert_int_equal(leaf_count, WIDTH * WIDTH * WIDTH);
        assert_int_equal(error_count, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nested_loops_run_each_task_once_on_an_exclusive_worker),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
