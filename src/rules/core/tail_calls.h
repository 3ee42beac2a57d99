#pragma once

#include "rules/core_report.h"

/* Fills `report->tail_call_chains`, and `report->tail_call_pcs` with addresses only. `modules` has
 * `module_count` items, as for core_add_tail_calls. */
void find_tail_calls(CoreReport *report, LintedModule *const *modules, size_t module_count);
