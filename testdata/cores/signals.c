/* Terminates with the signal that argv[1] selects. */
#include <assert.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static void handle_signal(int signal_number)
{
    abort();
}

static void handle_signal_with_info(int signal_number, siginfo_t *info, void *context)
{
    abort();
}

static void write_pointer(volatile int *pointer)
{
    *pointer = 1;
}

static void wait_for_kill(void)
{
    if (fork() == 0)
        _exit(kill(getppid(), SIGABRT));
    for (;;)
        pause();
}

int main(int argc, char **argv)
{
    const char *mode = argv[1];
    struct sigaction action = {.sa_handler = handle_signal};
    if (strstr(mode, "info"))
        action =
            (struct sigaction){.sa_sigaction = handle_signal_with_info, .sa_flags = SA_SIGINFO};
    if (strstr(mode, "masked"))
        sigfillset(&action.sa_mask);
    if (strstr(mode, "handled")) {
        sigaction(SIGSEGV, &action, NULL);
        sigaction(SIGUSR1, &action, NULL);
    }

    /* Leave stale data that resembles a siginfo_t where the kernel will put the signal frame. */
    for (int i = 64; strstr(mode, "stale") && i < 4096; i++)
        ((volatile long *)__builtin_frame_address(0))[-i] = SIGUSR1;
    if (strstr(mode, "null"))
        write_pointer((int *)8);
    if (strstr(mode, "protected"))
        write_pointer(mmap(0, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    if (strstr(mode, "constant"))
        write_pointer((int *)"text");
    if (strstr(mode, "user"))
        raise(SIGUSR1);
    signal(SIGQUIT, SIG_DFL); /* a shell's background jobs ignore it */
    if (strstr(mode, "quit"))
        raise(SIGQUIT);
    if (strstr(mode, "killed"))
        wait_for_kill();
    assert(argc == 0);
}
