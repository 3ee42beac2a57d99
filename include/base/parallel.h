/* Parallel loops on a shared thread pool. */
#pragma once

#include <stddef.h>

/* The last member of per-worker state; prevents false sharing with the next worker's. */
typedef struct {
    char bytes[128];
} CacheLinePadding;

/* `worker` is less than the loop's `jobs`. Tasks with the same `worker` never run concurrently. */
typedef void ParallelTask(void *context, size_t index, unsigned worker);

/*
 * Runs `task` for each index below `count`, started in order, on up to `jobs` threads. Nested loops
 * share the thread pool of the outermost loop, so an outer loop with `count` 1 keeps one pool alive
 * for all the loops inside it.
 */
void parallel_for(unsigned jobs, size_t count, ParallelTask *task, void *context);

typedef struct {
    void (*run)(void *context);
    void *context;
} ParallelStep;

/* Like parallel_for, for `count` independent `steps`. */
void parallel_run_steps(unsigned jobs, ParallelStep *steps, size_t count);

/* Returns the number of CPUs in this process's affinity mask. */
unsigned parallel_get_default_jobs(void);
