#include "gate/snapshot.h"

#include "base/sort.h"
#include "gate/identity.h"

constexpr size_t NO_SOURCE_INDEX = SIZE_MAX;

const CoverageId feature_metrics[FEATURE_COUNT] = {
    [FEATURE_DEBUG_INFO] = COVERAGE_DEBUG_INFO,
    [FEATURE_RUNTIME_UNWIND] = COVERAGE_RUNTIME_UNWIND,
    [FEATURE_FRAME_POINTER] = COVERAGE_FRAME_POINTER,
    [FEATURE_VARIABLES] = COVERAGE_VARIABLES,
};

Coverage get_feature_coverage(const Coverage coverage[COVERAGE_COUNT], BuildFeature feature)
{
    const Coverage primary = coverage[feature_metrics[feature]];
    const Coverage parameters =
        feature == FEATURE_VARIABLES ? coverage[COVERAGE_PARAMETERS] : (Coverage){};
    return (Coverage){primary.covered + parameters.covered, primary.total + parameters.total};
}

/* Equal for all functions of one source. rustc partitions a crate into units arbitrarily. */
static uint64_t get_source_key(const MetricDetails *details, const FunctionMetrics *function)
{
    if (function->declaring_unit)
        return identity_hash_string(0, function->declaring_unit);
    const char *name = details->units.items[function->unit_index].name;
    const char *crate = strstr(name, "/@/");
    if (!crate)
        return function->unit_index;
    AUTO_FREE char *crate_name = mem_strdup(name);
    crate_name[(size_t)(crate - name) + strcspn(crate, ".")] = '\0';
    return identity_hash_string(0, crate_name);
}

/* Returns nullptr if unknown. gcc's LTO mixes all sources in units named <artificial>. */
static const char *get_source_name(const MetricDetails *details, const FunctionMetrics *function)
{
    const char *name = function->declaring_unit ? function->declaring_unit
                                                : details->units.items[function->unit_index].name;
    return name && *name && strcmp(name, "<artificial>") != 0 ? name : nullptr;
}

/* Omits flags with a path or a seed, which differ between equivalent builds. -N and -l are Go's. */
static const char *extract_flags(Arena *arena, const char *producer)
{
    if (!producer)
        return nullptr;
    AUTO_FREE char *words = escape_unprintable(mem_strdup(producer));
    AUTO_FREE char *flags = mem_alloc(strlen(words) + 2, 1);
    char *end = flags;
    for (char *rest = words, *word; (word = strsep(&rest, " "));)
        if (word[0] == '-' && word[1] && strchr("fgONl", word[1]) && !strchr(word, '/') &&
            !strstr(word, "-frandom-seed"))
            end = stpcpy(end == flags ? end : stpcpy(end, " "), word);
    return arena_strdup(arena, flags);
}

/* Omits the command line, and the language in gcc's "GNU C17 12.2.0", which is an option too. */
static const char *extract_compiler(Arena *arena, const char *producer)
{
    if (!producer)
        return nullptr;
    AUTO_FREE char *text = escape_unprintable(mem_printf("%.200s", producer));
    static const char *const terminators[] = {" -", " /", ";"};
    for (size_t i = 0; i < COUNT_OF(terminators); i++) {
        char *end = strstr(text, terminators[i]);
        if (end)
            *end = '\0';
    }
    const bool is_gcc = strncmp(text, "GNU ", 4) == 0 && strncmp(text, "GNU AS ", 7) != 0;
    const char *version = is_gcc ? strchr(text + 4, ' ') : nullptr;
    return version ? arena_printf(arena, "GCC%s", version) : arena_strdup(arena, text);
}

typedef struct {
    uint64_t key;
    const FunctionMetrics *function;
} KeyedFunction;

