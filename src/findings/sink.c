#include "findings/sink.h"

#include <assert.h>
#include <search.h>

void sink_init(FindingSink *sink, const LintOptions *options, FileReport *report)
{
    *sink = (FindingSink){
        .options = options, .report = report, .lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP};
}

typedef struct {
    const char *original, *copy;
} InternedName;

static int compare_originals(const void *left, const void *right)
{
    const uintptr_t a = (uintptr_t)((const InternedName *)left)->original,
                    b = (uintptr_t)((const InternedName *)right)->original;
    return (a > b) - (a < b);
}

/* Keyed by the pointer `name`, since even reading a long name for each finding is too slow. */
static const char *intern_related_symbol(FindingSink *sink, const char *name)
{
    if (!name)
        return nullptr;
    InternedName key = {.original = name};
    InternedName **found = tfind(&key, &sink->related_symbols, compare_originals);
    if (found)
        return (*found)->copy;
    InternedName *interned = mem_alloc(1, sizeof *interned);
    *interned = (InternedName){name, arena_strdup(&sink->report->arena, name)};
    if (!tsearch(interned, &sink->related_symbols, compare_originals))
        mem_exit_out_of_memory();
    return interned->copy;
}

/* Consecutive findings usually have the same function and unit. */
static const char *reuse_or_copy_string(Arena *arena, const char *name, const char *previous)
{
    return name && previous && strcmp(name, previous) == 0 ? previous : arena_strdup(arena, name);
}

static void add_finding(FindingSink *sink, const Finding *prototype, const char *message)
{
    Arena *arena = &sink->report->arena;
    const Finding last =
        sink->report->findings.count ? *vec_last(&sink->report->findings) : (Finding){};
    vec_push(
        &sink->report->findings,
        {
            .rule = prototype->rule,
            .severity = sink->options->rules[prototype->rule].severity,
            .code = range_is_empty(prototype->code) ? (Range){} : prototype->code,
            .address = prototype->address,
            .address_section = arena_strdup(arena, prototype->address_section),
            .section_offset = {arena_strdup(arena, prototype->section_offset.section),
                               prototype->section_offset.section ? prototype->section_offset.offset
                                                                 : NO_OFFSET},
            .symbol = reuse_or_copy_string(arena, prototype->symbol, last.symbol),
            .unit = reuse_or_copy_string(arena, prototype->unit, last.unit),
            .related_symbol = intern_related_symbol(sink, prototype->related_symbol),
            .message = message,
            .fix = fix_copy(prototype->fix, arena),
            .is_summary = prototype->is_summary,
            .sample_count = prototype->sample_count,
            .related_locations = {arena_strdup(arena, prototype->related_locations[0]),
                                  arena_strdup(arena, prototype->related_locations[1])},
            .source = {arena_strdup(arena, prototype->source.file), prototype->source.line},
        });
}

void sink_vemit(FindingSink *sink, const Finding *prototype, const char *format, va_list args)
{
    assert(prototype->rule < RULE_COUNT);
    if (!sink_is_rule_enabled(sink, prototype->rule))
        return;
    pthread_mutex_lock(&sink->lock);
    if (sink->finding_counts[prototype->rule]++ < MAX_FINDINGS_PER_RULE)
        add_finding(sink, prototype, arena_vprintf(&sink->report->arena, format, args));
    pthread_mutex_unlock(&sink->lock);
}

void sink_emit(FindingSink *sink, const Finding *prototype, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    sink_vemit(sink, prototype, format, args);
    va_end(args);
}

void sink_clear_findings(FindingSink *sink)
{
    sink->report->findings.count = 0;
    memset(sink->finding_counts, 0, sizeof sink->finding_counts);
}

/* Retains the lexicographically smallest string, so that thread order does not matter. */
static void store_min_string(FindingSink *sink, const char **minimum, const char *text)
{
    pthread_mutex_lock(&sink->lock);
    if (!*minimum || strcmp(text, *minimum) < 0)
        *minimum = arena_strdup(&sink->report->arena, text);
    pthread_mutex_unlock(&sink->lock);
}

static bool is_rule_of_required_metric(const LintOptions *options, RuleId rule)
{
    for (CoverageId metric = 0; metric < COVERAGE_COUNT; metric++)
        if (options->required_metrics[metric] && metric_table[metric].rule == rule)
            return true;
    return false;
}

void sink_skip_rule(FindingSink *sink, RuleId rule, const char *reason)
{
    if (sink_is_rule_enabled(sink, rule) || is_rule_of_required_metric(sink->options, rule))
        store_min_string(sink, &sink->skip_reasons[rule], reason);
}

static Excuse *find_or_add_excuse(FileReport *report, const Excuse *key)
{
    vec_each (excuse, &report->excused)
        if (excuse->rule == key->rule && excuse->id == key->id)
            return excuse;
    vec_push(&report->excused, {.rule = key->rule, .id = key->id});
    return vec_last(&report->excused);
}

