/* Why a process terminated: the signal, its sender, and any signal that was being handled. */
#include "crash_info.h"

#include "toolchain/routines.h"

#include <signal.h>

static void identify_handled_signals(Target *target, uint64_t blocked, Stack *stack,
                                     CrashInfo *crash)
{
    vec_each (frame, &stack->frames) {
        if (!frame->is_trampoline)
            continue;
        const HandledSignal signal = signal_read_frame(target, frame->stack_pointer, &blocked);
        frame->handled_signal = (uint8_t)signal.number;
        /* The earliest fault is the root cause. */
        if (crash && frame != vec_last(&stack->frames) &&
            (signal.is_fault || !crash->handled_signal.is_fault)) {
            crash->handled_signal = signal;
            crash->interrupted_frame = frame + 1;
        }
    }
}

static bool has_role(const CoreReport *report, const StackFrame *frame, Role role)
{
    const SymbolizedPc *pc_info = core_get_pc_info(report, frame);
    return pc_info->functions.count &&
           routine_has_role(vec_last(&pc_info->functions)->symbol, role);
}

/* Returns the caller of abort() or of a libc function that aborts, or null. */
static const StackFrame *find_abort_caller(const CoreReport *report, const Stack *stack)
{
    const StackFrame *caller = nullptr;
    vec_each (frame, &stack->frames) {
        if (frame->is_trampoline)
            break;
        if (has_role(report, frame, ROLE_ABORTS))
            caller = frame == vec_last(&stack->frames) ? frame : frame + 1;
    }
    return caller;
}

/* Returns the outermost such frame, since later faults occur while handling the panic; or null. */
static const StackFrame *find_panicking_frame(const CoreReport *report, const Stack *stack)
{
    for (const StackFrame *frame = vec_last(&stack->frames); frame > stack->frames.items; frame--)
        if (has_role(report, frame - 1, ROLE_RAISES_FAULT))
            return frame;
    return nullptr;
}

static SignalSender get_signal_sender(const Target *target)
{
    if (!target->is_sent)
        return SENDER_NONE;
    vec_each (thread, &target->threads)
        if (thread->tid == target->sender_pid)
            return SENDER_SELF;
    return SENDER_OTHER;
}

/* A garbage collector write-protects its heap as a write barrier, and resumes after the fault. */
static bool is_protection_fault(const Target *target, const Stack *stack)
{
    return target->signal == SIGSEGV && target->is_fault && !stack->is_overflow &&
           target->fault_address != stack->frames.items->pc &&
           target_find_segment(target, target->fault_address) &&
           !target_find_mapping(target, target->fault_address);
}

void crash_info_collect(CoreReport *report, Target *target)
{
    CrashInfo *crash = &report->crash;
    *crash = (CrashInfo){.signal = target->signal,
                         .sender = get_signal_sender(target),
                         .sender_pid = target->sender_pid,
                         .is_fault = target->is_fault,
                         .fault_address = target->fault_address};
    for (size_t i = 0; i < report->stacks.count; i++)
        identify_handled_signals(target, target->threads.items[i].blocked_signals,
                                 &report->stacks.items[i], i == 0 ? crash : nullptr);
    if (report->stacks.count == 0)
        return;
    const Stack *stack = report->stacks.items;
    crash->is_protection_fault = is_protection_fault(target, stack);
    crash->faulting_frame = stack->frames.items;
    crash->panicking_frame = find_panicking_frame(report, stack);
    const StackFrame *caller = find_abort_caller(report, stack);
    if (target->signal == SIGABRT && crash->sender != SENDER_OTHER && caller) {
        crash->sender = SENDER_ABORT;
        crash->faulting_frame = caller;
    }
}
