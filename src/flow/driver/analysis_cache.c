/* Analyzes a region as a called function, and as a fragment where that proves nothing. */
#include "flow/analysis_cache.h"

#include "../verify/table_check_internal.h"
#include "flow/model_program.h"
#include "flow/region_check.h"

constexpr size_t QUERY_CACHE_SIZE = 251;
constexpr size_t MAX_SOURCE_REGIONS = 64;
constexpr unsigned MAX_PADDING_BLOCKS = 4;

typedef struct {
    RegionCheck as_function;
    RegionCheck as_fragment; /* seeded from the jumps into it; valid if it has `incoming_edges` */
    RegionEdgeSet incoming_edges;
    bool is_decoded, is_entry_classified, is_called;
} CachedRegion;

typedef struct {
    uint64_t target, source;
} Jump;

typedef struct {
    uint64_t address;
    bool is_valid;
    FrameStateInfo frame_info;
} CachedQuery;

struct FrameAnalysisCache {
    const Model *model;
    Program program;
    Regions regions;
    CachedRegion **cached_regions; /* for each region, or nullptr */
    VEC(size_t) cached_indexes;    /* of the non-null `cached_regions` */
    bool is_scanned;
    VEC(Jump) jumps;  /* between regions, sorted by target */
    Bitmap is_called; /* for each region */
    CachedQuery queries[QUERY_CACHE_SIZE];
};

FrameAnalysisCache *analysis_cache_new(const Model *model)
{
    FrameAnalysisCache *cache = mem_alloc(1, sizeof *cache);
    cache->model = model;
    cache->program = program_from_model(model);
    cache->regions = regions_from_model(model);
    cache->cached_regions =
        (CachedRegion **)mem_alloc(cache->regions.count, sizeof(CachedRegion *));
    cache->is_called = bitmap_new(cache->regions.count);
    return cache;
}

void analysis_cache_trim(FrameAnalysisCache *cache, size_t max_region_count)
{
    if (cache->cached_indexes.count <= max_region_count)
        return;
    vec_each (index, &cache->cached_indexes) {
        CachedRegion *cached = cache->cached_regions[*index];
        region_check_deinit(&cached->as_function);
        if (cached->incoming_edges.list.count)
            region_check_deinit(&cached->as_fragment);
        edges_deinit(&cached->incoming_edges);
        free(cached);
        cache->cached_regions[*index] = nullptr;
    }
    cache->cached_indexes.count = 0;
}

void analysis_cache_free(FrameAnalysisCache *cache)
{
    if (!cache)
        return;
    analysis_cache_trim(cache, 0);
    vec_free(&cache->cached_indexes);
    free((void *)cache->cached_regions);
    bitmap_free(&cache->is_called);
    vec_free(&cache->jumps);
    vec_free(&cache->regions);
    program_deinit(&cache->program);
    free(cache);
}

/* Running analyses */

static bool analyze_region(const FrameAnalysisCache *cache, RegionCheck *check, size_t region,
                           EntryKind entry, RegionEdgeSpan edges)
{
    region_check_init(check, cache->model, &cache->program);
    if (!region_check_decode(check, &cache->regions.items[region], edges))
        return false;
    region_check_run(check, entry, edges, true);
    return true;
}

static CachedRegion *get_cached_region(FrameAnalysisCache *cache, size_t region)
{
    CachedRegion **slot = &cache->cached_regions[region];
    if (!*slot) {
        *slot = mem_alloc(1, sizeof **slot);
        vec_push(&cache->cached_indexes, region);
        (*slot)->is_decoded =
            analyze_region(cache, &(*slot)->as_function, region, ENTRY_UNKNOWN, (RegionEdgeSpan){});
    }
    return *slot;
}

static void record_outgoing_branches(FrameAnalysisCache *cache, const Disassembly *disassembly)
{
    const uint64_t source = disassembly->code.address;
    vec_each (current, &disassembly->instructions) {
        if (current->target_kind != TARGET_DIRECT ||
            disassembly_contains(disassembly, current->target))
            continue;
        if (current->flow == FLOW_CALL)
            bitmap_add(&cache->is_called, regions_find(&cache->regions, current->target));
        else
            vec_push(&cache->jumps, {current->target, source});
    }
    vec_each (target, &disassembly->jump_targets)
        if (!disassembly_contains(disassembly, *target))
            vec_push(&cache->jumps, {*target, source});
}

