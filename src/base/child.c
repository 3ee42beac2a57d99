#include "base/child.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

constexpr int WALL_SECONDS_PER_CPU_SECOND = 10; /* timeout for a child that blocks */

static uint64_t get_mapped_size(void)
{
    char text[32] = "";
    const int descriptor = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    (void)!read(descriptor, text, sizeof text - 1);
    close(descriptor);
    return strtoull(text, nullptr, 10) * (uint64_t)sysconf(_SC_PAGESIZE);
}

static void lower_limit(unsigned resource, uint64_t max_value)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) == 0 && max_value < limit.rlim_cur) {
        limit.rlim_cur = (rlim_t)max_value;
        setrlimit(resource, &limit);
    }
}

static void redirect_output(int descriptor, int log_descriptor)
{
    if (log_descriptor < 0)
        close(descriptor);
    else
        dup2(log_descriptor, descriptor);
}

static void apply_limits(ChildLimits limits)
{
    redirect_output(STDOUT_FILENO, limits.log_descriptor);
    redirect_output(STDERR_FILENO, limits.log_descriptor);
    signal(SIGXCPU, SIG_DFL);
    signal(SIGALRM, SIG_DFL);
    lower_limit(RLIMIT_CORE, 0);
    lower_limit(RLIMIT_CPU, limits.cpu_seconds);
    alarm(limits.cpu_seconds * WALL_SECONDS_PER_CPU_SECOND);
    if (limits.max_bytes) {
        lower_limit(RLIMIT_AS, get_mapped_size() + limits.max_bytes);
        lower_limit(RLIMIT_FSIZE, limits.max_bytes);
    }
}

ChildStatus child_run(void (*callback)(void *context), void *context, ChildLimits limits)
{
    const pid_t child = fork();
    if (child < 0)
        return (ChildStatus){.error = errno};
    if (child == 0) {
        apply_limits(limits);
        callback(context);
        _exit(EXIT_SUCCESS);
    }
    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    const int signal_number = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    return (ChildStatus){.signal = signal_number == SIGALRM ? SIGXCPU : signal_number};
}
