/* Isolates a library that may crash or hang on malformed input in a child process. */
#pragma once

#include <stdint.h>

typedef struct {
    unsigned cpu_seconds;
    /* Limit in bytes on additional address space and on each file written; 0 for none. */
    uint64_t max_bytes;
    int log_descriptor; /* file descriptor for stdout and stderr; -1 closes them */
} ChildLimits;

typedef struct {
    int error;  /* errno if fork failed, otherwise 0 */
    int signal; /* the terminating signal, or 0. SIGXCPU on a timeout */
} ChildStatus;

/*
 * Forks, calls `callback` in the child, and waits for it. Results return through shared memory or a
 * file descriptor, and the caller must validate that they are complete. Thread-safe, but the child
 * has only the calling thread: `callback` may use malloc and stdio, but no other lock that another
 * thread may hold.
 */
ChildStatus child_run(void (*callback)(void *context), void *context, ChildLimits limits);
