#include "build.h"

#include "base/parallel.h"
#include "dwarf/string_offsets.h"

#include <dwarf.h>

/* Per unit; further errors rarely have separate causes. */
constexpr unsigned MAX_LIST_ERRORS_PER_KIND = 20;
EXCUSE_STATES_VALUE(MAX_LIST_ERRORS_PER_KIND, 20, EXCUSE_UNIT_ERROR_LIMIT);
constexpr uint64_t MIN_RANGE_ENTRY_SIZE = 3;
constexpr size_t LARGE_UNIT_BYTES = 1 << 20;

typedef struct {
    uint64_t sort_key;
    Unit *unit;
} ScanTask;

typedef struct {
    DieScan scan;
    LiveScopes live;
    TypeCache *types; /* allocated at the first unit */
    CacheLinePadding padding;
} ScanWorker;

typedef struct {
    DebugModel *debug;
    const Layout *layout;
    ScopeObserver observer;
    VEC(ScanTask) tasks;
    ScanWorker *workers;
    /* When streaming: how many more ranges the units can have without sharing a range list. */
    atomic_int_least64_t remaining_ranges;
} ScanJob;

/* The scan of one unit. */
typedef struct {
    const ScanJob *job;
    Unit *unit;
    ScanWorker *worker;
    InlineTreeBuilder *inline_builder; /* created at the first function */
    Ranges dead_dies;                  /* the offsets of discarded functions, with their children */
    ParseErrors contradictions;        /* from the cross-checks */
} UnitScan;

/* The first range of the subprogram whose subtree contains `die`, or nullptr. */
static const SubprogramRange *find_enclosing_subprogram(const Unit *unit, uint64_t die)
{
    size_t next = vec_upper_bound(&unit->subprograms, die, die);
    for (unsigned candidate_count = 0; next > 0 && candidate_count < MAX_ALIAS_CANDIDATES;
         candidate_count++) {
        const SubprogramRange *subprogram = &unit->subprograms.items[--next];
        if (die < subprogram->die_end)
            return &unit->subprograms
                        .items[vec_lower_bound(&unit->subprograms, die, subprogram->die)];
    }
    return nullptr;
}

/* Linkers overwrite parts of the lists of discarded code, so errors in those are ignored. */
static bool is_in_dead_code(const Unit *unit, const Ranges *dead_dies, const ParseError *error)
{
    const bool is_backwards = error->kind == PARSE_ERROR_LOCATION_INVERTED;
    if (is_backwards &&
        range_is_empty(ranges_find_first_overlap(&unit->subprogram_code, error->code)))
        return true;
    return (is_backwards || error->kind == PARSE_ERROR_LOCATION ||
            error->kind == PARSE_ERROR_RANGE) &&
           dead_dies && ranges_find(dead_dies, error->position.offset);
}

/* Attributes each error to the function of its DIE, and retains one per kind and function. */
static void collect_errors(Unit *unit, const Ranges *dead_dies, ParseErrors *errors)
{
    unsigned counts[PARSE_ERROR_KIND_COUNT] = {};
    const SubprogramRange *last[PARSE_ERROR_KIND_COUNT] = {};
    vec_sort_by(&errors->list, position.offset);
    vec_each (error, &errors->list) {
        const ParseErrorKind kind = error->kind;
        const SubprogramRange *subprogram = find_enclosing_subprogram(unit, error->position.offset);
        const Range code = subprogram ? subprogram->code : (Range){};
        if (is_in_dead_code(unit, subprogram ? nullptr : dead_dies, error)) {
            parse_errors_excuse(&unit->errors, kind, code, EXCUSE_LIST_OF_DISCARDED_CODE);
            continue;
        }
        if (subprogram && subprogram == last[kind])
            continue;
        last[kind] = subprogram;
        if (counts[kind]++ < MAX_LIST_ERRORS_PER_KIND)
            parse_errors_add(&unit->errors, kind, error->position, "%s", error->message)->code =
                code;
        else
            parse_errors_excuse(&unit->errors, kind, code, EXCUSE_UNIT_ERROR_LIMIT);
    }
    parse_errors_copy_excused(&unit->errors, errors);
    parse_errors_deinit(errors);
}

/* Data parsed before the error may also be wrong, so it is used only to locate the error. */
static void discard_scopes(Unit *unit, size_t saved_error_count, LocatedRange saved_dead_overlap)
{
    unit->errors.list.count = saved_error_count;
    unit->dead_overlap = saved_dead_overlap;
    unit_free_scopes(unit);
}

