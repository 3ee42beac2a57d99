/* Formats instructions with libLLVM's disassembler. */
#pragma once

#include "arch/arch.h"
#include "ir/library.h"

typedef struct {
    uint64_t address;
    Bytes bytes; /* exactly one instruction */
    bool is_thumb;
    InstructionText text; /* stays empty if LLVM cannot decode `bytes` */
} DisassemblyRequest;

/* Fills in the text of `count` requests, in a child process. `llvm` may have a load error. */
void llvm_disassemble(const IrLibrary *llvm, const LlvmTarget *target, bool big_endian,
                      DisassemblyRequest *requests, size_t count);
