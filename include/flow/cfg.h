/* The control flow graph of a region. */
#pragma once

#include "flow/convention.h"
#include "flow/disassembly.h"
#include "flow/exception_edges.h"

constexpr uint32_t NO_BLOCK = UINT32_MAX;

/* A call ends a block only if it has a landing pad or never returns, or if the next instruction may
 * have another predecessor. */
typedef struct {
    uint32_t offset, end_offset;
    uint32_t first_instruction, instruction_count; /* in Disassembly.instructions */
    uint32_t fallthrough;    /* block index; after a call, padding blocks are skipped */
    uint32_t target;         /* block index of the jump target, or of the call's landing pad */
    uint32_t preceding_call; /* a block whose call or trap would resume here, if at all */
    bool is_padding;
    bool is_case;        /* a jump table targets it */
    bool ends_call_site; /* its call is the last one that the LSDA maps to its landing pad */
    bool is_landing_pad;
    bool is_called;       /* from within the region */
    bool has_predecessor; /* by a direct jump, or by a fallthrough other than from a call */
    bool is_on_new_stack; /* the child of a `clone` starts here */
    bool ends_thread;     /* that child never runs past the block's last instruction */
} BasicBlock;

/* Reuses its buffers across regions. */
typedef struct {
    VEC(BasicBlock) blocks;    /* in disassembly order */
    RegisterSet stack_addends; /* registers that are added to the stack pointer */
    /* Registers that are copied to the stack pointer, and STACK_BIT if it is loaded. */
    RegisterSet stack_sources;
    IndexVector block_by_offset;       /* valid only at offsets where a block starts */
    IndexVector terminator_candidates; /* temporary storage for cfg_build */
    bool has_system_call, has_subroutine;
    bool compares_stack_pointer; /* as in a stack probe loop */
} Cfg;

typedef struct {
    const ExceptionEdges *exception_edges;
    bool reads_summaries;      /* to find the calls that never return */
    bool guards_literal_pools; /* see CallingConvention */
} CfgOptions;

/* Rebuilds `cfg` from `disassembly`. */
void cfg_build(Cfg *cfg, const Disassembly *disassembly, const CfgOptions *options);
void cfg_deinit(Cfg *cfg);

/* Returns the index of the block that starts at `address`, or NO_BLOCK. */
static inline uint32_t cfg_find_block(const Cfg *cfg, const Disassembly *disassembly,
                                      uint64_t address)
{
    if (!disassembly_contains(disassembly, address))
        return NO_BLOCK;
    const uint32_t offset = disassembly_get_offset(disassembly, address);
    const uint32_t index = cfg->block_by_offset.items[offset];
    return index < cfg->blocks.count && cfg->blocks.items[index].offset == offset ? index
                                                                                  : NO_BLOCK;
}

/* Returns the instruction that starts at `address`, or nullptr. */
const Instruction *cfg_find_instruction(const Cfg *cfg, const Disassembly *disassembly,
                                        uint64_t address);

static inline const Instruction *block_get_first(const BasicBlock *block,
                                                 const Disassembly *disassembly)
{
    return &disassembly->instructions.items[block->first_instruction];
}

static inline const Instruction *block_get_last(const BasicBlock *block,
                                                const Disassembly *disassembly)
{
    return &disassembly->instructions
                .items[block->first_instruction + block->instruction_count - 1];
}