static void sum_source_metrics(SourceSnapshot *source, const KeyedFunction *members, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const FunctionMetrics *function = members[i].function;
        source->size += function->coverage[COVERAGE_LINES].total;
        for (BuildFeature feature = 0; feature < FEATURE_COUNT; feature++) {
            if (feature == FEATURE_FRAME_POINTER && function->needs_frame_pointer)
                continue;
            const Coverage coverage = get_feature_coverage(function->coverage, feature);
            source->feature_coverage[feature].covered += coverage.covered;
            source->feature_coverage[feature].total += coverage.total;
        }
    }
    for (BuildFeature feature = 0; feature < FEATURE_VARIABLES; feature++)
        source->has_feature[feature] = source->feature_coverage[feature].covered * 4 >
                                       source->feature_coverage[feature].total * 3;
    const Coverage variables = source->feature_coverage[FEATURE_VARIABLES];
    source->has_feature[FEATURE_VARIABLES] =
        variables.total > 0 && coverage_to_permille(variables) >= 10;
}

/* Returns each function's index in `snapshot->sources`, or NO_SOURCE_INDEX. The caller frees the
 * array. */
static size_t *add_sources(MetricSnapshot *snapshot, const MetricDetails *details)
{
    size_t *source_indices = mem_alloc(details->functions.count + 1, sizeof *source_indices);
    VEC(KeyedFunction) members = {};
    vec_each (function, &details->functions) {
        source_indices[function - details->functions.items] = NO_SOURCE_INDEX;
        if (get_source_name(details, function))
            vec_push(&members, {get_source_key(details, function), function});
        else if (!function->needs_frame_pointer)
            coverage_add_all(snapshot->unattributed, function->coverage);
    }
    vec_sort_by(&members, key);
    for (size_t start = 0, end = 0; start < members.count; start = end) {
        const KeyedFunction *first = &members.items[start];
        for (; end < members.count && members.items[end].key == first->key; end++)
            source_indices[members.items[end].function - details->functions.items] =
                snapshot->sources.count;
        AUTO_FREE char *name =
            escape_unprintable(normalize_unit_name(get_source_name(details, first->function)));
        const char *producer = details->units.items[first->function->unit_index].producer;
        const char *flags = extract_flags(&snapshot->arena, producer);
        vec_push(&snapshot->sources,
                 {.name = arena_strdup(&snapshot->arena, name),
                  .flags = flags,
                  .compiler = extract_compiler(&snapshot->arena, producer),
                  .has_complete_flags = flags && *flags && !first->function->declaring_unit});
        sum_source_metrics(vec_last(&snapshot->sources), first, end - start);
    }
    vec_free(&members);
    return source_indices;
}

static void merge_duplicate_names(MetricSnapshot *snapshot)
{
    vec_sort_by(&snapshot->functions, key);
    size_t retained_count = 0;
    vec_each (function, &snapshot->functions) {
        FunctionSnapshot *last =
            retained_count ? &snapshot->functions.items[retained_count - 1] : nullptr;
        if (!last || last->key != function->key) {
            snapshot->functions.items[retained_count++] = *function;
            continue;
        }
        coverage_add_all(last->coverage, function->coverage);
        last->size += function->size;
        /* Without debug info, the symbol table gives a source file only for a function's local
         * fragments. */
        last->has_duplicate_name |=
            last->source && function->source && last->source != function->source;
        if (function->linkage < last->linkage) {
            last->linkage = function->linkage;
            last->source = function->source;
        }
    }
    snapshot->functions.count = retained_count;
}

static void add_functions(MetricSnapshot *snapshot, const MetricDetails *details,
                          const size_t *source_indices)
{
    vec_reserve(&snapshot->functions, details->functions.count);
    vec_each (function, &details->functions) {
        if (!function->symbol)
            continue;
        const size_t source_index = source_indices[function - details->functions.items];
        AUTO_FREE char *name = escape_unprintable(normalize_symbol(function->symbol));
        vec_push(&snapshot->functions, {.key = identity_hash_string(0, name),
                                        .name = arena_strdup(&snapshot->arena, name),
                                        .size = range_get_size(function->code),
                                        .address = function->code.start,
                                        .source = source_index == NO_SOURCE_INDEX
                                                      ? nullptr
                                                      : &snapshot->sources.items[source_index],
                                        .linkage = function->linkage});
        coverage_add_all(vec_last(&snapshot->functions)->coverage, function->coverage);
    }
    merge_duplicate_names(snapshot);
}

