/*
 * Each thread is stopped separately, and only while its registers and stack are copied. The process
 * must not notice, even if dwlint is killed at any point:
 *
 * - PTRACE_SEIZE and PTRACE_INTERRUPT send no signal. When the tracer detaches or dies, the kernel
 *   resumes the thread, or returns it to the group-stop that it was in.
 * - A thread may stop for a signal instead. waitid with WNOWAIT leaves that signal in the thread,
 *   so it is delivered if the tracer dies.
 * - Any stop makes epoll_wait, sigtimedwait and others fail with EINTR, and cuts a blocked write
 *   short; see signal(7). A thread in such a call is never traced. The kernel shows its pc and
 *   stack pointer without a stop.
 */
#include "live_threads.h"

#include "base/sort.h"
#include "notes.h"

#include <elf.h>
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

constexpr uint64_t RED_ZONE_SIZE = 512; /* the largest of any architecture */
constexpr size_t MAX_STACK_SIZE = 64 << 20;
constexpr size_t MAX_HEAP_STACK_SIZE = 256 << 10; /* of a coroutine, whose stack's end is unknown */
constexpr size_t MAX_TOTAL_SIZE = 1 << 30;
constexpr size_t MAX_REGISTER_SET_SIZE = 1024;

/* A running thread may be about to enter a call that must not be interrupted. It is stopped only
 * if it was running in this many passes, since an event loop is soon found blocked. */
constexpr unsigned RUNNING_PASS_COUNT = 4;
constexpr unsigned MAX_PASS_COUNT = 16;
constexpr struct timespec PASS_INTERVAL = {.tv_nsec = 250'000};
constexpr struct timespec STOP_POLL_INTERVAL = {.tv_nsec = 1'000'000};
constexpr unsigned MAX_IDLE_POLL_COUNT = 5000;

typedef enum {
    CAPTURE_PENDING,
    CAPTURE_INTERRUPTED, /* it is traced, and has not stopped yet */
    CAPTURE_DONE,
    CAPTURE_EXITED,
} CaptureState;

typedef struct {
    uint64_t tid;
    CaptureState state;
    TargetThread thread;
} ThreadCapture;

typedef struct {
    Target *target;
    const Ranges *stacks;
    StackCopies *copies;
    VEC(ThreadCapture) threads; /* by tid */
    size_t interrupted_count;
    bool has_native_abi; /* its system call numbers are those of this program */
    VEC(uint8_t) buffer; /* reused, so that no page fault prolongs a stop */
    size_t total_size;
    char *error;
} Capture;

/* Whether the kernel restarts `call` after a stop, with no effect that the caller can see. */
static bool is_restartable(const Capture *capture, uint32_t tid, const SystemCall *call)
{
    static const long numbers[] = {
        SYS_futex,  SYS_nanosleep, SYS_clock_nanosleep, SYS_ppoll,           SYS_pselect6,
        SYS_waitid, SYS_flock,     SYS_rt_sigsuspend,   SYS_restart_syscall,
#ifdef SYS_wait4
        SYS_wait4,
#endif
#ifdef SYS_pause
        SYS_pause,
#endif
#ifdef SYS_poll
        SYS_poll,
#endif
#ifdef SYS_select
        SYS_select,
#endif
    };
    if (!capture->has_native_abi)
        return false;
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if (call->number == numbers[i])
            return true;
    return call->number == SYS_read && proc_is_pipe(tid, call->first_argument);
}

static void record_error(Capture *capture, ThreadCapture *thread, int error_number)
{
    ThreadStatus status;
    if (error_number == ESRCH || proc_read_status(thread->thread.tid, &status) != 0 ||
        status.state == 'Z' || status.state == 'X')
        thread->state = CAPTURE_EXITED;
    else if (!capture->error)
        capture->error = proc_describe_error(thread->thread.tid, error_number);
}

/* Copies the stack of `thread` into `capture->buffer`, and returns its address range. */
static Range read_stack(Capture *capture, const TargetThread *thread)
{
    const uint64_t pointer = thread->registers.values[capture->target->arch->core->stack_pointer];
    const size_t max_size =
        ranges_find(capture->stacks, pointer) ? MAX_STACK_SIZE : MAX_HEAP_STACK_SIZE;
    Range range = range_from_size(pointer, max_size);
    const TargetSegment *segment = target_find_segment(capture->target, pointer);
    if (segment)
        range = range_intersect((Range){pointer - RED_ZONE_SIZE, range.end}, segment->memory);
    const size_t size = capture->total_size < MAX_TOTAL_SIZE ? (size_t)range_get_size(range) : 0;
    vec_reserve(&capture->buffer, size);
    return range_from_size(range.start,
                           proc_read_memory(thread->tid, range.start, capture->buffer.items, size));
}

static void finish_thread(Capture *capture, ThreadCapture *thread, Range stack)
{
    const size_t size = (size_t)range_get_size(stack);
    if (size)
        vec_push(capture->copies,
                 {stack, arena_copy(&capture->target->arena, capture->buffer.items, size)});
    capture->total_size += size;
    thread->state = CAPTURE_DONE;
}

/* Threads that are stopped */

static long call_ptrace(enum __ptrace_request request, uint32_t tid, uintptr_t address,
                        uintptr_t data)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    return ptrace(request, (pid_t)tid, (void *)address, (void *)data);
}

