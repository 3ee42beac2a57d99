/*
 * A retpoline performs an indirect jump without an indirect branch instruction: it calls a
 * subroutine that overwrites the return address with a register and returns.
 */
#pragma once

#include "flow/disassembly.h"

/*
 * Returns the register that holds the destination if `instruction` is a direct jump to a retpoline
 * thunk, or the call that starts an inline retpoline. Otherwise returns NO_REGISTER.
 */
Register retpoline_find_register(const Disassembly *disassembly, const Instruction *instruction);
