#pragma once

#include "core.h"

/* Writes why the process terminated, and any error in the stack of the signalled thread. */
void text_write_diagnosis(FILE *out, const CheckedCore *core, TextStyle style);

/* Returns the first thread's core-stack-broken finding, which the diagnosis shows; or nullptr. */
const ReportEntry *find_diagnosis_entry(const CheckedCore *core);
