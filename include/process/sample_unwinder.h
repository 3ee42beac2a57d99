/* Unwinds many stacks with one set of module tables, as the samples of a profile need. */
#pragma once

#include "process/stack.h"

constexpr size_t MAX_SAMPLED_MODULES = 8192;

typedef struct SampleUnwinder SampleUnwinder;

/* Between calls, modules may be appended, and `modules->target` and `mappings` may change. */
[[nodiscard]] SampleUnwinder *sample_unwinder_new(Modules *modules);
void sample_unwinder_free(SampleUnwinder *unwinder);

/* Replaces the contents of `stack`, whose `frames` are reused. Recursion is not collapsed. */
void sample_unwinder_unwind(SampleUnwinder *unwinder, const TargetThread *thread, Stack *stack);

/* Returns the index of the frame at which `stack` leaves the `recorded` memory for another stack,
 * if that explains its first error; or SIZE_MAX. */
size_t sample_unwinder_find_stack_switch(SampleUnwinder *unwinder, const Stack *stack,
                                         Range recorded);

/* Whether `frame`, which has no FDE, is in code that toolchains ship without one. */
bool sample_unwinder_is_runtime_stub(SampleUnwinder *unwinder, const StackFrame *frame);

typedef struct {
    const char *name;  /* owned by the module; or null */
    bool is_plt_entry; /* `name` is that of its target */
} SampleSymbol;

/* Returns the symbol that perf shows for the run-time `address`. */
SampleSymbol sample_unwinder_find_symbol(SampleUnwinder *unwinder, uint64_t address);

/* Returns the link-time start of the function at the run-time `address`, or 0 if it is unknown. */
uint64_t sample_unwinder_find_function_start(SampleUnwinder *unwinder, uint64_t address);

typedef enum {
    FRAME_POINTER_VALID,     /* it points at the function's frame record, or that is undecided */
    FRAME_POINTER_INHERITED, /* it still has the caller's value */
    FRAME_POINTER_CLOBBERED,
    FRAME_POINTER_UNNEEDED, /* it is not valid, in a function that never returns */
} FramePointerUse;

FramePointerUse sample_unwinder_check_frame_pointer(SampleUnwinder *unwinder, uint64_t address);
