#include "snapshot_json.h"

#include "base/sort.h"
#include "gate/identity.h"

/* A longer name is stored as its hash, since mangled names would dominate a baseline's size. */
constexpr size_t MAX_STORED_NAME_LENGTH = 48;
constexpr size_t HASH_DIGIT_COUNT = 16;

/* The order of the pairs in functions[].counts, which is part of the format. */
static const CoverageId function_metrics[] = {
    COVERAGE_DEBUG_INFO,    COVERAGE_UNWIND,    COVERAGE_RUNTIME_UNWIND, COVERAGE_CFI_VERIFIED,
    COVERAGE_FRAME_POINTER, COVERAGE_LINES,     COVERAGE_CALLS,          COVERAGE_INLINED,
    COVERAGE_PARAMETERS,    COVERAGE_VARIABLES,
};

static void write_pair(JsonWriter *json, const char *key, Coverage coverage)
{
    jw_begin_array(json, key);
    jw_write_number(json, nullptr, coverage.covered);
    jw_write_number(json, nullptr, coverage.total);
    jw_end_array(json);
}

static void write_metric(JsonWriter *json, const Coverage coverage[COVERAGE_COUNT],
                         CoverageId metric)
{
    if (coverage[metric].total > 0)
        write_pair(json, metric_table[metric].name, coverage[metric]);
}

static void write_source(JsonWriter *json, const SourceSnapshot *source)
{
    jw_begin_inline_object(json, nullptr);
    jw_write_string(json, "name", source->name);
    if (source->flags)
        jw_write_string(json, "flags", source->flags);
    jw_begin_array(json, "has");
    for (BuildFeature feature = 0; feature < FEATURE_COUNT; feature++)
        if (source->has_feature[feature])
            jw_write_string(json, nullptr, metric_table[feature_metrics[feature]].name);
    jw_end_array(json);
    if (source->has_feature[FEATURE_VARIABLES]) {
        write_pair(json, "located", source->feature_coverage[FEATURE_VARIABLES]);
        jw_write_number(json, "size", source->size);
    }
    jw_begin_array(json, "defines");
    for (size_t i = 0; i < source->anchor_count; i++)
        jw_write_string(json, nullptr, source->anchor_symbols[i]);
    jw_end_array(json);
    jw_end_object(json);
}

static void write_function(JsonWriter *json, const FunctionSnapshot *function)
{
    jw_begin_inline_object(json, nullptr);
    if (strlen(function->name) <= MAX_STORED_NAME_LENGTH)
        jw_write_string(json, "name", function->name);
    else
        jw_write_hash(json, "hash", function->key);
    jw_write_number(json, "size", function->size);
    size_t metric_count = COUNT_OF(function_metrics);
    while (metric_count > 0 && function->coverage[function_metrics[metric_count - 1]].total == 0)
        metric_count--;
    jw_begin_array(json, "counts");
    for (size_t i = 0; i < metric_count; i++) {
        jw_write_number(json, nullptr, function->coverage[function_metrics[i]].covered);
        jw_write_number(json, nullptr, function->coverage[function_metrics[i]].total);
    }
    jw_end_array(json);
    jw_end_object(json);
}

static int compare_sources(const void *first, const void *second)
{
    const SourceSnapshot *a = first;
    const SourceSnapshot *b = second;
    int order = strcmp(a->name, b->name);
    if (order == 0)
        order = strcmp(a->anchor_count ? a->anchor_symbols[0] : "",
                       b->anchor_count ? b->anchor_symbols[0] : "");
    return order ? order : memcmp(a->has_feature, b->has_feature, sizeof a->has_feature);
}

void snapshot_write(JsonWriter *json, const MetricSnapshot *snapshot, const char *directory)
{
    jw_begin_object(json, nullptr);
    jw_write_string(json, "file", snapshot->name);
    if (directory)
        jw_write_string(json, "folder", directory);
    jw_begin_inline_object(json, "coverage");
    for (CoverageId metric = 0; metric < COVERAGE_COUNT; metric++)
        write_metric(json, snapshot->coverage, metric);
    jw_end_object(json);
    jw_begin_inline_object(json, "unplaced");
    for (BuildFeature feature = 0; feature < FEATURE_VARIABLES; feature++)
        write_metric(json, snapshot->unattributed, feature_metrics[feature]);
    jw_end_object(json);

    VEC(SourceSnapshot) sorted = {};
    vec_append(&sorted, &snapshot->sources);
    if (sorted.count > 0)
        qsort(sorted.items, sorted.count, sizeof *sorted.items, compare_sources);
    jw_begin_array(json, "sources");
    vec_each (source, &sorted)
        write_source(json, source);
    jw_end_array(json);
    jw_begin_array(json, "functions");
    vec_each (function, &snapshot->functions)
        if (!function_snapshot_is_stub(function))
            write_function(json, function);
    jw_end_array(json);
    jw_end_object(json);
    vec_free(&sorted);
}

static bool read_pair(Coverage *coverage, json_t *pair)
{
    json_int_t covered;
    json_int_t total;
    if (json_unpack(pair, "[II!]", &covered, &total) != 0 || covered < 0 || covered > total)
        return false;
    *coverage = (Coverage){(uint64_t)covered, (uint64_t)total};
    return true;
}

static const char *read_metrics(Coverage coverage[COVERAGE_COUNT], json_t *object)
{
    if (!json_is_object(object))
        return "\"coverage\" and \"unplaced\" must be objects";
    size_t known_count = 0;
    for (CoverageId metric = 0; metric < COVERAGE_COUNT; metric++) {
        json_t *pair = json_object_get(object, metric_table[metric].name);
        if (pair && !read_pair(&coverage[metric], pair))
            return "a metric must be [covered, total], with 0 <= covered <= total";
        known_count += pair != nullptr;
    }
    return known_count == json_object_size(object)
               ? nullptr
               : "unknown metric in \"coverage\" or \"unplaced\"";
}

