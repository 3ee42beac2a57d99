/* Copies the registers and stacks of a running process. */
#pragma once

#include "live_proc.h"

typedef struct {
    Range memory;
    const uint8_t *bytes; /* the target's arena owns them */
} StackCopy;

typedef VEC(StackCopy) StackCopies;

/*
 * Appends the threads of `tids` that still exist to `target->threads`, in that order, and their
 * stacks to `copies`. `stacks` is from proc_read_mappings. Returns a malloc'ed error message, or
 * null. In either case no thread is traced afterwards.
 */
[[nodiscard]] char *live_capture_threads(Target *target, const ThreadIds *tids,
                                         const Ranges *stacks, StackCopies *copies);
