/*
 * Stops each of many threads at a random instruction of the C library, and then aborts. A thread
 * single-steps itself with the trap flag, and blocks in the last SIGTRAP handler. x86-64 only.
 */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fnmatch.h>
#include <math.h>
#include <pthread.h>
#include <regex.h>
#include <search.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    THREAD_COUNT = 500,
    MAX_STEPS = 2000,
    TRAP_FLAG = 0x100,
};

static sem_t has_stopped;
static long remaining_steps;
static volatile double sink;

/* A thread that stops in the C library's allocator would hold its lock forever. */
static _Alignas(16) char heap[64 << 20];
static size_t heap_used;

void *malloc(size_t size)
{
    char *block = heap + heap_used + 16;
    heap_used += 16 + (size + 15) / 16 * 16;
    ((size_t *)block)[-1] = size;
    return block;
}

void *calloc(size_t count, size_t size)
{
    void *(*volatile allocate)(size_t) = malloc;
    return allocate(count * size);
}

void *realloc(void *old, size_t size)
{
    const size_t old_size = old ? ((size_t *)old)[-1] : 0;
    return size <= old_size ? old : memcpy(malloc(size), old, old_size);
}

void free(void *block)
{
}

static int compare_versions(const void *a, const void *b)
{
    return strverscmp(a, b);
}

static void run_job(long job)
{
    char text[200], words[][8] = {"b10", "a2", "b9", "c", "a10", "b1", "z", "a1"};
    double number;
    regex_t pattern;
    void *tree = NULL;
    switch (job) {
    case 0:
        qsort(words, 8, 8, compare_versions);
        break;
    case 1:
        snprintf(text, sizeof text, "%g %5s %#lx", sink + 3.25, words[1], job);
        break;
    case 2:
        sscanf("2.5e3 word", "%lf %s", &number, text);
        break;
    case 3:
        regcomp(&pattern, "(a|b)+c", REG_EXTENDED);
        break;
    case 4:
        sink = fnmatch("*(a|b)[0-9]*.c", "abba7x.c", FNM_EXTMATCH);
        break;
    case 5:
        for (int i = 0; i < 8; i++)
            tsearch(words[i], &tree, compare_versions);
        break;
    case 6:
        inet_pton(AF_INET6, "2001:db8::1:2", words);
        inet_ntop(AF_INET6, words, text, sizeof text);
        break;
    default:
        sink = tgamma(sink + 4.5) + jn(3, sink + 2) + strtod("1.2345678901234567e-40", NULL);
        sink = 0;
    }
}

static void on_step(int signal)
{
    if (--remaining_steps > 0)
        return;
    sem_post(&has_stopped);
    for (;;)
        pause();
}

static void *run_thread(void *job)
{
    __asm__ volatile("pushf; orl %0, (%%rsp); popf" : : "i"(TRAP_FLAG) : "memory");
    for (;;)
        run_job((long)job);
}

int main(void)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 64 << 10);
    sem_init(&has_stopped, 0, 0);
    signal(SIGTRAP, on_step);
    srand(1);
    for (long i = 0; i < THREAD_COUNT; i++) {
        pthread_t thread;
        remaining_steps = 2 + rand() % MAX_STEPS;
        pthread_create(&thread, &attributes, run_thread, (void *)(i % 8));
        sem_wait(&has_stopped);
    }
    abort();
}
