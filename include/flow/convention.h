/* The calling convention of a region: the psABI, and how its producer deviates from it. */
#pragma once

#include "arch/arch.h"

/* Pseudo-register that represents the stack contents in a RegisterSet. */
#define STACK_BIT REGISTER_BIT(63)

/* The zero value means no deviation. */
typedef struct {
    bool saves_no_registers; /* none is callee-saved */
    /* Frame pointers are saved below the stack pointer, and callees preserve them. */
    bool saves_fp_below_sp;
    bool guards_literal_pools; /* an unreachable jump to itself precedes a literal pool */
    /* Where libraries differ, an imported millicode routine allocates only the words that it saves.
     */
    bool has_exact_millicode_frames;
    RegisterSet link_copies; /* a call made with the return address in one of these restores it */
    RegisterSet argument_registers; /* callee-saved by the ABI, but they need no rule */
} CallingConvention;

/* Returns the callee-saved registers and the return address. */
static inline RegisterSet convention_get_preserved(CallingConvention convention, const Abi *abi)
{
    return REGISTER_BIT(abi->return_address) |
           (convention.saves_no_registers ? 0 : abi->callee_saved);
}

/* Returns the offset of the caller's stack pointer from the CFA. */
static inline int32_t abi_get_caller_sp_offset(const Abi *abi)
{
    return abi->pushed_by_call - abi->entry_cfa_offset;
}

/* The registers that a callee may overwrite. */
static inline RegisterSet abi_get_scratch_registers(const Abi *abi)
{
    return (REGISTER_BIT(SCRATCH_REGISTER) - 1) & ~abi->callee_saved &
           ~REGISTER_BIT(abi->stack_pointer) & ~REGISTER_BIT(abi->return_address);
}
