/* Crashes in the mode that argv[1] selects. x86-64 only. */
#include <fcntl.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

void boom(void)
{
    *(volatile int *)0 = 1;
}

static void recurse(void)
{
    recurse();
}

static void smash_stack(void)
{
    memcpy((void **)__builtin_frame_address(0) + 1, "password", 8);
    boom();
}

static void create_frame_cycle(void)
{
    void **frame = __builtin_frame_address(0);
    frame[0] = frame;
    boom();
}

static void run_generated_code(void)
{
    /* push %rbp; mov %rsp, %rbp; call *%rdi */
    static const uint8_t code[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7};
    void *page = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANON, -1, 0);
    ((void (*)(void (*)(void)))memcpy(page, code, sizeof code))(boom);
}

static void call_null(void)
{
    void (*volatile null_function)(void) = 0;
    null_function();
}

static void switch_stacks(void)
{
    static char stack[1 << 16];
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    makecontext(&context, boom, 0);
    setcontext(&context);
}

static void map_library(void)
{
    if (*(char *)mmap(0, 1 << 16, PROT_READ, MAP_PRIVATE, open("data.so", O_RDONLY), 0))
        boom();
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } modes[] = {
        {"recurse", recurse},
        {"smash", smash_stack},
        {"loop", create_frame_cycle},
        {"generate", run_generated_code},
        {"null", call_null},
        {"context", switch_stacks},
        {"map", map_library},
    };
    for (unsigned i = 0; argc > 1 && i < sizeof modes / sizeof *modes; i++)
        if (strcmp(argv[1], modes[i].name) == 0)
            modes[i].run();
    return 0;
}
