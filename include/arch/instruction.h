/* The architecture-neutral effects of one instruction on control flow and the stack. */
#pragma once

#include <stdint.h>

/* Each architecture numbers its tracked registers from 0. These pseudo-registers follow. */
typedef uint8_t Register;
enum {
    SCRATCH_REGISTER = 52, /* carries a value from one operation of an instruction to the next */
    SHADOW_REGISTER,       /* the top of a shadow call stack */
    NO_REGISTER,           /* its value is never known */
    REGISTER_COUNT,
};

typedef uint64_t RegisterSet;
#define REGISTER_BIT(reg) ((RegisterSet)1 << (reg))

typedef enum {
    FLOW_NEXT,
    FLOW_PADDING, /* a no-op */
    FLOW_SYSTEM_CALL,
    FLOW_CALL,
    FLOW_BRANCH, /* conditional: goes to its target or falls through */
    FLOW_BRANCH_IF_EQUAL,
    FLOW_BRANCH_IF_NOT_EQUAL,
    FLOW_JUMP, /* this and the following values do not fall through */
    FLOW_RETURN,
    FLOW_TRAP,
    FLOW_INVALID,
} Flow;

typedef enum {
    TARGET_NONE,
    TARGET_DIRECT,   /* `target` is the destination */
    TARGET_SLOT,     /* `target` is the address of a word that holds the destination */
    TARGET_INDIRECT, /* the destination is not known */
    TARGET_TABLE,    /* unknown, but computed from an index, as in a `switch` */
} TargetKind;

typedef enum {
    OP_ADD,               /* reg = base + offset */
    OP_LOAD,              /* reg = the word at base + offset */
    OP_STORE,             /* the word at base + offset = reg */
    OP_CONSTANT,          /* reg = offset */
    OP_CONSTANT_HIGH,     /* bits 16 to 31 of reg = those of offset */
    OP_OVERWRITE,         /* `other` OVERWRITE_UNITs from base + offset up = untracked values */
    OP_ADD_REGISTER,      /* reg = base + other */
    OP_SUBTRACT_REGISTER, /* reg = base - other */
    OP_COMPARE,           /* compares the stack pointer with `other` */
    OP_UNMODELLED,        /* reg changes by an amount that CFI can express but Operation cannot */
    /* For each bit n of offset, reg + n is copied to or from an unknown location. */
    OP_UNTRACKED_COPY,
    OP_SIGN,          /* signs reg with the Signing in offset, or strips its PAC if that is 0 */
    OP_ADD_SCALED,    /* reg = base + offset * the vector length */
    OP_STORE_SET,     /* the words from base up = the registers whose bits offset has */
    OP_LOAD_SET,      /* those registers = the words from base up */
    OP_ADD_INTEGER,   /* reg = base + offset, valid for integers but not for addresses */
    OP_SCALE_INTEGER, /* reg = base * offset, or times something unknown if offset is 0 */
    OP_SET_BITS,      /* reg = base | offset */
    OP_ALIGN,         /* reg = base & offset, where a call aligns the CFA to 16 bytes */
    OP_MILLICODE,     /* a call that links by reg: its callee works on the caller's frame */
} OperationKind;

/* Flags for how a pointer authentication code (PAC) was computed. No key flag means unspecified. */
typedef enum {
    SIGNING_KEY_A = 1 << 0,
    SIGNING_KEY_B = 1 << 1,
    SIGNING_WITH_PC = 1 << 2, /* the address of the signing instruction is an input of the PAC */
} Signing;

/*
 * Frames are linear in the vector length, so code and CFI are both evaluated at one length. It is
 * large enough that the fixed and scalable parts of an offset can be separated.
 */
constexpr int SAMPLE_VECTOR_LENGTH = 1 << 18;

/* The size of an OP_OVERWRITE is a multiple of the unit, in bytes. */
constexpr int OVERWRITE_UNIT = 4;
constexpr int MAX_OVERWRITE_SIZE = 128;
static_assert(MAX_OVERWRITE_SIZE / OVERWRITE_UNIT < REGISTER_COUNT,
              "`other` is always a valid index");

typedef struct {
    uint8_t kind; /* OperationKind */
    Register reg, base, other;
    int32_t offset;
} Operation;

/* Only architectures with an Abi fill in the effects. A callee's effects are excluded. */
typedef struct {
    /*
     * For a return: the number of bytes popped in addition to the return address. For a system
     * call: its number, if that is an immediate operand.
     */
    uint64_t target;
    RegisterSet clobbers; /* written with something unrelated to the stack, after the operations */
    Operation operations[3]; /* the first is a no-op if `operation_count` is 0 */
    uint32_t offset;         /* within the Code that it was decoded from */
    uint8_t size;
    uint8_t flow;        /* Flow */
    uint8_t target_kind; /* TargetKind */
    uint8_t operation_count;
} Instruction;

static inline bool instruction_falls_through(const Instruction *instruction)
{
    return instruction->flow < FLOW_JUMP;
}

static inline uint32_t instruction_get_end(const Instruction *instruction)
{
    return instruction->offset + instruction->size;
}

/* Returns the constant that `instruction` adds to the stack pointer `sp`. */
static inline int64_t instruction_get_stack_delta(const Instruction *instruction, Register sp)
{
    int64_t delta = 0;
    for (unsigned i = 0; i < instruction->operation_count; i++) {
        const Operation *operation = &instruction->operations[i];
        if (operation->kind == OP_ADD && operation->reg == sp && operation->base == sp)
            delta += operation->offset;
    }
    return delta;
}
