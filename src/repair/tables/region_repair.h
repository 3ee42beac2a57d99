/* Decides which FDEs of one analyzed region are replaced or added. */
#pragma once

#include "derived_entry.h"
#include "flow/region_check.h"
#include "sframe_rows.h"

typedef struct {
    DerivedEntries entries;
    SframePatches sframe_patches;
    UnfixedFunctions unfixed;
    RangeAssumptions assumptions; /* an entry is valid only if those of its code are confirmed */
    StackFacts facts;
    RegionExits exits;
    DerivedEntries removals; /* one for each FDE that has a wrong row */
} RegionRepair;

/* Overwrites `repair`, which must be zeroed or a previous result. `proof` is a reusable buffer. */
void region_repair_build(RegionRepair *repair, const Model *model, RegionCheck *check,
                         PlanProof *proof);
void region_repair_deinit(RegionRepair *repair);

void unfixed_add(UnfixedFunctions *unfixed, const Model *model, uint64_t address,
                 const char *reason);

/* The table to which the entry of a function that has none is added. */
FrameKind get_new_entry_kind(const Model *model);

/* Whether a section of `image` shows that its runtime does not unwind by FDEs. */
bool image_has_own_unwinder(const Image *image);

/* Whether `fde` overlaps another FDE, or extends outside executable memory. */
bool fde_has_invalid_range(const Model *model, const Fde *fde);
