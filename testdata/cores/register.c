/*
 * A minimal JIT: registers code.o, which was linked at a fixed address, through GDB's JIT
 * interface, and runs its code. The entry list is deliberately circular.
 */
#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct entry {
    struct entry *next, *previous;
    const char *object;
    uint64_t size;
};

struct {
    uint32_t version, action;
    struct entry *relevant, *first;
} __jit_debug_descriptor = {.version = 1};

static _Alignas(8) char object[1 << 16];

int main(void)
{
    static struct entry entry = {.object = object};
    entry.size = read(open("code.o", O_RDONLY), object, sizeof object);
    entry.next = __jit_debug_descriptor.first = &entry;

    Elf64_Ehdr *header = (Elf64_Ehdr *)object;
    const Elf64_Shdr *text = (Elf64_Shdr *)(object + header->e_shoff) + 1;
    void *page = mmap((void *)text->sh_addr, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
                      MAP_PRIVATE | MAP_ANON | MAP_FIXED, -1, 0);
    ((void (*)(void))memcpy(page, object + text->sh_offset, text->sh_size))();
    return 0;
}