/* Decodes the whole binary, once. */
static void scan_binary(FrameAnalysisCache *cache)
{
    if (cache->is_scanned)
        return;
    cache->is_scanned = true;
    const Image *image = cache->model->binary->image;
    Disassembly disassembly = {.program = &cache->program, .arch = image->arch};
    vec_each (region, &cache->regions)
        if (disassembly_decode(&disassembly, region, image_get_code(image, region->code),
                               &(CodeAddresses){}))
            record_outgoing_branches(cache, &disassembly);
    disassembly_deinit(&disassembly);
    vec_sort_by(&cache->jumps, target);
}

static void analyze_as_fragment(FrameAnalysisCache *cache, CachedRegion *cached, size_t region)
{
    const Range code = cache->regions.items[region].code;
    RegionEdgeSet *edges = &cached->incoming_edges;
    size_t source_count = 0, previous = region;
    for (size_t i = vec_lower_bound(&cache->jumps, target, code.start);
         i < cache->jumps.count && cache->jumps.items[i].target < code.end &&
         source_count < MAX_SOURCE_REGIONS;
         i++) {
        const size_t source = regions_find(&cache->regions, cache->jumps.items[i].source);
        if (source == previous)
            continue;
        previous = source;
        source_count++;
        const CachedRegion *parent = get_cached_region(cache, source);
        if (parent->is_decoded)
            analysis_add_outgoing_edges(parent->as_function.derived, edges, nullptr);
    }
    edges_sort(edges);
    const RegionEdgeSpan incoming = edges_find_incoming(edges, code);
    if (!incoming.count)
        edges->list.count = 0;
    else if (!analyze_region(cache, &cached->as_fragment, region, ENTRY_FRAGMENT, incoming))
        cached->is_decoded = false;
}

/* Determines whether the region is entered by calls or by jumps. The cheapest checks come first. */
static void classify_region_entry(FrameAnalysisCache *cache, CachedRegion *cached, size_t region)
{
    if (cached->is_entry_classified)
        return;
    cached->is_entry_classified = true;
    const Symbol *symbol = cache->regions.items[region].functions->symbol;
    cached->is_called = symbol && symbol->binding != STB_LOCAL;
    if (cached->is_called)
        return;
    scan_binary(cache);
    cached->is_called = bitmap_has(&cache->is_called, region);
    if (!cached->is_called)
        analyze_as_fragment(cache, cached, region);
}

/* Querying results */

typedef struct {
    uint32_t offset;
    bool is_found;
    FrameStateInfo *frame_info;
} StateQuery;

/* Padding is not visited, and has the state of what follows it. */
static void capture_first_state(void *context, const CheckedInstruction *step)
{
    StateQuery *query = context;
    if (query->is_found || instruction_get_end(step->instruction) <= query->offset)
        return;
    query->is_found = true;
    query->frame_info->state = *step->state;
    query->frame_info->row_check = step->check.kind;
    query->frame_info->has_exidx_row =
        step->point->plan->is_valid_only_at_calls && step->point->row->kind == ROW_FRAME;
}

static uint32_t find_containing_block(const FrameAnalysis *analysis, uint32_t offset)
{
    vec_each (block, &analysis->cfg.blocks)
        if (block->offset <= offset &&
            offset < instruction_get_end(block_get_last(block, analysis->disassembly)))
            return (uint32_t)(block - analysis->cfg.blocks.items);
    return NO_BLOCK;
}

/* Returns the check of the table that gdb reads, or of an empty one. */
static TableCheck *select_check(RegionCheck *run)
{
    static const UnwindTable gdb_table_order[] = {UNWIND_DEBUG_FRAME, UNWIND_EH_FRAME,
                                                  UNWIND_EXIDX};
    for (size_t i = 0; i < COUNT_OF(gdb_table_order); i++)
        if (run->checks[gdb_table_order[i]])
            return run->checks[gdb_table_order[i]];
    UnwindPlan *plan = &run->plans[UNWIND_EH_FRAME];
    plan_build_empty(plan, run->loader.abi, run->loader.convention);
    run->checks[UNWIND_EH_FRAME] = run->check_buffers[UNWIND_EH_FRAME];
    table_check_run(run->checks[UNWIND_EH_FRAME], run->analysis, plan);
    return run->checks[UNWIND_EH_FRAME];
}

