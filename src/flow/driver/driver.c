#include "flow/driver.h"

#include "base/parallel.h"
#include "flow/model_program.h"

/* Bytes of code per work item. */
constexpr uint64_t BATCH_BYTES = 128 << 10;
/* A function and its fragment usually need three. The final round comes after these. */
constexpr unsigned MAX_ROUNDS = 6;

typedef struct {
    EntryKind entry;
    bool is_queued; /* for the current round */
    bool is_decoded;
    bool is_reported; /* since its last analysis */
    bool has_balanced_returns;
    bool is_tail_called; /* by proven code; set only for a region without a symbol */
} RegionStatus;

typedef struct {
    RegionCheck check;
    RegionEdgeSet outgoing_edges;
    CacheLinePadding padding;
} Worker;

typedef struct {
    const Model *model;
    Program program;
    const AnalysisCallbacks *callbacks;
    Regions regions;
    RegionStatus *statuses; /* for each region */
    VEC(size_t) batches;    /* the first region index of each batch, followed by the region count */
    Worker *workers;
    unsigned round;
    bool is_final;
    Bitmap call_targets; /* see get_call_target_index */
    RegionEdgeSet edges; /* from the last analysis of each region */
} AnalysisDriver;

/* Calls */

static uint64_t get_call_target_index(const AnalysisDriver *driver, uint64_t address)
{
    return address - driver->regions.items[0].code.start;
}

/* Debug info and names identify the fragments of compiled code, so only other calls are needed. */
static void record_call_targets(AnalysisDriver *driver, const Disassembly *disassembly)
{
    BitmapWriter writer = {.bitmap = &driver->call_targets};
    for (size_t i = 0; !disassembly->is_compiled && i < disassembly->calls.count; i++) {
        const Call *call = &disassembly->calls.items[i];
        if (call->kind == CALL_DIRECT)
            bitmap_writer_add(&writer, get_call_target_index(driver, call->target));
    }
    bitmap_writer_flush(&writer);
}

/* One region */

/* Returns why the bytes of `region` could not be relocated, or nullptr. */
static const char *get_relocation_error(const Image *image, const Region *region)
{
    const Section *section =
        image->type == ET_REL ? image_find_section_by_address(image, region->code.start) : nullptr;
    return section ? section->relocation_error : nullptr;
}

static void analyze_region(AnalysisDriver *driver, unsigned worker_index, const Region *region,
                           RegionStatus *status)
{
    const AnalysisCallbacks *callbacks = driver->callbacks;
    Worker *worker = &driver->workers[worker_index];
    RegionCheck *check = &worker->check;
    const RegionEdgeSpan edges = edges_find_incoming(&driver->edges, region->code);
    status->is_reported = true;
    if (callbacks->selection &&
        range_is_empty(ranges_find_first_overlap(callbacks->selection, region->code)))
        return;
    const char *error_message = get_relocation_error(driver->model->binary->image, region);
    if (error_message) {
        callbacks->on_skipped(callbacks->context, error_message);
        return;
    }
    if (!region_check_decode(check, region, edges)) {
        callbacks->on_limit_exceeded(callbacks->context);
        return;
    }
    if (!status->is_decoded) {
        callbacks->on_decoded(callbacks->context, &check->disassembly);
        record_call_targets(driver, &check->disassembly);
    }
    status->is_decoded = true;

    const bool lacks_edges = status->entry == ENTRY_FRAGMENT && edges.count == 0;
    /* A jump that is never taken may target an unrelated fragment, which then has another edge. */
    if (driver->is_final && status->entry == ENTRY_UNKNOWN && status->is_tail_called &&
        edges.count == 0)
        status->entry = ENTRY_CALLED;
    status->is_reported = region_check_run(check, lacks_edges ? ENTRY_UNKNOWN : status->entry,
                                           edges, callbacks->is_exhaustive || driver->is_final) ||
                          driver->is_final;
    if (check->loader.abi) {
        status->has_balanced_returns = analysis_confirms_entry(check->derived);
        analysis_add_outgoing_edges(check->derived, &worker->outgoing_edges,
                                    &check->unchecked_exits);
    }
    if (status->is_reported)
        callbacks->on_analyzed(callbacks->context, check, worker_index);
}

