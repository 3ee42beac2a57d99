/* Tells the wrong rows that the rules report from those that they excuse. */
#pragma once

#include "flow/region_check.h"

/* `step` is an error that table_check_visit_errors found in `table`. */
bool cfi_error_is_excused(const Model *model, const Disassembly *disassembly, UnwindTable table,
                          const CheckedInstruction *step);
