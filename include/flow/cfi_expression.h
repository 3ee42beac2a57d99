/* Evaluates DWARF expressions in CFI on an abstract state. */
#pragma once

#include "flow/row_check.h"

/* Returns the registers that `expression`, a rule of point->row, reads. */
RegisterSet expression_get_registers(Bytes expression, const ProgramPoint *point);

/* Pushes `initial_value`, then evaluates `expression`. Returns an unknown value if that fails. */
AbstractValue expression_evaluate(Bytes expression, AbstractValue initial_value,
                                  const AbstractState *state, const ProgramPoint *point);

/* Whether `address` is relative to a register that the function used and has restored, so that it
 * is no address in the frame. */
bool value_is_restored_register(AbstractValue address, const AbstractState *state, const Abi *abi);
