/* Calls block_forever through code in anonymous memory at 0x70000000; with an argument, crashes there. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void block_forever(void)
{
    dprintf(1, "ready\n");
    pause();
}

int main(int argc, char **argv)
{
    (void)argv;
    /* push %rbp; mov %rsp,%rbp; call *%rdi; pop %rbp; ret */
    static const unsigned char code[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
    void *memory = mmap((void *)0x70000000, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    memcpy(memory, code, sizeof code);
    ((void (*)(void (*)(void)))memory)(argc > 1 ? NULL : block_forever);
    return 0;
}
