/* Blocks one thread in the call that each argument names, and reports on stdout if one returns. */
#define _GNU_SOURCE
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

static char buffer[1 << 20];
static volatile size_t array_size = 64;

__attribute__((noipa)) static long block_in_call(const char *call)
{
    int descriptors[2];
    struct epoll_event event;
    sigset_t signals;
    sigemptyset(&signals);
    if (strcmp(call, "epoll_wait") == 0)
        return epoll_wait(epoll_create1(0), &event, 1, -1) + 1;
    if (strcmp(call, "sigtimedwait") == 0)
        return sigtimedwait(&signals, NULL, &(struct timespec){.tv_sec = 600}) + 1;
    if (strcmp(call, "recv") == 0 && socketpair(AF_UNIX, SOCK_STREAM, 0, descriptors) == 0) {
        const struct timeval timeout = {.tv_sec = 600};
        setsockopt(descriptors[0], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
        return recv(descriptors[0], buffer, 1, 0) + 1;
    }
    if (strcmp(call, "write") == 0 && pipe(descriptors) == 0)
        return write(descriptors[1], buffer, sizeof buffer) + 1;
    if (strcmp(call, "read") == 0 && pipe(descriptors) == 0)
        return read(descriptors[0], buffer, 1) + 1;
    if (strcmp(call, "nanosleep") == 0)
        return nanosleep(&(struct timespec){.tv_sec = 600}, NULL) + 1;
    if (strcmp(call, "poll") == 0)
        return poll(NULL, 0, 600000) + 1;
    while (strcmp(call, "spin") == 0)
        for (volatile int i = 0; i < 1000000; i++) {
        }
    return pause() + 1;
}

/* Only the frame pointer locates this function's return address. */
__attribute__((noipa)) static long block_with_dynamic_frame(void)
{
    volatile char array[array_size];
    struct epoll_event event;
    array[0] = 0;
    return epoll_wait(epoll_create1(0), &event, 1, -1) + array[0];
}

static void *run_thread(void *call)
{
    const long result = strcmp(call, "dynamic") == 0 ? block_with_dynamic_frame() : block_in_call(call);
    dprintf(1, "%s returned %ld: %s\n", (const char *)call, result - 1, strerror(errno));
    return NULL;
}

int main(int argc, char **argv)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    for (int i = 1; i < argc; i++) {
        pthread_t thread;
        if (strcmp(argv[i], "exit-main") == 0) {
            dprintf(1, "ready\n");
            pthread_exit(NULL);
        }
        pthread_create(&thread, NULL, run_thread, argv[i]);
    }
    dprintf(1, "ready\n");
    return read(0, buffer, 1) < 0;
}