static BuildFeature find_feature_by_name(const char *name)
{
    BuildFeature feature = name ? 0 : FEATURE_COUNT;
    while (feature < FEATURE_COUNT &&
           strcmp(metric_table[feature_metrics[feature]].name, name) != 0)
        feature++;
    return feature;
}

static const char *read_source(MetricSnapshot *snapshot, json_t *item, json_error_t *error)
{
    SourceSnapshot source = {};
    json_t *has;
    json_t *defines;
    json_t *located = nullptr;
    json_int_t size = -1;
    if (json_unpack_ex(item, error, JSON_STRICT, "{s:s, s:o, s:o, s?o, s?I, s?s}", "name",
                       &source.name, "has", &has, "defines", &defines, "located", &located, "size",
                       &size, "flags", &source.flags) != 0)
        return error->text;
    if (!json_is_array(has) || !json_is_array(defines))
        return "sources[].has and sources[].defines must be arrays";
    source.name = arena_strdup(&snapshot->arena, source.name);
    source.flags = arena_strdup(&snapshot->arena, source.flags);
    for (size_t i = 0; i < json_array_size(has); i++) {
        const BuildFeature feature =
            find_feature_by_name(json_string_value(json_array_get(has, i)));
        if (feature == FEATURE_COUNT)
            return "unknown feature in sources[].has";
        source.has_feature[feature] = true;
    }
    if (source.has_feature[FEATURE_VARIABLES]) {
        if (size < 0 || !read_pair(&source.feature_coverage[FEATURE_VARIABLES], located))
            return "a source with variables needs a \"size\", and \"located\" as [covered, total]";
        source.size = (uint64_t)size;
    }
    for (size_t i = 0; i < json_array_size(defines); i++) {
        const char *name = json_string_value(json_array_get(defines, i));
        if (!name || i == MAX_ANCHOR_SYMBOLS)
            return "sources[].defines must be an array of at most 3 strings";
        source.anchor_symbols[source.anchor_count++] = arena_strdup(&snapshot->arena, name);
    }
    vec_push(&snapshot->sources, source);
    return nullptr;
}

static bool read_counts(Coverage coverage[COVERAGE_COUNT], const json_t *counts)
{
    const size_t length = json_array_size(counts);
    if (length == 0 || length % 2 != 0 || length / 2 > COUNT_OF(function_metrics))
        return false;
    for (size_t i = 0; i < length; i += 2) {
        const json_t *covered = json_array_get(counts, i), *total = json_array_get(counts, i + 1);
        if (!json_is_integer(covered) || !json_is_integer(total) ||
            json_integer_value(covered) < 0 ||
            json_integer_value(covered) > json_integer_value(total))
            return false;
        coverage[function_metrics[i / 2]] =
            (Coverage){(uint64_t)json_integer_value(covered), (uint64_t)json_integer_value(total)};
    }
    return true;
}

static const char *read_function(MetricSnapshot *snapshot, json_t *item, json_error_t *error)
{
    const char *name = nullptr;
    const char *hash = nullptr;
    json_int_t size;
    json_t *counts;
    if (json_unpack_ex(item, error, JSON_STRICT, "{s?s, s?s, s:I, s:o}", "name", &name, "hash",
                       &hash, "size", &size, "counts", &counts) != 0)
        return error->text;
    if (!name == !hash ||
        (hash && (strspn(hash, "0123456789abcdef") != HASH_DIGIT_COUNT || hash[HASH_DIGIT_COUNT])))
        return "functions[] needs either a \"name\" or a \"hash\" of 16 hex digits";
    if (size < 0)
        return "functions[].size must not be negative";
    FunctionSnapshot function = {.key = name ? identity_hash_string(0, name)
                                             : strtoull(hash, nullptr, 16),
                                 .size = (uint64_t)size};
    if (!read_counts(function.coverage, counts))
        return "functions[].counts must be 1 to 10 pairs of covered and total, with 0 <= covered "
               "<= total";
    vec_push(&snapshot->functions, function);
    return nullptr;
}

const char *snapshot_read(MetricSnapshot *snapshot, json_t *item, json_error_t *error)
{
    const char *name;
    const char *directory = "";
    json_t *coverage;
    json_t *unplaced;
    json_t *sources;
    json_t *functions = nullptr;
    if (json_unpack_ex(item, error, JSON_STRICT, "{s:s, s?s, s:o, s:o, s:o, s?o}", "file", &name,
                       "folder", &directory, "coverage", &coverage, "unplaced", &unplaced,
                       "sources", &sources, "functions", &functions) != 0)
        return error->text;
    snapshot->name = arena_strdup(&snapshot->arena, name);
    snapshot->directory = arena_strdup(&snapshot->arena, directory);
    if (!json_is_array(sources) || (functions && !json_is_array(functions)))
        return "\"sources\" and \"functions\" must be arrays";
    const char *error_message = read_metrics(snapshot->coverage, coverage);
    if (!error_message)
        error_message = read_metrics(snapshot->unattributed, unplaced);
    for (size_t i = 0; !error_message && i < json_array_size(sources); i++)
        error_message = read_source(snapshot, json_array_get(sources, i), error);
    for (size_t i = 0; !error_message && i < json_array_size(functions); i++)
        error_message = read_function(snapshot, json_array_get(functions, i), error);
    vec_sort_by(&snapshot->functions, key);
    return error_message;
}
