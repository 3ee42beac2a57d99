/* The rules for LLVM IR. */
#pragma once

#include "findings/finding.h"
#include "findings/options.h"
#include "ir/module.h"

/* Fills the initialised `report`. The caller runs findings_demangle on its findings. */
void lint_ir_module(const IrModule *module, const LintOptions *options, FileReport *report);

/* Whether any function of `module` will be emitted as machine code. */
bool ir_has_code(const IrModule *module);
