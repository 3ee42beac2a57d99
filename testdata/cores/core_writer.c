/*
 * Linked into a program, writes the core that qemu does not write for RISC-V. The structure layouts
 * come from the C library, so they are an independent check of dwlint's.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <link.h>
#include <signal.h>
#include <string.h>
#include <sys/procfs.h>
#include <ucontext.h>
#include <unistd.h>

#include <stdio.h>
#include <stdlib.h>

enum {
    MAX_SEGMENTS = 64
};

static struct {
    ElfW(Ehdr) header;
    ElfW(Phdr) segments[MAX_SEGMENTS];
} headers;

static void write_note(FILE *core, unsigned type, const void *content, unsigned size)
{
    fwrite(&(ElfW(Nhdr)){sizeof "CORE", size, type}, sizeof(ElfW(Nhdr)), 1, core);
    fwrite("CORE\0\0\0", 8, 1, core);
    fwrite(content, size, 1, core);
}

static void write_core(int signal_number, siginfo_t *info, void *context)
{
    extern const ElfW(Ehdr) __ehdr_start;
    FILE *core = fopen("qemu_own.core", "w"), *maps = fopen("/proc/self/maps", "r");
    fseek(core, sizeof headers, SEEK_SET);
    struct elf_prstatus status = {.pr_cursig = signal_number, .pr_pid = getpid()};
    memcpy(status.pr_reg, &((ucontext_t *)context)->uc_mcontext, sizeof status.pr_reg);
    char auxv[1024];
    write_note(core, NT_PRSTATUS, &status, sizeof status);
    write_note(core, NT_SIGINFO, info, sizeof *info);
    write_note(core, NT_AUXV, auxv, read(open("/proc/self/auxv", O_RDONLY), auxv, sizeof auxv));
    headers.segments[0] = (ElfW(Phdr)){
        .p_type = PT_NOTE, .p_offset = sizeof headers, .p_filesz = ftell(core) - sizeof headers};

    unsigned long start, end;
    char permissions[5];
    for (int i = 1; i < MAX_SEGMENTS && fscanf(maps, "%lx-%lx %4s%*[^\n]", &start, &end, permissions) == 3;) {
        if (permissions[0] != 'r')
            continue;
        headers.segments[i++] = (ElfW(Phdr)){.p_type = PT_LOAD,
                                          .p_flags = PF_R | (permissions[2] == 'x' ? PF_X : 0),
                                          .p_offset = ftell(core),
                                          .p_vaddr = start,
                                          .p_filesz = end - start,
                                          .p_memsz = end - start};
        fwrite((void *)start, end - start, 1, core);
    }
    headers.header = __ehdr_start;
    headers.header.e_type = ET_CORE;
    headers.header.e_phnum = MAX_SEGMENTS;
    headers.header.e_shoff = headers.header.e_shnum = 0;
    rewind(core);
    fwrite(&headers, sizeof headers, 1, core);
    fclose(core);
    _exit(1);
}

__attribute__((constructor)) static void install_handlers(void)
{
    const struct sigaction action = {.sa_sigaction = write_core, .sa_flags = SA_SIGINFO};
    sigaction(SIGSEGV, &action, NULL);
    sigaction(SIGABRT, &action, NULL);
}
