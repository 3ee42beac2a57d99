/* Recursive-descent disassembly of a region, so that inline data is not decoded as code. */
#pragma once

#include "arch/arch.h"
#include "flow/program.h"
#include "flow/region.h"

constexpr int DISASSEMBLY_MAX_BYTES = 64 << 20;
constexpr int DISASSEMBLY_MAX_INSTRUCTIONS = 4 << 20;

typedef VEC(uint64_t) CodeAddresses;
typedef VEC(uint32_t) IndexVector;

/* The complete, distinct targets of an indirect jump: a slice of Disassembly.jump_targets. */
typedef struct {
    uint32_t jump_offset, first_target, target_count;
} JumpTable;

/* The caller sets `program` and `arch`. Reuses its buffers across regions. */
typedef struct {
    const Program *program;
    const Arch *arch;

    const Region *region;
    Code code;
    VEC(Instruction) instructions; /* contiguous sequences, in order of discovery */
    VEC(uint8_t) byte_flags;       /* CodeByteFlag bits for each byte, plus an end sentinel */
    Calls calls;                   /* sorted by address */
    VEC(JumpTable) jump_tables;    /* sorted by jump_offset */
    CodeAddresses jump_targets;    /* may lie outside the region; tables may share a slice */

    /* Used while decoding. */
    struct JumpResolver *jump_resolver;
    VEC(uint8_t) is_classified;  /* whether each byte is known to be code or data */
    IndexVector pending_labels;  /* offsets that are yet to be decoded */
    IndexVector pending_returns; /* likewise, for return addresses that may hold data */

    bool is_assembly, is_compiled; /* neither is set without debug info */
    /* Compilers put data in this architecture's code, and no mapping symbol marks it. */
    bool detects_inline_data;
    bool has_return;
    bool has_indirect_jump;
    bool has_exit_jump; /* a direct jump or a jump table leaves the region */
} Disassembly;

/*
 * Disassembles `region`, whose bytes are `code`; both must outlive `disassembly`. `entries` are
 * further addresses known to be code. Returns false, leaving `disassembly` unusable, if the region
 * exceeds DISASSEMBLY_MAX_BYTES or DISASSEMBLY_MAX_INSTRUCTIONS.
 */
bool disassembly_decode(Disassembly *disassembly, const Region *region, Code code,
                        const CodeAddresses *entries);
void disassembly_deinit(Disassembly *disassembly);

static inline bool disassembly_contains(const Disassembly *disassembly, uint64_t address)
{
    return address - disassembly->code.address < disassembly->code.bytes.size;
}

static inline uint32_t disassembly_get_offset(const Disassembly *disassembly, uint64_t address)
{
    return (uint32_t)(address - disassembly->code.address);
}

/* Whether the instruction calls into the body of one of the region's functions. */
static inline bool disassembly_is_local_call(const Disassembly *disassembly,
                                             const Instruction *instruction)
{
    const uint64_t target = instruction->target;
    return disassembly_contains(disassembly, target) && instruction->target_kind == TARGET_DIRECT &&
           region_find_function(disassembly->region, target)->code.start != target;
}

/* Returns the address range and the target of the call `instruction`. */
static inline Call disassembly_get_call(const Disassembly *disassembly,
                                        const Instruction *instruction)
{
    const CallKind kind = instruction->target_kind == TARGET_DIRECT ? CALL_DIRECT
                          : instruction->target_kind == TARGET_SLOT ? CALL_THROUGH_SLOT
                                                                    : CALL_INDIRECT;
    return (Call){
        range_from_size(disassembly->code.address + instruction->offset, instruction->size), kind,
        instruction->target};
}

/* Returns nullptr if the targets of `jump` are unknown. Takes logarithmic time. */
const JumpTable *disassembly_find_jump_table(const Disassembly *disassembly,
                                             const Instruction *jump);
