/* Instruction properties, beyond control flow, used to discover code that has no symbol. */
#pragma once

#include "arch/instruction.h"

typedef struct {
    uint64_t address; /* an address that the instruction computes or reads, or 0 */
    /* Entry size of the branch table that follows (branch_table.h), or 0. */
    uint8_t table_entry_size;
    bool adjusts_stack;  /* set only for architectures without an Abi, which have no operations */
    bool is_system_call; /* set even if the Flow is not FLOW_SYSTEM_CALL */
    bool is_padding;     /* used as padding by assemblers, although its mnemonic is not nop */
    bool switches_mode;  /* a call from Thumb code to ARM code, or vice versa */
    bool is_get_pc_call; /* a call made only to obtain its return address */
} InstructionHints;
