/*
 * Linux writes siginfo_t only for a handler with SA_SIGINFO, and otherwise leaves stale bytes
 * there. So si_signo is checked against the signal mask, in which a running handler's own signal is
 * blocked.
 */
#include "process/signals.h"

#include <signal.h>

constexpr int SIGNAL_COUNT = 64;
constexpr int SI_ERRNO_OFFSET = 4;
constexpr int SI_CODE_OFFSET = 8;
constexpr int SI_ADDR_OFFSET = 16;
constexpr int SI_PID_OFFSET = 16;
constexpr int MAX_FAULT_CODE = 15;
constexpr int MAX_PID = 1 << 22; /* PID_MAX_LIMIT */

static uint64_t read_or_zero(Target *target, uint64_t address, unsigned size)
{
    uint64_t number;
    return target_read_uint(target, address, size, &number) ? number : 0;
}

/* sigaction(2): only some signals have codes of their own, and kill() names a process. */
static bool is_plausible(uint64_t number, int32_t code, uint64_t sender)
{
    if (code == SI_USER)
        return sender > 0 && sender <= MAX_PID;
    if (code < 0 || code == SI_KERNEL)
        return code >= SI_TKILL;
    return code <= MAX_FAULT_CODE && (signal_has_address((int)number, code) || number == SIGTRAP ||
                                      number == SIGCHLD || number == SIGIO || number == SIGSYS);
}

static HandledSignal read_siginfo(Target *target, uint64_t info)
{
    const uint64_t number = read_or_zero(target, info, 4);
    const int32_t code = (int32_t)read_or_zero(target, info + SI_CODE_OFFSET, 4);
    if (number > SIGNAL_COUNT || read_or_zero(target, info + SI_ERRNO_OFFSET, 4) ||
        !is_plausible(number, code, read_or_zero(target, info + SI_PID_OFFSET, 4)))
        return (HandledSignal){};
    const bool is_fault = signal_has_address((int)number, code);
    return (HandledSignal){(int)number, is_fault,
                           is_fault ? read_or_zero(target, info + SI_ADDR_OFFSET, 8) : 0};
}

static HandledSignal read_trap_info(Target *target, uint64_t context,
                                    const SignalFrameLayout *layout)
{
    if (!(read_or_zero(target, context + layout->flags_offset, 8) & layout->fault_flag))
        return (HandledSignal){};
    const uint64_t number = read_or_zero(target, context + layout->trap_offset, 8);
    vec_each (trap, &layout->traps)
        if (trap->number == number)
            return (HandledSignal){
                trap->signal, trap->has_address,
                trap->has_address ? read_or_zero(target, context + layout->fault_address_offset, 8)
                                  : 0};
    return (HandledSignal){};
}

static bool is_in_mask(HandledSignal signal, uint64_t mask)
{
    return signal.number && mask >> (signal.number - 1) & 1;
}

HandledSignal signal_read_frame(Target *target, uint64_t context, uint64_t *blocked)
{
    const SignalFrameLayout *layout = target->arch->core->signal_layout;
    if (!layout)
        return (HandledSignal){};
    const uint64_t previous_mask = read_or_zero(target, context + layout->sigmask_offset, 8);
    const uint64_t newly_blocked = *blocked & ~previous_mask;
    *blocked = previous_mask;

    const HandledSignal info = read_siginfo(target, context + layout->siginfo_offset);
    const HandledSignal trap = read_trap_info(target, context, layout);
    if (is_in_mask(info, newly_blocked) && (info.is_fault || !is_in_mask(trap, newly_blocked)))
        return info;
    if (is_in_mask(trap, newly_blocked))
        return trap;
    if (__builtin_popcountll(newly_blocked) == 1)
        return (HandledSignal){.number = __builtin_ctzll(newly_blocked) + 1};
    return info.number && (info.is_fault || !trap.number) ? info : trap;
}