/* The result is empty if the thread lacks the set, and is valid until the next call. */
static Bytes read_register_set(Capture *capture, uint32_t tid, unsigned note_type)
{
    struct iovec vector = {capture->buffer.items, MAX_REGISTER_SET_SIZE};
    const bool is_read = call_ptrace(PTRACE_GETREGSET, tid, note_type, (uintptr_t)&vector) == 0;
    return (Bytes){capture->buffer.items, is_read ? vector.iov_len : 0};
}

static bool read_registers(Capture *capture, TargetThread *thread)
{
    Target *target = capture->target;
    const CoreAbi *abi = target->arch->core;
    SavedRegisters general = abi->thread_status;
    general.offset = 0; /* the register set is only the pr_reg member of the note */
    if (!notes_read_registers(target, read_register_set(capture, thread->tid, NT_PRSTATUS),
                              &general, &thread->registers))
        return false;
    if (abi->float_status.count)
        notes_read_registers(target, read_register_set(capture, thread->tid, NT_FPREGSET),
                             &abi->float_status, &thread->registers);
    if (abi->code_mask_note)
        notes_read_code_mask(target, read_register_set(capture, thread->tid, abi->code_mask_note));
    call_ptrace(PTRACE_GETSIGMASK, thread->tid, sizeof thread->blocked_signals,
                (uintptr_t)&thread->blocked_signals);
    return true;
}

/* `status` is a signal number, with an event in its second byte unless that signal is pending. */
static void capture_stopped_thread(Capture *capture, ThreadCapture *thread, int status)
{
    const bool has_registers = read_registers(capture, &thread->thread);
    const Range stack = has_registers ? read_stack(capture, &thread->thread) : (Range){};
    const bool is_detached =
        call_ptrace(PTRACE_DETACH, thread->thread.tid, 0, status >> 8 ? 0 : (uintptr_t)status) == 0;
    if (has_registers)
        finish_thread(capture, thread, stack);
    else if (!is_detached)
        thread->state = CAPTURE_EXITED;
    else if (!capture->error)
        capture->error = mem_printf("thread %" PRIu64 " has no NT_PRSTATUS register set for %s",
                                    thread->tid, capture->target->arch->name);
}

/* Returns false if no traced thread has stopped or exited. */
static bool handle_event(Capture *capture)
{
    constexpr int flags = WEXITED | WNOHANG | __WALL | __WNOTHREAD;
    siginfo_t event = {};
    if (waitid(P_ALL, 0, &event, flags | WSTOPPED | WNOWAIT) != 0 || event.si_pid == 0)
        return false;
    const size_t after = vec_upper_bound(&capture->threads, tid, (uint64_t)event.si_pid);
    ThreadCapture *thread = &capture->threads.items[after ? after - 1 : 0];
    /* A thread takes the id of the process when it calls execve. */
    const bool is_expected =
        thread->tid == (uint64_t)event.si_pid && thread->state == CAPTURE_INTERRUPTED;
    capture->interrupted_count -= is_expected;
    if (event.si_code != CLD_TRAPPED) {
        waitid(P_PID, (id_t)event.si_pid, &event, flags);
        thread->state = is_expected ? CAPTURE_EXITED : thread->state;
    } else if (is_expected) {
        capture_stopped_thread(capture, thread, event.si_status);
    } else if (!capture->error) {
        capture->error = mem_strdup("the process called execve while it was read; try again");
    }
    return !capture->error;
}

/* Returns when all interrupted threads are handled, or after `max_idle_count` polls without one. */
static void wait_for_stops(Capture *capture, unsigned max_idle_count)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    for (unsigned idle_count = 0; capture->interrupted_count > 0 && !capture->error;) {
        if (handle_event(capture))
            continue;
        if (idle_count == max_idle_count)
            return;
        idle_count += sigtimedwait(&signals, nullptr, &STOP_POLL_INTERVAL) < 0;
    }
}

static void interrupt_thread(Capture *capture, ThreadCapture *thread)
{
    if (call_ptrace(PTRACE_SEIZE, thread->thread.tid, 0, 0) != 0) {
        record_error(capture, thread, errno);
        return;
    }
    /* If this fails, the thread is exiting, which is an event too. */
    call_ptrace(PTRACE_INTERRUPT, thread->thread.tid, 0, 0);
    thread->state = CAPTURE_INTERRUPTED;
    capture->interrupted_count++;
    wait_for_stops(capture, 1);
}

/* Threads that are not stopped */

/* `before` is the status before the copy. Leaves `thread->state` unchanged if the thread ran since;
 * with `allows_wakeups`, only if it is now in another call. */
