/* Helpers shared by the decoders. */
#pragma once

#include "arch/arch.h"

static inline Cursor make_code_cursor(const Code *code, uint32_t offset)
{
    return cursor_create(code->bytes, offset, code->big_endian);
}

/* Returns a cursor for data embedded in `code`. In ARM BE8 its byte order is not that of
 * instructions. */
static inline Cursor make_data_cursor(const Code *code, uint32_t offset)
{
    return cursor_create(code->bytes, offset, code->big_endian != code->has_swapped_data);
}

/* Initializes `instruction` with no effects. */
static inline void begin_instruction_unchecked(uint32_t offset, unsigned size,
                                               Instruction *instruction)
{
    instruction->target = 0;
    instruction->clobbers = 0;
    instruction->operations[0] = (Operation){OP_ADD, NO_REGISTER, NO_REGISTER, NO_REGISTER, 0};
    instruction->offset = offset;
    instruction->size = (uint8_t)size;
    instruction->flow = FLOW_NEXT;
    instruction->target_kind = TARGET_NONE;
    instruction->operation_count = 0;
}

/* Likewise, but returns false and sets FLOW_INVALID if fewer than `size` bytes remain in `code`. */
static inline bool begin_instruction(const Code *code, uint32_t offset, unsigned size,
                                     Instruction *instruction)
{
    const size_t remaining = code->bytes.size - offset;
    begin_instruction_unchecked(offset, size <= remaining ? size : (unsigned)remaining,
                                instruction);
    instruction->flow = size <= remaining ? FLOW_NEXT : FLOW_INVALID;
    return size <= remaining;
}

static inline void set_flow(Instruction *instruction, Flow flow, TargetKind kind, uint64_t target)
{
    instruction->flow = (uint8_t)flow;
    instruction->target_kind = (uint8_t)kind;
    instruction->target = target;
}

/* Member by member: gcc assembles a whole Operation on the stack, and stalls on reading it. */
static inline Operation *add_operation(Instruction *instruction, OperationKind kind, unsigned reg,
                                       unsigned base, int64_t offset)
{
    Operation *operation = &instruction->operations[instruction->operation_count++];
    operation->kind = (uint8_t)kind;
    operation->reg = (Register)reg;
    operation->base = (Register)base;
    operation->other = NO_REGISTER;
    operation->offset = (int32_t)offset;
    return operation;
}

static inline void add_register_operation(Instruction *instruction, OperationKind kind,
                                          unsigned reg, unsigned base, unsigned other)
{
    add_operation(instruction, kind, reg, base, 0)->other = (Register)other;
}

/* Describes a store of `size` bytes, as of a vector. Only the first MAX_OVERWRITE_SIZE count. */
static inline void add_overwrite(Instruction *instruction, unsigned base, int64_t offset,
                                 unsigned size)
{
    const unsigned unit_count =
        (size < MAX_OVERWRITE_SIZE ? size : MAX_OVERWRITE_SIZE) / OVERWRITE_UNIT;
    if (base != NO_REGISTER && unit_count)
        add_operation(instruction, OP_OVERWRITE, NO_REGISTER, base, offset)->other =
            (uint8_t)unit_count;
}

/* Bits `high` down to `low`, as architecture manuals number them. */
static inline uint32_t get_bits(uint32_t word, unsigned high, unsigned low)
{
    return word >> low & ((2U << (high - low)) - 1);
}

static inline uint32_t get_bit(uint32_t word, unsigned index)
{
    return word >> index & 1;
}

/* `address` plus a signed displacement of `width` bits. */
static inline uint64_t add_displacement(uint64_t address, uint64_t displacement, unsigned width)
{
    return address + (uint64_t)sign_extend(displacement, width);
}
