/* Routines that work on their caller's frame: __riscv_save_N, and code that a compiler outlined. */
#pragma once

#include "flow/disassembly.h"
#include "flow/state.h"

static inline bool instruction_calls_millicode(const Instruction *instruction)
{
    return instruction->operations[0].kind == OP_MILLICODE;
}

/*
 * Applies the callee's effects to `state` as if it were inlined at `call`. If they are unknown, the
 * frame becomes untracked. Returns the cost for the analysis budget.
 */
unsigned millicode_execute(AbstractState *state, const Disassembly *disassembly,
                           const Instruction *call, const ExecutionContext *context);

/* Whether the code returns through Abi.millicode_link and never writes that register. */
bool disassembly_is_millicode(const Disassembly *disassembly);
/* Converts a function entry state to a millicode entry state. */
void millicode_init_entry_state(AbstractState *state, const Abi *abi);