/* Global functions are the most likely to survive edits and inlining. Short names keep a baseline
 * small. */
static int compare_anchor_candidates(const void *first, const void *second)
{
    const FunctionSnapshot *a = *(const FunctionSnapshot *const *)first;
    const FunctionSnapshot *b = *(const FunctionSnapshot *const *)second;
    if (a->linkage != b->linkage)
        return a->linkage < b->linkage ? -1 : 1;
    const size_t lengths[] = {strlen(a->name), strlen(b->name)};
    if (lengths[0] != lengths[1])
        return lengths[0] < lengths[1] ? -1 : 1;
    return strcmp(a->name, b->name);
}

static void select_anchor_symbols(MetricSnapshot *snapshot)
{
    VEC(const FunctionSnapshot *) candidates = {};
    vec_each (function, &snapshot->functions)
        if (function->source && !function->has_duplicate_name)
            vec_push(&candidates, function);
    if (candidates.count > 0)
        qsort(candidates.items, candidates.count, sizeof *candidates.items,
              compare_anchor_candidates);
    vec_each (candidate, &candidates) {
        const FunctionSnapshot *function = *candidate;
        SourceSnapshot *source =
            &snapshot->sources.items[function->source - snapshot->sources.items];
        /* The link order decides which source a weak function comes from. */
        const size_t capacity = function->linkage == LINKAGE_WEAK ? 1 : MAX_ANCHOR_SYMBOLS;
        if (source->anchor_count < capacity)
            source->anchor_symbols[source->anchor_count++] = function->name;
    }
    vec_free(&candidates);
}

void snapshot_set_path(MetricSnapshot *snapshot, const char *path, const char *name)
{
    snapshot->name = arena_strdup(&snapshot->arena, name);
    const char *slash = strrchr(path, '/');
    AUTO_FREE char *directory =
        escape_unprintable(mem_printf("%.*s", slash ? (int)(slash - path) : 0, path));
    snapshot->directory = arena_strdup(&snapshot->arena, directory);
}

MetricSnapshot *snapshot_from_report(const FileReport *report, const char *name)
{
    MetricSnapshot *snapshot = mem_alloc(1, sizeof *snapshot);
    snapshot_set_path(snapshot, report->path, name);
    snapshot->input_path = arena_strdup(&snapshot->arena, report->path);
    coverage_add_all(snapshot->coverage, report->coverage);
    AUTO_FREE size_t *source_indices = add_sources(snapshot, &report->metric_details);
    add_functions(snapshot, &report->metric_details, source_indices);
    select_anchor_symbols(snapshot);
    return snapshot;
}

const FunctionSnapshot *snapshot_find_function(const MetricSnapshot *snapshot, const char *name)
{
    return snapshot_find_function_by_key(snapshot, identity_hash_string(0, name));
}

bool function_snapshot_is_stub(const FunctionSnapshot *function)
{
    return function->coverage[COVERAGE_DEBUG_INFO].total == 0;
}

const FunctionSnapshot *snapshot_find_function_by_key(const MetricSnapshot *snapshot, uint64_t key)
{
    const size_t end_index = vec_upper_bound(&snapshot->functions, key, key);
    const FunctionSnapshot *function =
        end_index ? &snapshot->functions.items[end_index - 1] : nullptr;
    return function && function->key == key ? function : nullptr;
}

void snapshot_free(MetricSnapshot *snapshot)
{
    if (!snapshot)
        return;
    vec_free(&snapshot->sources);
    vec_free(&snapshot->functions);
    arena_deinit(&snapshot->arena);
    free(snapshot);
}
