/*
 * Resolves the indirect jumps of a region while it is disassembled. A jump is first resolved on
 * the code known so far, which finds more code. The cases may lead back to the jump with other
 * values, so results are final only when a pass over all jumps changes none of them.
 */
#pragma once

#include "flow/disassembly.h"

typedef struct JumpResolver JumpResolver;

/* Receives the targets and the bytes of each new table. */
typedef struct {
    void (*add_target)(Disassembly *disassembly, uint64_t address);
    void (*add_data)(Disassembly *disassembly, Range range);
} JumpCallbacks;

[[nodiscard]] JumpResolver *jump_resolver_new(JumpCallbacks callbacks);
void jump_resolver_free(JumpResolver *resolver); /* `resolver` may be null */

/* Starts a region. `entries` must stay valid until jump_resolver_publish. */
void jump_resolver_reset(JumpResolver *resolver, Disassembly *disassembly,
                         const CodeAddresses *entries);
/* `jump` is an element of the disassembly's instructions. Its destination is the value of
 * `target_register`, or its own operand if that is NO_REGISTER. */
void jump_resolver_add_jump(JumpResolver *resolver, const Instruction *jump,
                            Register target_register);
/* Tries one jump that has not been tried yet. Returns false if there is none. */
bool jump_resolver_try_next(JumpResolver *resolver);
/* Resolves all jumps again, once all code is decoded. Returns whether another pass is needed. */
bool jump_resolver_run_pass(JumpResolver *resolver);
/* Fills in the disassembly's `jump_tables`, unsorted. */
void jump_resolver_publish(const JumpResolver *resolver);