/* A large unit also faults in much of the list sections, which are not partitioned by unit. */
static void release_unit(const DwarfUnit *unit)
{
    static const DebugSectionId lists[] = {DEBUG_LOC,      DEBUG_LOCLISTS, DEBUG_RANGES,
                                           DEBUG_RNGLISTS, DEBUG_ADDR,     DEBUG_STR_OFFSETS};
    Cursor cursor = dwarf_unit_open_cursor(unit, unit->header.offset);
    const Bytes dies = cursor_read_bytes(&cursor, cursor_get_remaining(&cursor));
    image_evict_pages(unit->file->image, dies);
    for (size_t i = 0; dies.size >= LARGE_UNIT_BYTES && i < COUNT_OF(lists); i++)
        if (unit->file->sections[lists[i]].bytes.data)
            image_evict_pages(unit->file->image, unit->file->sections[lists[i]].bytes);
}

static void strip_thumb_bits(Unit *unit, const Layout *layout, DieScan *scan)
{
    if (layout->binary->image->arch->symbol_low_bit != LOW_BIT_MARKS_THUMB ||
        !unit_has_trait(unit, TRAIT_DIES_FROM_SYMBOLS))
        return;
    vec_each (range, &scan->ranges) {
        if (range->start % 2 == 0 || range_is_empty(*range) ||
            !ranges_find(&layout->code, range->start))
            continue;
        *range = (Range){range->start - 1, range->end - range->end % 2};
        parse_errors_excuse(&unit->errors, PARSE_ERROR_RANGE, *range, EXCUSE_ASSEMBLER_THUMB_BIT);
    }
}

static void collect_scopes(UnitScan *scan)
{
    ScanWorker *worker = scan->worker;
    strip_thumb_bits(scan->unit, scan->job->layout, &worker->scan);
    unit_collect_scopes(scan->unit, scan->job->layout, &worker->scan, &worker->live);
}

static CrossCheck make_cross_check(UnitScan *scan)
{
    ScanWorker *worker = scan->worker;
    if (!worker->types)
        worker->types = mem_alloc(1, sizeof *worker->types);
    return (CrossCheck){scan->unit->die_unit, &worker->scan, worker->types, &scan->contradictions};
}

/* After an invalid reference or form, a type may have been read from any bytes. */
static void finish_cross_checks(UnitScan *scan, ParseErrors *errors)
{
    const CrossCheck check = make_cross_check(scan);
    cross_check_types(&check);
    unit_collect_static_variables(scan->unit, &check);
    bool has_unreliable_types = false;
    vec_each (error, &errors->list)
        has_unreliable_types |=
            error->kind == PARSE_ERROR_REFERENCE || error->kind == PARSE_ERROR_ATTRIBUTE;
    if (!has_unreliable_types) {
        parse_errors_move(errors, &scan->contradictions);
        return;
    }
    vec_each (error, &scan->contradictions.list)
        parse_errors_excuse(errors, error->kind, (Range){}, EXCUSE_UNRELIABLE_TYPES);
    vec_each (variable, &scan->unit->static_variables)
        variable->size = UNKNOWN_SIZE;
}

static void process_batch(void *context)
{
    UnitScan *scan = context;
    Unit *unit = scan->unit;
    LiveScopes *live = &scan->worker->live;
    collect_scopes(scan);
    vec_each (scope, &live->list) {
        if ((scope->parent == NO_SCOPE || scope->raw->tag == DW_TAG_subprogram) &&
            scope->has_dead_range && scope->range_count == 0)
            vec_push(&scan->dead_dies, {scope->raw->die, scope->raw->end});
    }
    if (unit->subprograms.count > 0) {
        const CrossCheck check = make_cross_check(scan);
        unit_collect_variables(unit, scan->job->layout, &check, live);
        cross_check_slots(&check, live);
        if (!scan->inline_builder)
            scan->inline_builder = inline_builder_new(unit);
        inline_builder_add_scopes(scan->inline_builder, live);
    }
    if (scan->job->observer.on_batch)
        scan->job->observer.on_batch(scan->job->observer.context, unit, live);
}

static void scan_dies(const ScanJob *job, Unit *unit, ScanWorker *worker)
{
    UnitScan scan = {job, unit, .worker = worker};
    const size_t saved_error_count = unit->errors.list.count;
    const LocatedRange saved_dead_overlap = unit->dead_overlap;
    /* Deciding which range at address 0 is live requires all of the unit's functions. */
    const bool uses_batches = unit->can_have_code && !layout_has_code_at_zero(job->layout);
    ParseErrors errors = {};
    unit->is_scanned =
        die_scan_unit(&worker->scan, unit->die_unit,
                      (ScopeBatchCallback){uses_batches ? process_batch : nullptr, &scan}, &errors);
    if (unit->can_have_code && unit->is_scanned)
        process_batch(&scan);
    else if (unit->can_have_code)
        collect_scopes(&scan);
    if (scan.inline_builder)
        inline_builder_finish(scan.inline_builder);

    if (unit->is_scanned) {
        unit_finish_scopes(unit);
        finish_cross_checks(&scan, &errors);
        ranges_normalize(&scan.dead_dies);
        collect_errors(unit, &scan.dead_dies, &errors);
        unit->die_unit->dies = worker->scan.dies;
        worker->scan.dies = (Bitmap){};
        vec_append(&unit->references, &worker->scan.references);
        release_unit(unit->die_unit);
    } else {
        discard_scopes(unit, saved_error_count, saved_dead_overlap);
        collect_errors(unit, nullptr, &errors);
        vec_free(&unit->subprograms);
    }
    vec_free(&scan.dead_dies);
    parse_errors_deinit(&scan.contradictions);
}

