/* Reads the files that describe a running process; see proc(5). */
#pragma once

#include "process/target.h"

typedef struct {
    char state; /* such as R, S, D, T or Z */
    uint32_t pid, namespace_pid, tracer_pid, uid;
    uint64_t blocked_signals;
    uint64_t sleep_count; /* voluntary context switches */
} ThreadStatus;

/* The registers of a blocked thread that the kernel shows without stopping it. */
typedef struct {
    bool is_running; /* then the other members are 0 */
    long number;     /* negative outside a system call */
    uint64_t first_argument, stack_pointer, pc;
} SystemCall;

typedef VEC(uint32_t) ThreadIds;

/* These return 0 or an errno value. */
int proc_read_status(uint32_t tid, ThreadStatus *status);
int proc_read_system_call(uint32_t tid, SystemCall *call);
int proc_list_threads(uint32_t pid, ThreadIds *tids);
/* These read from `target->proc_directory`. The first replaces `segments` and `mappings`, and sets
 * the set `stacks`, unless it is null, to the segments that are recognizably one thread's stack. */
int proc_read_mappings(Target *target, Ranges *stacks);
int proc_read_auxv(Target *target);

bool proc_is_pipe(uint32_t tid, uint64_t descriptor);

/* Returns a malloc'ed message that names why thread `tid` failed with `error_number`. */
[[nodiscard]] char *proc_describe_error(uint32_t tid, int error_number);

/* Copies up to `size` bytes from the address space of `tid`. Returns the number copied; if that is
 * 0, errno is set. */
size_t proc_read_memory(uint32_t tid, uint64_t address, void *buffer, size_t size);
