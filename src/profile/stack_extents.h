/* Derives how many bytes of stack the truncated samples needed, from complete samples of the same
 * thread. */
#pragma once

#include <stdint.h>

/* Empty when zero-initialized. */
typedef struct {
    void *threads; /* a tsearch tree */
    uint64_t thread_count;
    bool is_incomplete; /* a truncated sample's thread exceeded the limit on threads */
} StackExtents;

/* `stack_top` is the stack pointer of the outermost frame. */
void stack_extents_add_complete(StackExtents *extents, uint32_t tid, uint64_t stack_top);
void stack_extents_add_truncated(StackExtents *extents, uint32_t tid, uint64_t stack_pointer);

/* Frees `extents`. Returns the size that covers every truncated sample, or 0 if it is unknown. */
uint64_t stack_extents_finish(StackExtents *extents);
