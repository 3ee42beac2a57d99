/* The unwind plan that the code itself gives, whatever its tables say. */
#pragma once

#include "flow/analysis.h"
#include "flow/unwind_plan.h"

/*
 * Builds `plan` from the last run of `analysis`, which should be exhaustive. Code without a state,
 * or with one that no row can express, becomes a gap. Returns true if the plan is complete: there
 * is no such gap, every jump's targets are known, and no path contradicts the plan.
 */
bool analysis_derive_plan(FrameAnalysis *analysis, UnwindPlan *plan);
