/* Converts the CFI directives that would correct a function into the fix of a finding. */
#pragma once

#include "findings/finding.h"
#include "flow/cfi_fixit.h"
#include "model/model.h"

/*
 * Returns the fix for the last run of `check`, which compared the FDEs of `kind` with `code`. It is
 * allocated in `text`, and is empty unless directives can make every row correct.
 */
Fix fix_build_for_fdes(const Model *model, TableCheck *check, FrameKind kind, Range code,
                       Arena *text);

/* Adds a fix to each of `findings` that reports a function without an FDE, except compiled ones. */
void fix_add_for_missing_fdes(const Model *model, Finding *const *findings, size_t count,
                              Arena *text);
