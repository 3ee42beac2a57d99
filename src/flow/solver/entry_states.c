/* Seeds the solver with the known entries: the start of the region, and its incoming edges. */
#include "entry_states.h"

#include "../calls/millicode.h"

void block_info_reset(BlockInfo *info)
{
    *info = (BlockInfo){.state = NO_STATE,
                        .exit_state = NO_STATE,
                        .first_source = NO_BLOCK,
                        .rejected_source = info->rejected_source};
}

static void reset_states(FrameAnalysis *analysis)
{
    vec_each (info, &analysis->block_info)
        block_info_reset(info);
    worklist_reset(&analysis->worklist, analysis->block_info.count);
    analysis->pool.count = analysis->origins.count = analysis->side_entries.count = 0;
    analysis->deferred_edges.count = 0;
    vec_reserve(&analysis->table_states, analysis->disassembly->jump_targets.count);
    vec_each (table, &analysis->disassembly->jump_tables)
        analysis->table_states.items[table->first_target].state = NO_STATE;
    vec_push(&analysis->origins, {.block = NO_BLOCK, .kind = ORIGIN_PROVEN});
    analysis->state_id = NO_STATE;
    analysis->call_flags_frame_id = 0;
    analysis->must_restart = analysis->is_trial = false;
    analysis->budget -= (int64_t)analysis->block_info.count;
}

uint32_t analysis_find_block(const FrameAnalysis *analysis, uint64_t address)
{
    return cfg_find_block(&analysis->cfg, analysis->disassembly, address);
}

void analysis_load_entry_state(FrameAnalysis *analysis)
{
    state_init_entry(&analysis->state, &analysis->context, analysis->input.extra_registers);
    if (analysis->is_millicode)
        millicode_init_entry_state(&analysis->state, analysis->context.abi);
    analysis_invalidate_state_id(analysis);
}

void analysis_load_edge_state(FrameAnalysis *analysis, const InterRegionEdge *edge)
{
    state_load(&analysis->state, analysis->input.incoming_edges.pool, edge->state);
    analysis->state.summary.frame_id = 0;
    analysis_invalidate_state_id(analysis);
}

void analysis_begin_origin(FrameAnalysis *analysis, uint32_t block, OriginKind kind)
{
    analysis->origin = (uint32_t)analysis->origins.count;
    vec_push(&analysis->origins, {.block = block, .kind = kind});
}

bool analysis_has_balanced_returns(const FrameAnalysis *analysis)
{
    /* The region's entry is the first origin that has a block. */
    const StateOrigin *entry = &analysis->origins.items[analysis->origins.count > 1];
    if (entry->kind > ORIGIN_ENTRY || analysis->input.entry == ENTRY_FRAGMENT)
        entry = analysis->origins.items;
    return analysis->budget >= 0 && entry->is_confirmed && !entry->is_refuted;
}

/* gcc puts a nop, which never runs, before a landing pad at the start of a `.cold` fragment. */
uint32_t analysis_find_start_block(const FrameAnalysis *analysis)
{
    const BasicBlock *blocks = analysis->cfg.blocks.items;
    const uint32_t start = analysis_find_block(analysis, analysis->disassembly->code.address);
    return start != NO_BLOCK && blocks[start].is_padding && blocks[start].fallthrough != NO_BLOCK &&
                   blocks[blocks[start].fallthrough].is_landing_pad
               ? NO_BLOCK
               : start;
}

static void seed_region_entry(FrameAnalysis *analysis)
{
    const uint32_t start = analysis_find_start_block(analysis);
    /* The first entry of a PLT is reached from the others. */
    if (start == NO_BLOCK || analysis->input.entry == ENTRY_FRAGMENT ||
        (analysis->disassembly->region->functions->is_stub &&
         analysis->cfg.blocks.items[start].has_predecessor))
        return;
    analysis_load_entry_state(analysis);
    analysis_begin_origin(analysis, start,
                          analysis->input.entry == ENTRY_CALLED ? ORIGIN_PROVEN : ORIGIN_ENTRY);
    analysis_propagate(analysis, start, NO_BLOCK, EDGE_STRONG);
}

/*
 * A jump that is never taken may target an empty `.cold` fragment, and so the start of an unrelated
 * one. Fragments have the order of their functions, so the last source is the true one.
 */
bool edge_may_be_spurious(const FrameAnalysis *analysis, const InterRegionEdge *edge)
{
    return edge->target == analysis->disassembly->code.address && !edge->is_same_function;
}

/* A jump to a function that returns is a call if the source supplies the return address. */
static bool is_explicit_call(const FrameAnalysis *analysis, const InterRegionEdge *edge)
{
    return edge_may_be_spurious(analysis, edge) && edge->may_be_call &&
           analysis_has_balanced_returns(analysis);
}

bool analysis_confirms_entry(const FrameAnalysis *analysis)
{
    return !analysis->has_inferred_cleanup && analysis_has_balanced_returns(analysis);
}

bool analysis_assumes_explicit_call(const FrameAnalysis *analysis)
{
    const RegionEdgeSpan edges = analysis->input.incoming_edges;
    for (size_t i = 0; analysis->input.entry != ENTRY_FRAGMENT && i < edges.count; i++)
        if (edges.items[i].is_feasible && edges.items[i].origin <= ORIGIN_ENTRY &&
            is_explicit_call(analysis, &edges.items[i]))
            return true;
    return false;
}

static bool seed_proven_edges(FrameAnalysis *analysis, bool seeds_spurious)
{
    const RegionEdgeSpan edges = analysis->input.incoming_edges;
    for (size_t i = edges.count; i-- > 0;) {
        const InterRegionEdge *edge = &edges.items[i];
        if (edge->origin != ORIGIN_PROVEN || edge_may_be_spurious(analysis, edge) != seeds_spurious)
            continue;
        const uint32_t block = seeds_spurious ? analysis_find_start_block(analysis)
                                              : analysis_find_block(analysis, edge->target);
        analysis_load_edge_state(analysis, edge);
        analysis->origin = 0;
        if (!seeds_spurious || analysis->input.entry == ENTRY_FRAGMENT)
            analysis_propagate(analysis, block, NO_BLOCK, seeds_spurious ? EDGE_WEAK : EDGE_STRONG);
        else if (block != NO_BLOCK && edge->is_feasible && !is_explicit_call(analysis, edge))
            analysis_add_side_entry(analysis, block, true);
    }
    return analysis_solve(analysis);
}

/* A function that is neither called nor returns proves no state, but may still contradict a row. */
static void add_assumed_side_entries(FrameAnalysis *analysis)
{
    const RegionEdgeSpan edges = analysis->input.incoming_edges;
    for (size_t i = 0; i < edges.count; i++) {
        const InterRegionEdge *edge = &edges.items[i];
        const uint32_t block = analysis_find_block(analysis, edge->target);
        if (edge->origin != ORIGIN_ENTRY || !edge->matches_row || !edge->is_feasible ||
            block == NO_BLOCK || analysis->block_info.items[block].state == NO_STATE ||
            is_explicit_call(analysis, edge))
            continue;
        analysis_load_edge_state(analysis, edge);
        analysis->origin = 0;
        analysis_add_side_entry(analysis, block, true);
    }
}

bool seed_known_entries(FrameAnalysis *analysis)
{
    reset_states(analysis);
    seed_region_entry(analysis);
    if (!seed_proven_edges(analysis, false) || !seed_proven_edges(analysis, true))
        return false;
    add_assumed_side_entries(analysis);
    return true;
}
