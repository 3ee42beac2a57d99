/* Single-steps run_workload() on x86-64, and calls backtrace() at each instruction of one library.
   Usage: PROGRAM LIBRARY_NAME [INPUT]. Prints the counts, and writes each failing address to stderr once.
   With REPEAT_COUNT set, repeats the workload without stepping, for a debugger or a profiler. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

/* Returns a checksum of the results. */
uint64_t run_workload(const char *input_path);

constexpr int MAX_FRAMES = 64;
constexpr size_t MAX_LIBRARY_SIZE = 1 << 24;
static const char *library_name;
static void *return_address_in_main;
static long step_count, failure_count;
static bool has_failed[MAX_LIBRARY_SIZE];
static sigjmp_buf recovery_point;

/* A wrong row can make the unwinder read unmapped memory, or abort. */
static void recover_from_fault(int)
{
    siglongjmp(recovery_point, 1);
}

static bool reaches_main(void)
{
    void *frames[MAX_FRAMES];
    if (sigsetjmp(recovery_point, 0))
        return false;
    for (int i = backtrace(frames, MAX_FRAMES); i-- > 0;)
        if (frames[i] == return_address_in_main)
            return true;
    return false;
}

static void check_step(int, siginfo_t *, void *context)
{
    uintptr_t pc = ((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
    struct dl_find_object object;
    if (_dl_find_object((void *)pc, &object) != 0 || !strstr(object.dlfo_link_map->l_name, library_name))
        return;
    step_count++;
    if (!reaches_main()) {
        failure_count++;
        has_failed[(pc - object.dlfo_link_map->l_addr) % MAX_LIBRARY_SIZE] = true;
    }
}

[[gnu::noipa]] static uint64_t step_workload(const char *input_path)
{
    return_address_in_main = __builtin_return_address(0);
    if (const char *repeat_count = getenv("REPEAT_COUNT")) {
        for (int i = atoi(repeat_count); i > 1; i--)
            run_workload(input_path);
        return run_workload(input_path);
    }
    __asm__ volatile("pushf; orl $0x100, (%%rsp); popf" ::: "memory", "cc");
    uint64_t checksum = run_workload(input_path);
    __asm__ volatile("pushf; andl $~0x100, (%%rsp); popf" ::: "memory", "cc");
    return checksum;
}

int main(int, char **argv)
{
    library_name = argv[1];
    reaches_main(); /* The first call of backtrace() loads libgcc. */
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = check_step, .sa_flags = SA_SIGINFO}, nullptr);
    struct sigaction recovery = {.sa_handler = recover_from_fault, .sa_flags = SA_NODEFER};
    sigaction(SIGSEGV, &recovery, nullptr);
    sigaction(SIGBUS, &recovery, nullptr);
    sigaction(SIGABRT, &recovery, nullptr);
    uint64_t checksum = step_workload(argv[2]);
    printf("%ld of %ld steps fail, checksum %016lx\n", failure_count, step_count, checksum);
    for (size_t address = 0; address < MAX_LIBRARY_SIZE; address++)
        if (has_failed[address])
            fprintf(stderr, "%#zx\n", address);
}
