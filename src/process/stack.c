#include "cached_step.h"
#include "recursion.h"

#include <signal.h>

constexpr int MAX_UNWOUND_FRAMES = 8 << 20; /* per core dump */
constexpr int MAX_STORED_FRAMES = 1000000;  /* per core dump */
/* How far below its stack pointer a function may touch the stack. */
constexpr int MAX_PROBE_DISTANCE = 64 << 10;
constexpr int RED_ZONE = 512;
constexpr int MIN_OVERFLOW_DEPTH = 1000;

static uint64_t get_stack_pointer(const ThreadUnwinder *unwinder, const Registers *registers)
{
    return registers->values[unwinder->process->abi->stack_pointer];
}

static bool is_same_frame(const ThreadUnwinder *unwinder, const Registers *a, const Registers *b)
{
    return a->pc == b->pc && get_stack_pointer(unwinder, a) == get_stack_pointer(unwinder, b);
}

/* Stack pointers for detecting a stack overflow. */
typedef struct {
    uint64_t interrupted_sp; /* of a frame that a signal interrupted */
    uint64_t caller_sp;
} FrameBounds;

/* An access to a function's own frame faults only on a stack overflow. */
static bool is_fault_in_own_frame(const Target *target, const Stack *stack, FrameBounds bounds)
{
    return target->signal == SIGSEGV && target->is_fault &&
           target->fault_address != stack->frames.items[0].pc &&
           target->fault_address + MAX_PROBE_DISTANCE >= bounds.interrupted_sp &&
           target->fault_address < bounds.caller_sp;
}

/* For a fault whose address is not known, as when a handler on another stack has aborted. */
static bool is_near_stack_limit(const ThreadUnwinder *unwinder, FrameBounds bounds)
{
    const Target *target = unwinder->process->target;
    return vec_last(&unwinder->stack->frames)->number >= MIN_OVERFLOW_DEPTH &&
           target_find_segment(target, bounds.interrupted_sp - RED_ZONE) !=
               target_find_segment(target, bounds.caller_sp + MAX_PROBE_DISTANCE);
}

static bool has_overflowed(const ThreadUnwinder *unwinder, FrameBounds first, FrameBounds last)
{
    const Target *target = unwinder->process->target;
    if (first.interrupted_sp != last.interrupted_sp)
        return is_near_stack_limit(unwinder, last);
    return target->is_fault ? is_fault_in_own_frame(target, unwinder->stack, first)
                            : target->signal == SIGSEGV && !target->is_sent &&
                                  is_near_stack_limit(unwinder, first);
}

/* A signal or a coroutine may switch to a lower stack, so only a repeated frame counts as a loop.
 */
static UnwindError validate_step(const ThreadUnwinder *unwinder, const UnwindStep *step,
                                 const Registers *checkpoint)
{
    /* A value that is not a return address may be private data, so it is never reported. */
    const UnwindError error = step->error ? step->error : unwinder_validate_return(unwinder, step);
    if (error)
        return error;
    return is_same_frame(unwinder, &step->caller, &unwinder->registers) ||
                   is_same_frame(unwinder, &step->caller, checkpoint)
               ? UNWIND_ERROR_LOOP
               : UNWIND_ERROR_NONE;
}

uint64_t unwind_thread(Process *process, const TargetThread *thread, uint64_t max_frames,
                       bool collapses_recursion, Stack *stack)
{
    ThreadUnwinder unwinder = {.process = process, .stack = stack, .registers = thread->registers};
    Registers checkpoint = unwinder.registers; /* Brent's cycle detection */
    RecursionCollapser collapser = {};
    FrameBounds first = {}, last = {};
    StackFrame frame = {.pc = unwinder.registers.pc, .origin = FOUND_IN_REGISTERS};
    /* Linux zeroes the pc and the stack pointer of io_uring worker threads. */
    if (frame.pc == 0 && get_stack_pointer(&unwinder, &unwinder.registers) == 0 &&
        thread != process->target->threads.items) {
        stack->is_kernel_worker = frame.is_start_code = true;
        vec_push(&stack->frames, frame);
        return 1;
    }
    for (;;) {
        frame.stack_pointer = get_stack_pointer(&unwinder, &unwinder.registers);
        vec_push(&stack->frames, frame);
        const UnwindStep step = unwinder_find_caller_cached(&unwinder);
        UnwindError error =
            step.is_outermost ? UNWIND_ERROR_NONE : validate_step(&unwinder, &step, &checkpoint);
        if (!frame.is_return_address) {
            const uint64_t stack_pointer = get_stack_pointer(&unwinder, &unwinder.registers);
            const uint64_t caller_sp = step.error ? 0 : get_stack_pointer(&unwinder, &step.caller);
            last = (FrameBounds){stack_pointer,
                                 caller_sp > stack_pointer ? caller_sp : stack_pointer + RED_ZONE};
            first = frame.number ? first : last;
        }
        stack->reaches_start = step.is_outermost;
        if (step.is_outermost)
            break;
        if (!error && frame.number + 1 >= max_frames)
            error = UNWIND_ERROR_TOO_DEEP;
        if (error) {
            unwinder_record_unrecovered_error(&unwinder, error);
            break;
        }
        if (collapses_recursion)
            collapser_add_frame(&collapser, stack);
        unwinder.registers = step.caller;
        frame = (StackFrame){.pc = step.caller.pc,
                             .number = frame.number + 1,
                             .origin = step.origin,
                             .is_return_address = step.origin != FOUND_IN_SIGNAL_CONTEXT};
        if ((frame.number & (frame.number + 1)) == 0)
            checkpoint = unwinder.registers;
    }
    stack->is_overflow =
        thread == process->target->threads.items && has_overflowed(&unwinder, first, last);
    return frame.number + 1;
}

void stacks_unwind(Modules *modules, Stacks *stacks)
{
    Process process;
    process_init(&process, modules);
    uint64_t unwound_count = 0, stored_count = 0;
    vec_each (thread, &modules->target->threads) {
        Stack stack = {.tid = thread->tid, .has_partial_registers = thread->has_partial_registers};
        const bool is_within_limits =
            unwound_count < MAX_UNWOUND_FRAMES && stored_count < MAX_STORED_FRAMES;
        /* Half of the remaining frame limit is reserved for the other threads. */
        unwound_count += unwind_thread(
            &process, thread, is_within_limits ? (MAX_UNWOUND_FRAMES - unwound_count) / 2 : 1, true,
            &stack);
        stored_count += stack.frames.count;
        vec_push(stacks, stack);
    }
    process_deinit(&process);
}

void stacks_free(Stacks *stacks)
{
    vec_each (stack, stacks) {
        vec_free(&stack->frames);
        vec_free(&stack->cycles);
    }
    vec_free(stacks);
}
