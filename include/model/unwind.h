/* The unwind tables of a binary, by address. Every function here is thread-safe. */
#pragma once

#include "dwarf/lsda.h"
#include "model/layout.h"

typedef struct Unwind Unwind;

[[nodiscard]] Unwind *unwind_load(const Layout *layout);
void unwind_free(Unwind *unwind);

/* The code range of each live FDE, by start. Identifies functions with neither DIE nor symbol. */
const Ranges *unwind_get_fde_ranges(const Unwind *unwind);

/* The FDEs of one section that cover live code, by start. Merged functions give equal ranges. */
const Fdes *unwind_get_fdes(const Unwind *unwind, FrameKind kind);

/* An FDE that covers `address`, or nullptr. */
const Fde *unwind_find_fde(const Unwind *unwind, FrameKind kind, uint64_t address);

/* Whether another FDE of the same section partially overlaps `fde`, which is reported separately.
 */
bool unwind_fde_has_overlap(const Unwind *unwind, const Fde *fde);

/*
 * Replaces `sites` with the call sites of the FDE's exception table, by address. A landing pad may
 * lie in another FDE. False, with no sites, if there is a table that is invalid or of an unknown
 * personality.
 */
bool unwind_read_call_sites(const Unwind *unwind, const Fde *fde, LsdaCallSites *sites);

/* The FDE to pass to unwind_read_call_sites: `fde`, or on ARM the synthetic FDE of its .ARM.extab
 * entry. */
const Fde *unwind_get_handler_fde(const Unwind *unwind, const Fde *fde);

/* Truncates `range` at the next .ARM.exidx entry, since another function starts there. */
Range unwind_clip_to_exidx_entry(const Unwind *unwind, Range range);