void sink_add_excuse(FindingSink *sink, const Excuse *excuse)
{
    if (!sink_is_rule_enabled(sink, excuse->rule) || excuse->count == 0)
        return;
    pthread_mutex_lock(&sink->lock);
    Excuse *sum = find_or_add_excuse(sink->report, excuse);
    sum->count += excuse->count;
    if (!range_is_empty(excuse->first_range) &&
        (range_is_empty(sum->first_range) || excuse->first_range.start < sum->first_range.start))
        sum->first_range = excuse->first_range;
    pthread_mutex_unlock(&sink->lock);
}

void sink_add_undecided(FindingSink *sink, uint64_t function_count)
{
    __atomic_fetch_add(&sink->report->undecided_count, function_count, __ATOMIC_RELAXED);
}

void sink_reject_file(FindingSink *sink, const char *limit_error)
{
    store_min_string(sink, &sink->limit_error, limit_error);
}

static void add_coverage_atomically(Coverage *sum, Coverage amount)
{
    __atomic_fetch_add(&sum->covered, amount.covered, __ATOMIC_RELAXED);
    __atomic_fetch_add(&sum->total, amount.total, __ATOMIC_RELAXED);
}

void sink_add_coverage(FindingSink *sink, CoverageId metric, Coverage amount)
{
    assert(metric < COVERAGE_COUNT);
    add_coverage_atomically(&sink->metrics[metric].sum, amount);
}

void sink_add_function_coverage(FindingSink *sink, CoverageId metric, size_t function_index,
                                Coverage amount)
{
    sink_add_coverage(sink, metric, amount);
    const MetricDetails *details = &sink->report->metric_details;
    if (function_index < details->functions.count)
        add_coverage_atomically(&details->functions.items[function_index].coverage[metric], amount);
}

static int compare_numbers(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static int compare_strings(const char *a, const char *b)
{
    return a && b && a != b ? strcmp(a, b) : !!a - !!b;
}

/* A total order, so that the result is independent of thread timing. */
static int compare_findings(const void *left, const void *right)
{
    const Finding *a = left, *b = right;
    int order;
    if ((order = compare_numbers(a->rule, b->rule)) ||
        (order = compare_numbers(a->code.start, b->code.start)) ||
        (order = compare_numbers(a->code.end, b->code.end)) ||
        (order = compare_strings(a->section_offset.section, b->section_offset.section)) ||
        (order = compare_numbers(a->section_offset.offset, b->section_offset.offset)) ||
        (order = compare_strings(a->unit, b->unit)) ||
        (order = compare_strings(a->symbol, b->symbol)) ||
        (order = compare_strings(a->source.file, b->source.file)) ||
        (order = compare_numbers(a->source.line, b->source.line)) ||
        (order = compare_strings(a->related_symbol, b->related_symbol)) ||
        (order = compare_strings(a->message, b->message)) ||
        (order = compare_strings(a->related_locations[0], b->related_locations[0])))
        return order;
    return compare_strings(a->related_locations[1], b->related_locations[1]);
}

static int compare_excuses(const void *left, const void *right)
{
    const Excuse *a = left, *b = right;
    return a->rule != b->rule ? compare_numbers(a->rule, b->rule) : compare_numbers(a->id, b->id);
}

static void enforce_finding_limit(FindingSink *sink)
{
    for (RuleId rule = 0; rule < RULE_COUNT; rule++) {
        if (sink->finding_counts[rule] <= MAX_FINDINGS_PER_RULE)
            continue;
        AUTO_FREE char *limit_error =
            mem_printf("%s has more than %d findings; disable the rule with --ignore",
                       rule_table[rule].name, MAX_FINDINGS_PER_RULE);
        sink_reject_file(sink, limit_error);
    }
}

void sink_finish(FindingSink *sink)
{
    for (CoverageId metric = 0; metric < COVERAGE_COUNT; metric++)
        sink->report->coverage[metric] = sink->metrics[metric].sum;
    enforce_finding_limit(sink);
    pthread_mutex_destroy(&sink->lock);
    tdestroy(sink->related_symbols, free);
    FileReport *report = sink->report;
    /* The partial results at the time a limit is exceeded are nondeterministic. */
    if (sink->limit_error) {
        const bool has_category =
            strncmp(sink->limit_error, "unsupported", strlen("unsupported")) == 0;
        report->error = arena_printf(&report->arena, "%s%s",
                                     has_category ? "" : "limit exceeded: ", sink->limit_error);
        report->findings.count = report->excused.count = 0;
        report->undecided_count = 0;
        memset(report->coverage, 0, sizeof report->coverage);
        return;
    }
    for (RuleId rule = 0; rule < RULE_COUNT; rule++) {
        if (sink->skip_reasons[rule])
            vec_push(&report->skipped, {rule, sink->skip_reasons[rule]});
    }
    if (report->findings.count > 1)
        qsort(report->findings.items, report->findings.count, sizeof(Finding), compare_findings);
    if (report->excused.count > 1)
        qsort(report->excused.items, report->excused.count, sizeof(Excuse), compare_excuses);
}
