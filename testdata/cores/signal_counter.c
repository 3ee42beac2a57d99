/* Sends itself queued signals until stdin is closed, then prints how many were not delivered. */
#define _GNU_SOURCE
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

static volatile sig_atomic_t pending_count;

static void handle_signal(int number)
{
    (void)number;
    pending_count--;
}

int main(void)
{
    signal(SIGRTMIN, handle_signal);
    dprintf(1, "ready\n");
    const pid_t pid = getpid();
    while (poll(&(struct pollfd){.fd = 0, .events = POLLIN}, 1, 0) <= 0) {
        for (int i = 0; i < 1000; i++) {
            pending_count++;
            syscall(SYS_tgkill, pid, pid, SIGRTMIN);
        }
    }
    printf("%d lost\n", pending_count);
    return 0;
}
