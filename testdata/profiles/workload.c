/* Spends 30 ms of CPU time in each of a thread, a forked child, and that child after an exec. */
#include <pthread.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static volatile unsigned long counter;

[[gnu::noipa]] static void spin(void)
{
    const clock_t end = clock() + CLOCKS_PER_SEC * 30 / 1000;
    while (clock() < end)
        for (int i = 0; i < 100000; i++)
            counter++;
}

#define DEFINE_CALLER(name)                                                                        \
    [[gnu::noipa]] static void *name(void *argument)                                               \
    {                                                                                              \
        spin();                                                                                    \
        return argument;                                                                           \
    }

DEFINE_CALLER(run_thread)
DEFINE_CALLER(run_child)
DEFINE_CALLER(run_after_exec)

int main(int argc, char **argv)
{
    if (argc > 1)
        return run_after_exec(nullptr) != nullptr;
    if (fork() == 0) {
        run_child(nullptr);
        return execl(argv[0], argv[0], "again", nullptr);
    }
    pthread_t thread;
    pthread_create(&thread, nullptr, run_thread, nullptr);
    pthread_join(thread, nullptr);
    return wait(nullptr) < 0;
}
