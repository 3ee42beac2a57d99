/* A signal handler aborts on an alternate stack, in a frame whose CFA is a DWARF expression. */
#include <signal.h>
#include <stdlib.h>

static char alternate_stack[1 << 16];

static void handler(int signal_number)
{
    _Alignas(64) volatile char aligned[64];
    volatile char variable_length[signal_number];
    aligned[0] = variable_length[0] = 0;
    abort();
}

__attribute__((noinline)) void boom(volatile int *pointer)
{
    *pointer = 1;
}

int main(void)
{
    sigaltstack(&(stack_t){.ss_sp = alternate_stack, .ss_size = sizeof alternate_stack}, NULL);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
    boom(NULL);
    return 0;
}
