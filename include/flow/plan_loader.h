/* Builds an UnwindPlan from the FDEs of .eh_frame or .debug_frame. */
#pragma once

#include "dwarf/cfi.h"
#include "flow/region.h"
#include "flow/unwind_plan.h"
#include "model/model.h"

/* The caller sets `model` and `abi`. Reuses its buffers across regions. Not thread-safe. */
typedef struct {
    const Model *model;
    const Abi *abi;
    CfiReader reader;
    LsdaCallSites call_sites;
    const Producer *producer;     /* of the selected region */
    CallingConvention convention; /* of that producer */
} PlanLoader;

/* Must precede the loading of the plans for `region`. */
void plan_loader_select_region(PlanLoader *loader, const Region *region);

/*
 * Builds `plan` for `region`. Disputed FDEs become gaps. Returns false, leaving
 * `plan` unchanged, if no FDE of `kind` overlaps `region`.
 */
bool plan_load_cfi(PlanLoader *loader, const Region *region, FrameKind kind, UnwindPlan *plan);
void plan_loader_deinit(PlanLoader *loader);

/* Appends the LSDA call sites of `fde` that have a landing pad. */
void plan_add_call_sites(UnwindPlan *plan, PlanLoader *loader, const Fde *fde);

/* Returns the producer whose conventions the region's FDEs of `kind` follow. Never nullptr. */
const Producer *cfi_get_producer(const Model *model, const Region *region, FrameKind kind);