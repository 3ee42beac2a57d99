/* Detects entry points that the CFG edges do not show. */
#pragma once

#include "flow/cfg.h"

/* Returns the constant that the instructions directly before `instruction` load into `reg`, or -1.
 */
int32_t find_preceding_constant(const Disassembly *disassembly, const Instruction *instruction,
                                Register reg);

/*
 * If `call`, a system call in block `index`, creates a thread: marks the block in which the child
 * starts on its own stack, and removes the edge by which the child appears to fall through into the
 * parent's code.
 */
void cfg_mark_new_thread(Cfg *cfg, const Disassembly *disassembly, const Abi *abi, uint32_t index,
                         const Instruction *call);

/* Whether `function` is a fragment of the region's first function, so that only jumps reach it. */
bool function_is_adjacent_fragment(const Disassembly *disassembly, const Function *function);