static void capture_blocked_thread(Capture *capture, ThreadCapture *thread, const SystemCall *call,
                                   const ThreadStatus *before, bool allows_wakeups)
{
    TargetThread copy = {.tid = thread->thread.tid,
                         .blocked_signals = before->blocked_signals,
                         .registers.pc = call->pc,
                         .has_partial_registers = true};
    register_set(&copy.registers, capture->target->arch->core->stack_pointer, call->stack_pointer);
    SystemCall first, last;
    ThreadStatus after;
    int error = proc_read_system_call(copy.tid, &first);
    const Range stack = read_stack(capture, &copy);
    error = error ? error : proc_read_system_call(copy.tid, &last);
    error = error ? error : proc_read_status(copy.tid, &after);
    if (error) {
        record_error(capture, thread, error);
    } else if (first.pc == call->pc && first.stack_pointer == call->stack_pointer &&
               last.pc == call->pc && last.stack_pointer == call->stack_pointer &&
               (allows_wakeups || after.sleep_count == before->sleep_count)) {
        thread->thread = copy;
        finish_thread(capture, thread, stack);
    }
}

static void capture_thread(Capture *capture, ThreadCapture *thread, unsigned pass)
{
    const uint32_t tid = thread->thread.tid;
    SystemCall call;
    int error = proc_read_system_call(tid, &call);
    if (!error && call.is_running && pass < RUNNING_PASS_COUNT)
        return;
    /* An interrupted thread that never stopped is in an uninterruptible sleep. */
    const bool can_stop = thread->state == CAPTURE_PENDING;
    if (!error && can_stop &&
        (call.is_running || call.number < 0 || is_restartable(capture, tid, &call))) {
        interrupt_thread(capture, thread);
        return;
    }
    ThreadStatus status;
    error = error ? error : proc_read_status(tid, &status);
    if (error || status.state == 'Z' || status.state == 'X')
        record_error(capture, thread, error ? error : ESRCH);
    else if (can_stop && (status.state == 'T' || status.state == 't'))
        interrupt_thread(capture, thread); /* that stop has already interrupted the call */
    else if (!call.is_running)
        capture_blocked_thread(capture, thread, &call, &status, pass > RUNNING_PASS_COUNT);
}

/* Returns the last thread that is still in `state` afterwards, or null. */
static const ThreadCapture *run_pass(Capture *capture, CaptureState state, unsigned pass)
{
    const ThreadCapture *remaining = nullptr;
    vec_each (thread, &capture->threads) {
        if (thread->state != state || capture->error)
            continue;
        capture_thread(capture, thread, pass);
        wait_for_stops(capture, 0);
        remaining = thread->state == state ? thread : remaining;
    }
    return remaining;
}

/* Only a stopped thread can be detached, but the exit of this thread detaches any other. */
static void *run_tracer(void *context)
{
    Capture *capture = context;
    const ThreadCapture *missed;
    for (unsigned pass = 0;
         (missed = run_pass(capture, CAPTURE_PENDING, pass)) && pass < MAX_PASS_COUNT; pass++)
        nanosleep(&PASS_INTERVAL, nullptr);
    wait_for_stops(capture, MAX_IDLE_POLL_COUNT);
    missed = missed ? missed : run_pass(capture, CAPTURE_INTERRUPTED, MAX_PASS_COUNT);
    if (missed && !capture->error)
        capture->error =
            mem_printf("thread %" PRIu64 " neither stopped nor remained blocked while it was read",
                       missed->tid);
    return nullptr;
}

static void run_tracer_thread(Capture *capture)
{
    /* SIGCHLD must stay pending for sigtimedwait. SIGTSTP would prolong the stop of a thread. */
    sigset_t signals, previous;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGTSTP);
    pthread_sigmask(SIG_BLOCK, &signals, &previous);
    pthread_t tracer;
    const int error = pthread_create(&tracer, nullptr, run_tracer, capture);
    if (error)
        capture->error = mem_printf("cannot start the tracer thread: %s", strerror(error));
    else
        pthread_join(tracer, nullptr);
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
}

char *live_capture_threads(Target *target, const ThreadIds *tids, const Ranges *stacks,
                           StackCopies *copies)
{
    Capture capture = {target, stacks, copies,
                       .has_native_abi = target->address_size == sizeof(void *)};
    vec_each (tid, tids)
        vec_push(&capture.threads, {.tid = *tid, .thread.tid = *tid});
    vec_sort_by(&capture.threads, tid);
    capture.buffer.items = mem_alloc_prefaulted(capture.buffer.capacity = MAX_HEAP_STACK_SIZE, 1);
    run_tracer_thread(&capture);
    vec_each (id, tids) {
        const ThreadCapture *thread =
            &capture.threads.items[vec_upper_bound(&capture.threads, tid, *id) - 1];
        if (thread->state == CAPTURE_DONE)
            vec_push(&target->threads, thread->thread);
    }
    vec_free(&capture.threads);
    vec_free(&capture.buffer);
    return capture.error;
}