/* A skeleton may repeat the inlined calls of its split unit; only its structure is checked. */
static void scan_skeleton(Unit *unit, DieScan *scan)
{
    ParseErrors errors = {};
    if (die_scan_unit(scan, unit->main_unit, (ScopeBatchCallback){}, &errors)) {
        unit->main_unit->dies = scan->dies;
        scan->dies = (Bitmap){};
    }
    collect_errors(unit, nullptr, &errors);
}

static void scan_task(void *context, size_t index, unsigned worker)
{
    const ScanJob *job = context;
    Unit *unit = job->tasks.items[index].unit;
    DieScan *scan = &job->workers[worker].scan;
    if (unit->die_unit != unit->main_unit)
        scan_skeleton(unit, scan);
    if (unit->die_unit) {
        scan_dies(job, unit, &job->workers[worker]);
    } else {
        scan->scopes.count = 0;
        unit_resolve_zero_range(unit, job->layout, scan);
    }
}

static void check_references_task(void *context, size_t index, unsigned worker)
{
    (void)worker;
    const ScanJob *job = context;
    Unit *unit = job->tasks.items[index].unit;
    if (unit->references.count == 0)
        return;
    ParseErrors errors = {};
    references_check(unit->die_unit, &unit->references, &errors);
    collect_errors(unit, nullptr, &errors);
    vec_free(&unit->references);
}

static void workers_deinit(ScanWorker *workers, unsigned count)
{
    for (ScanWorker *worker = workers; worker < workers + count; worker++) {
        die_scan_deinit(&worker->scan);
        free(worker->types);
        vec_free(&worker->live.list);
        vec_free(&worker->live.ranges);
    }
}

void units_scan(DebugModel *debug, const Layout *layout, unsigned jobs, ScopeObserver observer)
{
    AUTO_FREE ScanWorker *workers = mem_alloc(jobs, sizeof *workers);
    ScanJob job = {.debug = debug, .layout = layout, .observer = observer, .workers = workers};
    /* The largest units go first, to balance the load across threads. */
    vec_each (unit, &debug->units) {
        const UnitHeader *header = &(unit->die_unit ? unit->die_unit : unit->main_unit)->header;
        if (unit->main_unit->has_root)
            vec_push(&job.tasks, {header->offset - header->end, unit});
    }
    vec_sort_by(&job.tasks, sort_key);

    parallel_for(jobs, job.tasks.count, scan_task, &job);
    workers_deinit(workers, jobs);
    parallel_for(jobs, job.tasks.count, check_references_task, &job);
    vec_free(&job.tasks);
}

/* Fails on cross-unit references, which can only be checked with all units in memory. */
static bool scan_streamed_unit(void *context, DwarfUnit *dwarf_unit, unsigned worker)
{
    ScanJob *job = context;
    DebugModel *debug = job->debug;
    Unit *unit = &debug->units.items[dwarf_unit - debug->main.units.items];
    *unit = debug_make_unit(debug, dwarf_unit);
    unit_read_ranges(unit, job->layout);
    if ((job->remaining_ranges -= (int64_t)(unit->ranges.count + unit->dead.count)) < 0)
        return false;
    scan_dies(job, unit, &job->workers[worker]);
    return unit->references.count == 0 && !budget_is_exhausted(&debug->budget);
}

bool units_scan_stream(DebugModel *debug, const UnitStream *stream, const Layout *layout,
                       unsigned jobs, ScopeObserver observer)
{
    AUTO_FREE ScanWorker *workers = mem_alloc(jobs, sizeof *workers);
    ScanJob job = {.debug = debug, .layout = layout, .observer = observer, .workers = workers};
    const DwarfFile *file = &debug->main.file;
    job.remaining_ranges =
        (int64_t)(stream->max_units + (dwarf_get_section_size(file, DEBUG_RANGES) +
                                       dwarf_get_section_size(file, DEBUG_RNGLISTS)) /
                                          MIN_RANGE_ENTRY_SIZE);
    debug->units.items = mem_alloc(debug->units.capacity = stream->max_units, sizeof(Unit));
    const bool is_read = unit_stream_read(stream, &debug->main, jobs, scan_streamed_unit, &job);
    debug->units.count = debug->main.units.count;
    workers_deinit(workers, jobs);
    if (!is_read || units_share_range_list(debug))
        return false;
    string_offsets_check(&debug->main, &debug->main.errors);
    return true;
}