static void analyze_batch(void *context, size_t batch, unsigned worker)
{
    AnalysisDriver *driver = context;
    Range processed = {0, 0};
    for (size_t i = driver->batches.items[batch]; i < driver->batches.items[batch + 1]; i++) {
        const Region *region = &driver->regions.items[i];
        RegionStatus *status = &driver->statuses[i];
        if (driver->round == 0 && region_is_named_fragment(region))
            *status = (RegionStatus){.entry = ENTRY_FRAGMENT};
        if (!status->is_queued)
            continue;
        analyze_region(driver, worker, region, status);
        processed = (Range){range_is_empty(processed) ? region->code.start : processed.start,
                            region->code.end};
    }
    const Image *image = driver->model->binary->image;
    if (!range_is_empty(processed) && driver->batches.count > 8)
        image_evict_pages(image, image_get_code(image, processed).bytes);
}

static void split_batches(AnalysisDriver *driver)
{
    uint64_t bytes = BATCH_BYTES;
    for (size_t i = 0; i < driver->regions.count; i++) {
        if (bytes >= BATCH_BYTES) {
            vec_push(&driver->batches, i);
            bytes = 0;
        }
        bytes += range_get_size(driver->regions.items[i].code);
    }
    vec_push(&driver->batches, driver->regions.count);
}

/* Between rounds */

/* `statuses` has a further element for an address in no region. */
static RegionStatus *find_status(const AnalysisDriver *driver, uint64_t address)
{
    return &driver->statuses[regions_find(&driver->regions, address)];
}

/*
 * The first round assumed that each region is called. A jump with a frame refutes that, unless a
 * call or a balanced return confirms it. The jumps out of a refuted region are then discarded.
 */
static void classify_entries(AnalysisDriver *driver, RegionEdgeSet *edges)
{
    for (size_t i = 0; i < driver->regions.count; i++) {
        const uint64_t index = get_call_target_index(driver, driver->regions.items[i].code.start);
        if (driver->statuses[i].entry == ENTRY_UNKNOWN && bitmap_has(&driver->call_targets, index))
            driver->statuses[i].entry = ENTRY_CALLED;
    }
    vec_each (edge, &edges->list) {
        RegionStatus *target = find_status(driver, edge->target);
        if (edge->has_frame && edge->origin <= ORIGIN_JUMP && target->entry == ENTRY_UNKNOWN &&
            !target->has_balanced_returns)
            target->entry = ENTRY_FRAGMENT;
    }
    size_t count = 0;
    vec_each (edge, &edges->list)
        if (find_status(driver, edge->source)->entry != ENTRY_FRAGMENT)
            edges->list.items[count++] = *edge;
    edges->list.count = count;
}

static bool is_known_edge(const RegionEdgeSet *edges, const InterRegionEdge *edge)
{
    const size_t first = vec_lower_bound(&edges->list, target, edge->target),
                 end = vec_upper_bound(&edges->list, target, edge->target);
    if (first == end)
        return false;
    const size_t after =
        first + find_upper_bound(edges->list.items + first, end - first, sizeof *edge,
                                 offsetof(InterRegionEdge, source), edge->source);
    const InterRegionEdge *known = &edges->list.items[after > first ? after - 1 : first];
    return known->source == edge->source && known->origin == edge->origin &&
           known->state_hash == edge->state_hash;
}

/* Replaces the edges out of the regions of the last round, and queues the targets of those that
 * have changed. Returns false if there are none. */
