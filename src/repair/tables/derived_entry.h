/* Builds an FDE from the proved rows of a derived plan, and the FDE that it replaces. */
#pragma once

#include "flow/plan_proof.h"
#include "row_encoder.h"

typedef struct {
    Range code;
    /* The FDE that it replaces, whose LSDA, personality and flags it keeps; or nullptr. */
    const Fde *original;
    FrameKind kind;
    ByteBuffer instructions; /* for the CIE of row_encoder.h */
    bool signs_with_key_b;
    bool is_outermost; /* it rests on the ELF header, not on a plan */
    bool is_removal;   /* it has no rows, and `original` is omitted */
    bool is_optional;  /* the rules expect no entry here, so it alone justifies no rewrite */
} DerivedEntry;

typedef VEC(DerivedEntry) DerivedEntries;

/* What the check of the original FDE found. */
typedef struct {
    /* Its rows are kept where the plan has no proved ones. Otherwise all must be proved. */
    bool has_usable_rows;
    bool is_falsely_outermost; /* its undefined return address is an error */
    RegisterSet wrong_registers;
} OriginalRows;

/* Returns why a row of `code` is not proved, or nullptr. */
const char *proof_find_defect(const PlanProof *proof, Range code);

/*
 * Encodes `entry->instructions`, given its `code`, `original` and `kind`. Sets `is_changed` unless
 * the result equals the original. Returns nullptr, or why the entry cannot be written.
 */
const char *derived_entry_encode(DerivedEntry *entry, const Image *image, const PlanProof *proof,
                                 OriginalRows original_rows, bool *is_changed);
