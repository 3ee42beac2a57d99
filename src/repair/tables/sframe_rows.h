/* Replaces the rows of a function in .sframe, in the bytes that its wrong rows occupy. */
#pragma once

#include "derived_entry.h"
#include "model/unwind_tables.h"

typedef struct {
    const SframeEntry *entry;
    ByteBuffer rows;
    uint32_t row_count;
} SframePatch;

typedef VEC(SframePatch) SframePatches;

/* Encodes the rows of `patch->entry`. Returns nullptr, or why they cannot be replaced. */
const char *sframe_patch_encode(SframePatch *patch, const PlanProof *proof);

/* `section` is empty, or the result of the previous patches of the same table. */
void sframe_patch_apply(const SframePatch *patch, ByteBuffer *section);
