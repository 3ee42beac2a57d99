/* One thread's stack while it is unwound. */
#pragma once

#include "step.h"

typedef struct {
    Process *process;
    Stack *stack;
    Registers registers; /* of the stack's last frame */
    /* The registers as a debugger computes them, while it still finds the correct frames. */
    Registers debugger_registers;
    /* Code analysis replaced a table step, so the two register sets may differ. */
    bool has_corrected_step;
    /* Code analysis proves the location of the last frame's return address. */
    bool is_return_verified;
} ThreadUnwinder;

/* Unwinds the last frame by the best available method. Fills in the frame, and records any error.
 */
UnwindStep unwinder_find_caller(ThreadUnwinder *unwinder);

/* Returns why the caller's pc in `step` is not a valid return address, or UNWIND_ERROR_NONE. */
UnwindError unwinder_validate_return(const ThreadUnwinder *unwinder, const UnwindStep *step);

/* Whether the link-time `address` is in startup code or a linker stub. */
bool is_in_stub(const ModuleTables *tables, uint64_t address);

/* Records that a debugger cannot unwind the last frame, unless it failed at an earlier one. */
void stack_record_cfi_error(Stack *stack, UnwindError error);

/* Records that the last frame's caller is unknown, unless an earlier frame's already is. */
void unwinder_record_unrecovered_error(ThreadUnwinder *unwinder, UnwindError error);

/* Returns the number of frames unwound: at least 1, and otherwise at most `max_frames`. */
uint64_t unwind_thread(Process *process, const TargetThread *thread, uint64_t max_frames,
                       bool collapses_recursion, Stack *stack);
