/* The methods of unwinding one frame. */
#pragma once

#include "process.h"

typedef struct {
    UnwindError error;
    bool is_outermost;
    bool has_stack_pointer_rule; /* the row has a rule for the stack pointer, as in longjmp */
    FrameOrigin origin;
    Registers caller;
} UnwindStep;

/* `address` is the frame's link-time address in the module of `fde`. */
UnwindStep step_by_cfi(Process *process, const Registers *registers, const Fde *fde,
                       uint64_t address);

/* For a frame that is in a call. `address` is as above. */
UnwindStep step_by_exidx(Process *process, const Registers *registers, const Unwind *unwind,
                         uint64_t address);

/* `state` is the abstract state at the frame's instruction. */
UnwindStep step_by_state(Process *process, const Registers *registers, const AbstractState *state);
/* Needs only the code reachable from the pc. Fails unless all returns that it reaches agree. */
UnwindStep step_by_emulation(Process *process, const Registers *registers, bool is_in_call);

/* Sets the caller's pc, once its other registers are set. */
void step_finish_return(const Process *process, UnwindStep *step, uint64_t return_address);
/* Whether both lead to the same pc and stack pointer. */
bool have_same_caller(const Process *process, const UnwindStep *a, const UnwindStep *b);
/* Whether a register is known in both, with different values. */
bool have_register_conflict(const Registers *a, const Registers *b);
bool is_after_call(Process *process, uint64_t pc);

/* Whether the code here is the system call that returns from a signal handler. */
bool is_signal_trampoline(Process *process, uint64_t pc);
UnwindStep step_out_of_signal(Process *process, const Registers *registers);

/* Heuristics that need no unwind information. They fail unless the result is plausible. */
UnwindStep step_by_return_slot(Process *process, const Registers *registers);
UnwindStep step_by_frame_pointer(Process *process, const Registers *registers);
