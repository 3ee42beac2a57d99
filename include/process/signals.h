/* Recovers the signal that a handler was handling from its Linux signal frame. */
#pragma once

#include "process/target.h"

typedef struct {
    int number; /* 0 if unknown */
    bool is_fault;
    uint64_t fault_address;
} HandledSignal;

/*
 * `context` is the stack pointer of a signal trampoline. On entry `*blocked` is the handler's
 * signal mask, or 0 if unknown; on return it is the mask of the interrupted code.
 */
HandledSignal signal_read_frame(Target *target, uint64_t context, uint64_t *blocked);
