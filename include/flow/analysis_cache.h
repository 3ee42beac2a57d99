/* On-demand, cached analysis for unwinding: derives the frame layout at an address from the code.
 */
#pragma once

#include "flow/region_check.h"
#include "flow/row_check.h"
#include "model/model.h"

typedef struct FrameAnalysisCache FrameAnalysisCache;

/* `model` must outlive the result, and its architecture must have an Abi. Never returns nullptr. */
[[nodiscard]] FrameAnalysisCache *analysis_cache_new(const Model *model);
void analysis_cache_free(FrameAnalysisCache *cache); /* `cache` may be null */
/* Frees all analyses if more than `max_region_count` regions have one. */
void analysis_cache_trim(FrameAnalysisCache *cache, size_t max_region_count);

typedef enum {
    STATE_UNREACHED, /* no known path leads to the instruction, so there is no state */
    STATE_ASSUMED,   /* the state follows from a hypothesis that nothing confirms */
    STATE_PROVEN,
} StateConfidence;

typedef struct {
    AbstractState state; /* before the instruction; for a call, while the callee runs */
    StateConfidence confidence;
    RowCheckKind row_check; /* ROW_CHECK_UNDECIDED if no row covers the address */
    bool has_exidx_row;
    bool omits_saves;      /* the producer's tables have no rule for the saved frame pointer */
    bool function_returns; /* the function has a reachable return, so it has a caller */
} FrameStateInfo;

/* `address` may be any byte of an instruction. Analyzes its region on first use. The result is
 * valid until the next call. */
const FrameStateInfo *analysis_cache_query(FrameAnalysisCache *cache, uint64_t address);

/* Returns the analysis that gives the state at `address`, or nullptr if there is no code. `cache`
 * owns it. */
const RegionCheck *analysis_cache_get_check(FrameAnalysisCache *cache, uint64_t address);
