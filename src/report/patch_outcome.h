/* Which findings of a file the patch of --fix-diff resolves. */
#pragma once

#include "gate/result.h"

/* A function whose unwind entry stays wrong or missing. */
typedef struct {
    const Finding *finding; /* its first */
    const char *reason;
    uint64_t address;
} PatchOmission;

typedef struct {
    size_t fixed_count;           /* findings */
    VEC(PatchOmission) omissions; /* by address; the caller frees it */
} PatchOutcome;

PatchOutcome compute_patch_outcome(const CheckedFile *file);
