#include "cli/progress.h"

#include "io/escape.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define CLEAR_LINE "\r\033[K"
/* Disables line wrapping, since CLEAR_LINE cannot clear a wrapped line. */
#define NO_WRAP(text) "\033[?7l" text "\033[?7h"

constexpr long INITIAL_DELAY_MS = 1000;
constexpr long REFRESH_INTERVAL_MS = 200;

struct Progress {
    pthread_t thread;
    sem_t stop;
    atomic_size_t done_count, total_count;
    _Atomic(const char *) path;
};

static bool wait_for_stop(Progress *progress, long timeout_ms)
{
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    const long nanoseconds = deadline.tv_nsec + timeout_ms % 1000 * 1000000;
    deadline.tv_sec += timeout_ms / 1000 + nanoseconds / 1000000000;
    deadline.tv_nsec = nanoseconds % 1000000000;
    return sem_timedwait(&progress->stop, &deadline) == 0;
}

static void draw_status_line(const Progress *progress)
{
    const char *path = progress->path;
    if (!path) {
        fputs(CLEAR_LINE "dwlint: looking for files", stderr);
        return;
    }
    AUTO_FREE char *name = escape_string(ESCAPE_TERMINAL, path);
    fprintf(stderr, CLEAR_LINE NO_WRAP("dwlint: %zu of %zu files done; checking %s"),
            (size_t)progress->done_count, (size_t)progress->total_count, name);
}

static void *run_progress_thread(void *argument)
{
    Progress *progress = argument;
    if (wait_for_stop(progress, INITIAL_DELAY_MS))
        return nullptr;
    do
        draw_status_line(progress);
    while (!wait_for_stop(progress, REFRESH_INTERVAL_MS));
    fputs(CLEAR_LINE, stderr);
    return nullptr;
}

Progress *progress_start(void)
{
    const char *terminal = getenv("TERM");
    if (!isatty(STDERR_FILENO) || (terminal && strcmp(terminal, "dumb") == 0))
        return nullptr;
    Progress *progress = mem_alloc(1, sizeof *progress);
    sem_init(&progress->stop, 0, 0);
    if (pthread_create(&progress->thread, nullptr, run_progress_thread, progress) == 0)
        return progress;
    free(progress);
    return nullptr;
}

void progress_set_total(Progress *progress, size_t file_count)
{
    if (progress)
        progress->total_count = file_count;
}

void progress_begin_file(Progress *progress, const char *path)
{
    if (progress)
        progress->path = path;
}

void progress_end_file(Progress *progress)
{
    if (progress)
        progress->done_count++;
}

void progress_stop(Progress *progress)
{
    if (!progress)
        return;
    sem_post(&progress->stop);
    pthread_join(progress->thread, nullptr);
    sem_destroy(&progress->stop);
    free(progress);
}
