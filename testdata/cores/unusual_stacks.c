/* Crashes with the kind of stack that argv[1] selects. x86-64 only. */
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

#define NO_IPA __attribute__((noipa))

void skips_a_frame(void), has_undefined_ra(void), omits_rbp_rule(void), has_fragment(void);
void returns_into_code(void), returns_to_unmapped(void), switches_stack(void);
extern void *const late_entry;

static volatile unsigned counter = 1;
static int *volatile null_pointer;

NO_IPA void boom(void)
{
    *null_pointer = 1;
}

NO_IPA void calls_boom(void)
{
    boom();
    counter++;
}

NO_IPA void second(void), third(void);

NO_IPA void first(void)
{
    second();
    counter++;
}

NO_IPA void second(void)
{
    third();
    counter++;
}

NO_IPA void third(void)
{
    if (counter)
        first();
    counter++;
}

NO_IPA void recurse_randomly(void)
{
    counter = counter * 1103515245 + 12345;
    if (counter >> 31) {
        recurse_randomly();
        counter++;
    } else if (counter) {
        recurse_randomly();
        counter *= 3;
    }
}

NO_IPA void recurse_deeply(void)
{
    if (counter++ > 5000)
        *null_pointer = 1;
    else
        recurse_deeply();
    counter++;
}

static void *generate_code(void)
{
    /* push %rbp; sub $32, %rsp; xor %ebp, %ebp; call *%rdi; add $32, %rsp; pop %rbp; ret */
    static const uint8_t code[] = {0x55, 0x48, 0x83, 0xec, 0x20, 0x31, 0xed, 0xff,
                                   0xd7, 0x48, 0x83, 0xc4, 0x20, 0x5d, 0xc3};
    void *page = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANON, -1, 0);
    return memcpy(page, code, sizeof code);
}

NO_IPA void with_frame_pointer(void *function)
{
    *(volatile char *)__builtin_alloca(counter) = 0;
    ((void (*)(void (*)(void)))function)(boom);
    counter++;
}

int main(int argc, char **argv)
{
    const struct {
        const char *name;
        void *function;
    } modes[] = {{"skip", skips_a_frame},
                {"end", has_undefined_ra},
                {"save", omits_rbp_rule},
                {"cold", has_fragment},
                {"generated", generate_code()},
                {"no-call", returns_into_code},
                {"returned", returns_to_unmapped},
                {"late", late_entry},
                {"moved", switches_stack},
                {"cycle", first},
                {"random", recurse_randomly},
                {"deep", recurse_deeply}};
    setrlimit(RLIMIT_STACK, &(struct rlimit){1 << 20, 1 << 20});
    for (unsigned i = 0; argc > 1 && i < sizeof modes / sizeof *modes; i++)
        if (strcmp(argv[1], modes[i].name) == 0)
            with_frame_pointer(modes[i].function);
    return 0;
}
