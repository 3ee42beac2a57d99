/* Three threads block in pause() while the main thread passes an invalid pointer to the vDSO. */
#include <pthread.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

enum { WORKER_COUNT = 3 };

static atomic_int started_count;

static void *work(void *argument)
{
    started_count++;
    pause();
    return argument;
}

int main(void)
{
    pthread_t thread;
    for (int i = 0; i < WORKER_COUNT; i++)
        pthread_create(&thread, NULL, work, NULL);
    while (started_count < WORKER_COUNT)
        usleep(1000);
    usleep(200000);
    return clock_gettime(CLOCK_MONOTONIC_COARSE, (struct timespec *)8) + 1;
}
