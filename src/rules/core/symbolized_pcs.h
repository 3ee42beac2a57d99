#pragma once

#include "rules/core_report.h"

/* Creates a SymbolizedPc for each distinct frame address in the stacks of `report`. */
void core_collect_pcs(CoreReport *report, const Modules *modules);

/* Symbolizes `report->tail_call_pcs`. */
void core_symbolize_tail_calls(CoreReport *report, LintedModule *const *modules);
