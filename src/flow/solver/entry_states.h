/* Seeding of the solver: entry_states.c has the known entries, and hypotheses.c the others. */
#pragma once

#include "analysis_internal.h"

/* Forgets everything but the rejected edge. */
void block_info_reset(BlockInfo *info);
/* Returns the block that starts at `address`, or NO_BLOCK. */
uint32_t analysis_find_block(const FrameAnalysis *analysis, uint64_t address);
/* These set analysis->state. */
void analysis_load_entry_state(FrameAnalysis *analysis);
void analysis_load_edge_state(FrameAnalysis *analysis, const InterRegionEdge *edge);
/* Adds an origin, and makes it the current one. */
void analysis_begin_origin(FrameAnalysis *analysis, uint32_t block, OriginKind kind);
/* Returns the block at the start of the region, or NO_BLOCK if that is no entry. */
uint32_t analysis_find_start_block(const FrameAnalysis *analysis);
/* Whether `edge` may be a jump that is never taken. */
bool edge_may_be_spurious(const FrameAnalysis *analysis, const InterRegionEdge *edge);

/* Discards all states, and solves from the known entries. Returns false as analysis_solve does. */
bool seed_known_entries(FrameAnalysis *analysis);
/* Seeds and solves the blocks that the known entries do not reach. */
void seed_hypotheses(FrameAnalysis *analysis);
