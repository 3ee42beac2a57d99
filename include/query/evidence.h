/* --show-code: the instructions and table rows that a finding is about. */
#pragma once

#include "findings/finding.h"
#include "ir/library.h"
#include "model/model.h"

/* Sets Finding.evidence, in `arena`, for those of `findings` that are about code. `llvm` is used
 * where the architecture has no formatter of its own, and may be null. */
void evidence_add(const Model *model, const IrLibrary *llvm, const FindingList *findings,
                  Arena *arena);
