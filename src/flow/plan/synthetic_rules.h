/* Synthesizes DWARF expression rules for table formats that have no expressions. */
#pragma once

#include "flow/unwind_plan.h"

/* `reg` is saved in memory at DWARF register `column` + `offset`. */
RowRule rule_make_at_register(UnwindPlan *plan, Register reg, uint32_t column, int32_t offset);
/* The value of `reg` is DWARF register `column` + `offset`. */
RowRule rule_make_register_plus(UnwindPlan *plan, Register reg, uint32_t column, int32_t offset);
/* The CFA is the word at DWARF register `column` + `offset`, plus `addend`. */
RowRule rule_make_indirect_cfa(UnwindPlan *plan, uint32_t column, int32_t offset, int32_t addend);
