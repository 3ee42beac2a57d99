/*
 * Analyzes all machine code of a binary in parallel, in rounds. Between rounds, the jumps between
 * regions are delivered, and each region that has a new one is analyzed again.
 */
#pragma once

#include "flow/region_check.h"
#include "model/model.h"

/* The callbacks may run on any thread. */
typedef struct {
    /* Once for each region that could be decoded. */
    void (*on_decoded)(void *context, const Disassembly *disassembly);
    /* For each decoded region, once all its rows are verified or the final round has run. A
     * verified region is reported again if a later round finds a jump into it. */
    void (*on_analyzed)(void *context, RegionCheck *result, unsigned worker_index);
    /* For a region with an unapplied relocation; `reason` is the error message. */
    void (*on_skipped)(void *context, const char *reason);
    /* For a region that exceeds DISASSEMBLY_MAX_BYTES or DISASSEMBLY_MAX_INSTRUCTIONS. */
    void (*on_limit_exceeded)(void *context);
    void *context;
    bool is_exhaustive;      /* see region_check_run */
    const Ranges *selection; /* a set: only the regions that overlap it; nullptr for all */
} AnalysisCallbacks;

/*
 * The architecture of `model` must have a decoder; CFI is checked only if it also has an Abi.
 * Callback arguments are valid only during the callback. `worker_index` is less than `jobs`.
 */
void analyze_code(const Model *model, unsigned jobs, const AnalysisCallbacks *callbacks);
