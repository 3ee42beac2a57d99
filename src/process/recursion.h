/* Bounds the size of a growing stack: collapses recursion, and drops the middle frames if it is
 * still too deep. */
#pragma once

#include "process/stack.h"

constexpr size_t MAX_CYCLE_LENGTH = 64;

/* Zero-initialize it for each stack. */
typedef struct {
    uint32_t matches[MAX_CYCLE_LENGTH +
                     1]; /* [n]: consecutive frames that equal the frame n before them */
    size_t min_index;    /* no new cycle starts before this index */
    bool is_in_cycle;    /* the last cycle may still repeat */
} RecursionCollapser;

/* Call after each frame is filled in. A frame with an unwind error is never removed. */
void collapser_add_frame(RecursionCollapser *collapser, Stack *stack);
