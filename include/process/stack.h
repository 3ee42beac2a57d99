/* The stacks of a dumped process. */
#pragma once

#include "model/unwind.h"
#include "process/modules.h"

/* How a frame was found. */
typedef enum {
    FOUND_IN_REGISTERS,
    FOUND_BY_CFI,
    FOUND_IN_CODE, /* by analysis of its callee's machine code */
    FOUND_IN_SIGNAL_CONTEXT,
    /* The call target is not code, so the return address was still where the call put it. */
    FOUND_AFTER_INVALID_CALL,
    GUESSED_FROM_FRAME_POINTER,
    GUESSED_FROM_RETURN_SLOT, /* from the top of the stack, or the link register */
    FRAME_ORIGIN_COUNT,
} FrameOrigin;

/* The result of verifying a frame's unwind row against the machine code. */
typedef enum {
    ROW_VERIFICATION_NONE, /* there is none, or none was needed */
    ROW_VERIFICATION_UNDECIDED,
    ROW_VERIFICATION_PASSED,
    ROW_VERIFICATION_FAILED,
} RowVerification;

typedef struct {
    uint64_t pc;
    uint64_t number; /* its depth, including collapsed and omitted frames */
    uint64_t stack_pointer;
    FrameOrigin origin;
    RowVerification row_verification;
    bool is_return_address; /* so the frame is at `pc` - 1 */
    bool is_trampoline;     /* it returns from a signal handler */
    bool is_start_code;     /* it is where a process or a context starts, and has no FDE */
    uint8_t handled_signal; /* of a trampoline, set by the rules; otherwise 0 */
} StackFrame;

/* Why the caller of a frame cannot be determined reliably. */
typedef enum {
    UNWIND_ERROR_NONE,
    UNWIND_ERROR_NO_FDE,
    UNWIND_ERROR_NO_MODULE_FILE,
    UNWIND_ERROR_GENERATED_CODE,
    UNWIND_ERROR_FOREIGN_CODE,
    UNWIND_ERROR_NOT_CODE,
    UNWIND_ERROR_MALFORMED_CFI,
    UNWIND_ERROR_WRONG_CFI,
    UNWIND_ERROR_STACK_SWITCH,
    UNWIND_ERROR_UNMARKED_TRAMPOLINE,
    UNWIND_ERROR_UNKNOWN_REGISTER,
    UNWIND_ERROR_UNREADABLE,
    UNWIND_ERROR_TRUNCATED,
    UNWIND_ERROR_INVALID_RETURN,
    UNWIND_ERROR_OVERWRITTEN, /* the saved return address was overwritten */
    UNWIND_ERROR_LOOP,
    UNWIND_ERROR_TOO_DEEP,
    UNWIND_ERROR_NOT_STOPPED, /* see TargetThread.has_partial_registers */
    UNWIND_ERROR_COUNT,
} UnwindError;

/* What a debugger that uses only the unwind tables shows as the caller of the failing frame. */
typedef enum {
    CFI_UNWIND_NO_FRAME,   /* it stops there, or has to guess */
    CFI_UNWIND_INVALID_PC, /* not a code address. It may be private data, so it is not stored */
    CFI_UNWIND_WRONG_PC,   /* Stack.wrong_pc, a code address that is not the caller */
} CfiUnwindResult;

/* Collapsed recursion: the `length` frames at index `first` repeat `repeat_count` times. */
typedef struct {
    size_t first, length;
    uint64_t repeat_count;
} RecursionCycle;

typedef struct {
    uint32_t tid;
    /* Innermost first; never empty. Frame numbers skip after a cycle, and where the middle of a
     * very deep stack is omitted. */
    VEC(StackFrame) frames;
    VEC(RecursionCycle) cycles; /* sorted by `first`, and disjoint */
    bool is_kernel_worker;      /* such as an io_uring worker, which never runs user code */
    bool has_partial_registers; /* see TargetThread */
    bool reaches_start;         /* the last frame is the outermost, perhaps after heuristic steps */
    bool is_overflow;           /* the thread ran out of stack */

    /* The first frame (an index) at which a debugger that uses only the unwind tables fails. */
    UnwindError cfi_error;
    size_t cfi_error_frame;
    CfiUnwindResult cfi_result;
    uint64_t wrong_pc;

    /* The first frame at which code analysis fails too; later frames are heuristic. It is never
     * before `cfi_error_frame`. UNWIND_ERROR_NONE if code analysis recovered every caller. */
    UnwindError unrecovered_error;
    size_t unrecovered_frame;
} Stack;

typedef VEC(Stack) Stacks;

/* Appends one stack per thread, in thread order. Opens the modules that contain frames. */
void stacks_unwind(Modules *modules, Stacks *stacks);
void stacks_free(Stacks *stacks);

static inline uint64_t stack_frame_get_address(const StackFrame *frame)
{
    return frame->pc - frame->is_return_address;
}

static inline bool stack_frame_is_guessed(const StackFrame *frame)
{
    return frame->origin >= GUESSED_FROM_FRAME_POINTER;
}

/* Whether the outermost frame was reached without a heuristic step. */
static inline bool stack_is_complete(const Stack *stack)
{
    return stack->unrecovered_error == UNWIND_ERROR_NONE;
}
