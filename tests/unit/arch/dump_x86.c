/*
 * Prints "SIZE REGISTER..." for the instruction at each multiple of 32 bytes of a raw file.
 * The registers are those that it writes. An invalid instruction has size 0.
 *
 *   dump-x86 4|8 FILE   where the number is the address size
 */
#include "arch/arch.h"

#include <elf.h>
#include <stdio.h>

static void print_instruction(const Abi *abi, const Instruction *instruction)
{
    RegisterSet written = instruction->clobbers;
    for (unsigned i = 0; i < instruction->operation_count; i++) {
        const Operation *operation = &instruction->operations[i];
        if (operation->kind != OP_STORE)
            written |= REGISTER_BIT(operation->reg);
    }
    printf("%d", instruction->flow == FLOW_INVALID ? 0 : instruction->size);
    for (Register reg = 0; reg < (Register)SCRATCH_REGISTER; reg++)
        if (written & REGISTER_BIT(reg))
            printf(" %s", abi->registers[reg].name);
    putchar('\n');
}

int main(int argc, char **argv)
{
    FILE *file = argc == 3 ? fopen(argv[2], "rb") : nullptr;
    if (!file) {
        fputs("usage: dump-x86 4|8 FILE\n", stderr);
        return 2;
    }
    const Arch *arch = argv[1][0] == '4' ? arch_find(EM_386, 4) : arch_find(EM_X86_64, 8);
    uint8_t bytes[32];
    while (fread(bytes, sizeof bytes, 1, file) == 1) {
        Instruction instruction;
        arch->decode(&(Code){.bytes = {bytes, sizeof bytes}}, 0, &instruction);
        print_instruction(arch->abi, &instruction);
    }
    return fclose(file) != 0;
}