/* Returns the origin of the state at `address`, or nullptr if there is no reliable state. */
static const StateOrigin *query_state(RegionCheck *run, uint64_t address,
                                      FrameStateInfo *frame_info)
{
    FrameAnalysis *analysis = run->analysis;
    TableCheck *check = select_check(run);
    StateQuery query = {disassembly_get_offset(&run->disassembly, address), false, frame_info};
    const StateOrigin *origin = nullptr;
    uint32_t block = find_containing_block(analysis, query.offset);
    for (unsigned i = 0; i < MAX_PADDING_BLOCKS && block != NO_BLOCK && !query.is_found; i++) {
        const BlockInfo *info = &analysis->block_info.items[block];
        if (info->state != NO_STATE && analysis->budget >= 0 && !info->has_stack_mismatch) {
            origin = &analysis->origins.items[info->origin];
            table_check_replay_block(check, block, capture_first_state, &query);
        } else if (!analysis->cfg.blocks.items[block].is_padding) {
            return nullptr;
        }
        block = analysis->cfg.blocks.items[block].fallthrough;
    }
    frame_info->omits_saves = run->loader.convention.saves_no_registers;
    /* Go's threads start in functions that have a return which is never reached. */
    frame_info->function_returns =
        query.is_found && analysis_has_balanced_returns(analysis) && !frame_info->omits_saves;
    return query.is_found && check->ambiguity.reason == UNDECIDED_NONE ? origin : nullptr;
}

static bool is_confirmed(const StateOrigin *origin)
{
    return origin && origin_is_trusted(origin) &&
           (origin->kind == ORIGIN_PROVEN || origin->is_confirmed || origin->matches_row);
}

static StateConfidence compute_frame_info(FrameAnalysisCache *cache, size_t region,
                                          uint64_t address, FrameStateInfo *frame_info)
{
    CachedRegion *cached = get_cached_region(cache, region);
    if (!cached->is_decoded)
        return STATE_UNREACHED;
    const StateOrigin *origin = query_state(&cached->as_function, address, frame_info);
    if (is_confirmed(origin) ||
        (origin && frame_info->row_check == ROW_CHECK_OK && !frame_info->has_exidx_row))
        return STATE_PROVEN;

    classify_region_entry(cache, cached, region);
    if (cached->is_decoded && cached->incoming_edges.list.count)
        origin = query_state(&cached->as_fragment, address, frame_info);
    if (is_confirmed(origin) ||
        (origin && cached->is_called && origin->kind == ORIGIN_ENTRY && !origin->contradicts_row))
        return STATE_PROVEN;
    frame_info->row_check = ROW_CHECK_UNDECIDED;
    return origin ? STATE_ASSUMED : STATE_UNREACHED;
}

const FrameStateInfo *analysis_cache_query(FrameAnalysisCache *cache, uint64_t address)
{
    CachedQuery *entry = &cache->queries[address % QUERY_CACHE_SIZE];
    if (entry->is_valid && entry->address == address)
        return &entry->frame_info;
    *entry = (CachedQuery){address, true, {.row_check = ROW_CHECK_UNDECIDED}};
    const size_t region = regions_find(&cache->regions, address);
    if (region < cache->regions.count)
        entry->frame_info.confidence =
            compute_frame_info(cache, region, address, &entry->frame_info);
    return &entry->frame_info;
}

const RegionCheck *analysis_cache_get_check(FrameAnalysisCache *cache, uint64_t address)
{
    const size_t region = regions_find(&cache->regions, address);
    if (region >= cache->regions.count)
        return nullptr;
    CachedRegion *cached = get_cached_region(cache, region);
    if (cached->is_decoded && !analysis_confirms_entry(cached->as_function.derived))
        classify_region_entry(cache, cached, region);
    const RegionCheck *check =
        cached->incoming_edges.list.count ? &cached->as_fragment : &cached->as_function;
    return cached->is_decoded && disassembly_contains(&check->disassembly, address) ? check
                                                                                    : nullptr;
}
