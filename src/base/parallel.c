#include "base/parallel.h"

#include "base/vec.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

typedef struct ParallelLoop {
    ParallelTask *task;
    void *context;
    size_t count;
    unsigned jobs;
    unsigned depth; /* 1 for an outermost loop */
    struct ThreadPool *pool;
    atomic_size_t next_index;
    /* Threads that have joined the loop. Guarded by the pool's lock, as is busy_count. */
    unsigned worker_count;
    unsigned busy_count;
} ParallelLoop;

/* The threads of an outermost loop, which the loops inside it share. */
typedef struct ThreadPool {
    pthread_mutex_t lock;
    pthread_cond_t work_available;
    VEC(ParallelLoop *) loops; /* those that may have unstarted tasks, oldest first */
    VEC(pthread_t) threads;
    unsigned max_threads;
    bool is_done;
} ThreadPool;

static thread_local const ParallelLoop *current_loop;

static void run_tasks(ParallelLoop *loop, unsigned worker)
{
    const ParallelLoop *const outer = current_loop;
    current_loop = loop;
    for (size_t index; (index = atomic_fetch_add(&loop->next_index, 1)) < loop->count;)
        loop->task(loop->context, index, worker);
    current_loop = outer;
}

/* Runs tasks of a loop nested deeper than `depth`, or waits on `work_available`. The caller holds
 * `pool->lock`. */
static void run_tasks_or_wait(ThreadPool *pool, unsigned depth)
{
    vec_each (entry, &pool->loops) {
        ParallelLoop *loop = *entry;
        if (loop->depth <= depth || loop->worker_count == loop->jobs ||
            loop->next_index >= loop->count)
            continue;
        const unsigned worker = loop->worker_count++;
        loop->busy_count++;
        pthread_mutex_unlock(&pool->lock);
        run_tasks(loop, worker);
        pthread_mutex_lock(&pool->lock);
        loop->busy_count--;
        pthread_cond_broadcast(&pool->work_available);
        return;
    }
    pthread_cond_wait(&pool->work_available, &pool->lock);
}

static void *run_worker(void *argument)
{
    ThreadPool *pool = argument;
    pthread_mutex_lock(&pool->lock);
    while (!pool->is_done)
        run_tasks_or_wait(pool, 0);
    pthread_mutex_unlock(&pool->lock);
    return nullptr;
}

/* If pthread_create fails, the existing threads run all tasks. */
static void submit_loop(ThreadPool *pool, ParallelLoop *loop)
{
    pthread_mutex_lock(&pool->lock);
    vec_push(&pool->loops, loop);
    pthread_t thread;
    for (size_t i = 1; i < loop->count && pool->threads.count < pool->max_threads &&
                       pthread_create(&thread, nullptr, run_worker, pool) == 0;
         i++)
        vec_push(&pool->threads, thread);
    pthread_cond_broadcast(&pool->work_available);
    pthread_mutex_unlock(&pool->lock);
}

static void join_loop(ThreadPool *pool, const ParallelLoop *loop)
{
    pthread_mutex_lock(&pool->lock);
    size_t retained_count = 0;
    vec_each (entry, &pool->loops)
        if (*entry != loop)
            pool->loops.items[retained_count++] = *entry;
    pool->loops.count = retained_count;
    while (loop->busy_count > 0)
        run_tasks_or_wait(pool, loop->depth);
    pool->is_done = loop->depth == 1;
    pthread_cond_broadcast(&pool->work_available);
    pthread_mutex_unlock(&pool->lock);
}

void parallel_for(unsigned jobs, size_t count, ParallelTask *task, void *context)
{
    if (jobs <= 1 || (count <= 1 && current_loop)) {
        for (size_t index = 0; index < count; index++)
            task(context, index, 0);
        return;
    }
    ThreadPool local_pool = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
                             .max_threads = jobs - 1};
    ParallelLoop loop = {.task = task,
                         .context = context,
                         .count = count,
                         .jobs = jobs,
                         .depth = current_loop ? current_loop->depth + 1 : 1,
                         .pool = current_loop ? current_loop->pool : &local_pool,
                         .worker_count = 1};
    submit_loop(loop.pool, &loop);
    run_tasks(&loop, 0);
    join_loop(loop.pool, &loop);

    vec_each (thread, &local_pool.threads)
        pthread_join(*thread, nullptr);
    vec_free(&local_pool.threads);
    vec_free(&local_pool.loops);
}

static void run_step(void *context, size_t index, unsigned worker)
{
    (void)worker;
    const ParallelStep *steps = context;
    steps[index].run(steps[index].context);
}

void parallel_run_steps(unsigned jobs, ParallelStep *steps, size_t count)
{
    parallel_for(jobs, count, run_step, steps);
}

unsigned parallel_get_default_jobs(void)
{
    cpu_set_t processors;
    if (sched_getaffinity(0, sizeof processors, &processors) != 0)
        return 1;
    return (unsigned)CPU_COUNT(&processors);
}
