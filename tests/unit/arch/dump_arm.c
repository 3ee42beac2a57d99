/*
 * Decodes ARM code for test_cfi_arm.py. The input has a line "ADDRESS IS_THUMB BYTES" for each
 * block of code, in hex. The output has "ADDRESS SIZE FLOW TARGET STACK_CHANGE WRITTEN" for each
 * instruction, where the last is a set of registers.
 */
#include "arch/arch.h"
#include "base/vec.h"

#include <elf.h>
#include <inttypes.h>
#include <stdio.h>

static const char *get_flow_name(Flow flow)
{
    if (flow <= FLOW_SYSTEM_CALL)
        return "next";
    if (flow >= FLOW_BRANCH && flow < FLOW_JUMP)
        return "branch";
    return flow == FLOW_CALL ? "call" : flow <= FLOW_RETURN ? "exit" : "trap";
}

static void print_instruction(const Code *code, const Instruction *instruction, Register sp)
{
    RegisterSet written = instruction->clobbers;
    int64_t stack_delta = 0;
    for (unsigned i = 0; i < instruction->operation_count; i++) {
        const Operation *operation = &instruction->operations[i];
        if (operation->kind == OP_ADD && operation->reg == sp && operation->base == sp)
            stack_delta += operation->offset;
        if (operation->kind == OP_LOAD_SET)
            written |= (uint32_t)operation->offset;
        else if (operation->kind != OP_STORE && operation->kind != OP_UNTRACKED_COPY)
            written |= REGISTER_BIT(operation->reg);
    }
    printf("%" PRIu64 " %u %s %" PRIu64 " %" PRId64 " %" PRIu64 "\n",
           code->address + instruction->offset, instruction->size, get_flow_name(instruction->flow),
           instruction->target, stack_delta, written);
}

int main(void)
{
    const Arch *arch = arch_find(EM_ARM, 4);
    char *line = nullptr;
    size_t capacity = 0;
    VEC(uint8_t) bytes = {};
    while (getline(&line, &capacity, stdin) > 0) {
        char *position;
        const uint64_t address = strtoull(line, &position, 16);
        Decoder *decode = strtoul(position, &position, 16) ? arch->decode_thumb : arch->decode;
        for (bytes.count = 0; *position == ' ';)
            vec_push(&bytes, (uint8_t)strtoul(position, &position, 16));
        const Code code = {.bytes = {bytes.items, bytes.count}, .address = address};
        Instruction instruction;
        for (uint32_t offset = 0; offset < bytes.count; offset += instruction.size) {
            decode(&code, offset, &instruction);
            print_instruction(&code, &instruction, arch->abi->stack_pointer);
        }
    }
    vec_free(&bytes);
    free(line);
    return 0;
}
