#pragma once

#include "findings/sink.h"
#include "rules/core_report.h"

/* Determines and reports where unwinding of each stack fails. The PCs must be symbolized. */
void check_stacks(FindingSink *sink, const Modules *modules, CoreReport *report);

/* Returns the rule that reports `module`, whose file was not found. */
RuleId get_lookup_failure_rule(const Module *module);