static bool deliver_edges(AnalysisDriver *driver, unsigned jobs)
{
    RegionEdgeSet found = {};
    for (unsigned i = 0; i < jobs; i++)
        edges_merge(&found, &driver->workers[i].outgoing_edges);
    if (driver->round == 0)
        classify_entries(driver, &found);
    vec_each (target, &found.tail_calls) {
        const size_t index = regions_find(&driver->regions, *target);
        if (index < driver->regions.count && driver->regions.items[index].code.start == *target)
            driver->statuses[index].is_tail_called = true;
    }
    found.tail_calls.count = 0;

    Bitmap is_changed = bitmap_new(driver->regions.count);
    vec_each (edge, &found.list) {
        if (edge->origin == ORIGIN_ENTRY &&
            find_status(driver, edge->source)->entry == ENTRY_CALLED)
            edge->origin = ORIGIN_PROVEN;
        if (!is_known_edge(&driver->edges, edge))
            bitmap_add(&is_changed, regions_find(&driver->regions, edge->target));
    }
    size_t count = 0;
    vec_each (edge, &driver->edges.list)
        if (!find_status(driver, edge->source)->is_queued)
            driver->edges.list.items[count++] = *edge;
    driver->edges.list.count = count;
    edges_merge(&driver->edges, &found);
    edges_sort(&driver->edges);

    bool has_queued = false;
    for (size_t i = 0; i < driver->regions.count; i++) {
        RegionStatus *status = &driver->statuses[i];
        status->is_queued =
            bitmap_has(&is_changed, i) || (driver->round == 0 && status->entry == ENTRY_FRAGMENT);
        status->is_reported &= !status->is_queued;
        has_queued |= status->is_queued;
    }
    bitmap_free(&is_changed);
    return has_queued;
}

static void run_rounds(AnalysisDriver *driver, unsigned jobs)
{
    const size_t batch_count = driver->batches.count - 1;
    for (size_t i = 0; i < driver->regions.count; i++)
        driver->statuses[i].is_queued = true;
    for (bool has_queued = true; has_queued && driver->round < MAX_ROUNDS; driver->round++) {
        parallel_for(jobs, batch_count, analyze_batch, driver);
        has_queued = deliver_edges(driver, jobs);
    }
    for (size_t i = 0; i < driver->regions.count; i++)
        driver->is_final |= driver->statuses[i].is_queued = !driver->statuses[i].is_reported;
    if (driver->is_final)
        parallel_for(jobs, batch_count, analyze_batch, driver);
}

void analyze_code(const Model *model, unsigned jobs, const AnalysisCallbacks *callbacks)
{
    /* Beyond this, the code lies in distant segments, and its calls are no evidence. */
    constexpr uint64_t MAX_CODE_SPAN = 1 << 30;
    if (model->functions.count == 0)
        return;
    AnalysisDriver driver = {.model = model,
                             .program = program_from_model(model),
                             .callbacks = callbacks,
                             .regions = regions_from_model(model)};
    const uint64_t span = get_call_target_index(&driver, vec_last(&driver.regions)->code.start);
    driver.call_targets = bitmap_new(span < MAX_CODE_SPAN ? span + 1 : MAX_CODE_SPAN);
    driver.statuses = mem_alloc(driver.regions.count + 1, sizeof *driver.statuses);
    split_batches(&driver);
    if (jobs >= driver.batches.count)
        jobs = (unsigned)driver.batches.count - 1;
    driver.workers = mem_alloc(jobs, sizeof *driver.workers);
    for (unsigned i = 0; i < jobs; i++)
        region_check_init(&driver.workers[i].check, model, &driver.program);

    run_rounds(&driver, jobs);

    for (unsigned i = 0; i < jobs; i++) {
        region_check_deinit(&driver.workers[i].check);
        edges_deinit(&driver.workers[i].outgoing_edges);
    }
    free(driver.workers);
    free(driver.statuses);
    edges_deinit(&driver.edges);
    bitmap_free(&driver.call_targets);
    vec_free(&driver.batches);
    vec_free(&driver.regions);
    program_deinit(&driver.program);
}
