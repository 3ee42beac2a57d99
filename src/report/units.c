#include "units.h"

#include "base/sort.h"
#include "io/escape.h"
#include "metrics.h"
#include "text_common.h"

#include <inttypes.h>

constexpr int TABLE_WIDTH = 100;
constexpr int PERCENT_WIDTH = sizeof "100%" - 1;
constexpr int BYTES_WIDTH = sizeof "9999K" - 1;
/* Limits without --all. */
constexpr size_t MAX_LINE_ZERO_FUNCTIONS = 10;
constexpr size_t MAX_LINE_ZERO_RANGES = 3;

/* A unit or a function, to be sorted by a key. */
typedef struct {
    uint64_t key;
    size_t index;
} RankEntry;

typedef VEC(RankEntry) Ranking;

static unsigned get_min_permille(const UnitMetrics *unit, MetricGoal goal)
{
    unsigned minimum = 1000;
    for (CoverageId metric = 0; metric < COVERAGE_COUNT; metric++) {
        const unsigned permille = coverage_to_permille(unit->coverage[metric]);
        if (metric_table[metric].goal == goal && permille < minimum)
            minimum = permille;
    }
    return minimum;
}

/* Sorts by the lowest GOAL_FULL metric, then the lowest GOAL_HIGH metric, then descending size. */
static Ranking rank_units(const MetricDetails *details)
{
    Ranking ranking = {};
    vec_each (unit, &details->units)
        vec_push(&ranking, {UINT64_MAX - unit->size, ranking.count});
    vec_sort_by(&ranking, key);
    vec_each (rank, &ranking) {
        const UnitMetrics *unit = &details->units.items[rank->index];
        rank->key =
            (uint64_t)get_min_permille(unit, GOAL_FULL) << 32 | get_min_permille(unit, GOAL_HIGH);
    }
    vec_sort_by(&ranking, key);
    return ranking;
}

typedef struct {
    CoverageId metric;
    int width; /* with the space before it */
    bool starts_group;
} Column;

typedef struct {
    Column items[COVERAGE_COUNT];
    size_t count;
    int width;
} Columns;

static bool has_metric_in_any_unit(const MetricDetails *details, CoverageId metric)
{
    vec_each (unit, &details->units)
        if (unit->coverage[metric].total > 0)
            return true;
    return false;
}

static Columns select_columns(const MetricDetails *details)
{
    Columns columns = {};
    for (MetricGroup group = 0; group < METRIC_GROUP_COUNT; group++) {
        const size_t first = columns.count;
        for (CoverageId metric = 0; metric < COVERAGE_COUNT; metric++) {
            if (metric_table[metric].group != group || !has_metric_in_any_unit(details, metric))
                continue;
            const int length = (int)strlen(metric_table[metric].column);
            const bool starts_group = columns.count == first;
            const int width = (length > PERCENT_WIDTH ? length : PERCENT_WIDTH) + 1 + starts_group;
            columns.items[columns.count++] = (Column){metric, width, starts_group};
            columns.width += width;
        }
    }
    return columns;
}

static void put_headings(FILE *out, const Columns *columns)
{
    int position = 0, written = 0;
    for (size_t i = 0; i < columns->count; i++) {
        const Column *column = &columns->items[i];
        if (column->starts_group)
            written += fprintf(out, "%*s  %s", position > written ? position - written : 0, "",
                               metric_group_names[metric_table[column->metric].group]);
        position += column->width;
    }
    fputs(written ? "\n" : "", out);
    for (size_t i = 0; i < columns->count; i++)
        fprintf(out, "%*s", columns->items[i].width, metric_table[columns->items[i].metric].column);
    fprintf(out, "  %*s  unit\n", BYTES_WIDTH, "bytes");
}

static void put_size(FILE *out, uint64_t size)
{
    const char *prefix = " KMGTPE";
    for (; size > 9999; size /= 1024)
        prefix++;
    if (*prefix == ' ')
        fprintf(out, "  %*" PRIu64, BYTES_WIDTH, size);
    else
        fprintf(out, "  %*" PRIu64 "%c", BYTES_WIDTH - 1, size, *prefix);
}

/* A name longer than `max_width` is truncated at the start, since a path's suffix is most specific.
 */
static void put_name(FILE *out, const UnitMetrics *unit, size_t max_width)
{
    const char *remark = !unit->has_debug_info ? "(no unit)" : unit->name ? "" : "(no name)";
    AUTO_FREE char *name = escape_string(ESCAPE_TERMINAL, unit->name ? unit->name : "");
    AUTO_FREE char *full_name = mem_printf("%s%s%s", name, *name && *remark ? " " : "", remark);
    const size_t length = strlen(full_name);
    const char *suffix =
        length > max_width ? full_name + length - max_width + strlen("...") : full_name;
    while ((*suffix & 0xc0) == 0x80) /* inside a UTF-8 character */
        suffix++;
    fprintf(out, "  %s%s\n", suffix == full_name ? "" : "...", suffix);
}

static void put_row(FILE *out, const Columns *columns, const UnitMetrics *unit, TextStyle style)
{
    for (size_t i = 0; i < columns->count; i++) {
        const Column *column = &columns->items[i];
        const Coverage coverage = unit->coverage[column->metric];
        const unsigned percent = coverage_to_permille(coverage) / 10;
        const bool is_highlighted =
            style.color && percent < 100 && metric_table[column->metric].goal == GOAL_FULL;
        if (coverage.total == 0)
            fprintf(out, "%*s", column->width, "-");
        else
            fprintf(out, "%s%*u%%%s", is_highlighted ? get_severity_color(SEVERITY_WARNING) : "",
                    column->width - 1, percent, is_highlighted ? COLOR_RESET : "");
    }
    put_size(out, unit->size);
    const int max_width = TABLE_WIDTH - columns->width - (2 + BYTES_WIDTH + 2);
    put_name(out, unit, style.all ? SIZE_MAX : (size_t)max_width);
}

static void put_line_zero_function(FILE *out, const FunctionMetrics *function, bool all)
{
    fprintf(out, "  %s of ", format_thousands(function->line_zero_size).text);
    text_write_count(out, range_get_size(function->code), "byte");
    fputs(" in ", out);
    text_write_abridged(out, function->name ? function->name : "a function without a name");
    fputc('\n', out);
    text_write_line_zero_ranges(out, function, all ? SIZE_MAX : MAX_LINE_ZERO_RANGES);
}

static void put_line_zero_functions(FILE *out, const FileReport *file, TextStyle style)
{
    const FunctionMetrics *functions = file->metric_details.functions.items;
    Ranking ranking = {};
    vec_each (function, &file->metric_details.functions)
        if (function->line_zero_size > 0)
            vec_push(&ranking,
                     {UINT64_MAX - function->line_zero_size, (size_t)(function - functions)});
    if (ranking.count == 0)
        return;
    vec_sort_by(&ranking, key);
    text_write_path(out, file->path, style.color);
    text_write_count(out, ranking.count, "function");
    fputs(" with code on line 0\n", out);
    size_t shown = 0;
    for (; shown < ranking.count && (style.all || shown < MAX_LINE_ZERO_FUNCTIONS); shown++)
        put_line_zero_function(out, &functions[ranking.items[shown].index], style.all);
    if (shown < ranking.count)
        fprintf(out, "... %s more (--all lists them)\n",
                format_thousands(ranking.count - shown).text);
    fputc('\n', out);
    vec_free(&ranking);
}

void text_write_units(FILE *out, const CheckedFile *checked, TextStyle style)
{
    const FileReport *file = &checked->lint;
    const MetricDetails *details = &file->metric_details;
    if (file->error || checked->is_core)
        return;
    text_write_path(out, file->path, style.color);
    if (details->units.count == 0) {
        fprintf(out, "no metrics by unit: %s\n\n",
                checked->is_ir ? "LLVM IR has no machine code; check the compiled file"
                               : "no function was measured");
        return;
    }
    fputs("metrics by unit, worst first\n", out);
    const Columns columns = select_columns(details);
    put_headings(out, &columns);
    Ranking ranking = rank_units(details);
    vec_each (rank, &ranking)
        put_row(out, &columns, &details->units.items[rank->index], style);
    vec_free(&ranking);
    fputc('\n', out);
    put_line_zero_functions(out, file, style);
}

/* `by_unit` has all functions, with their units as the keys. */
static void write_functions(JsonWriter *json, const MetricDetails *details, const Ranking *by_unit,
                            uint64_t unit)
{
    jw_begin_array(json, "functions");
    const size_t end = vec_upper_bound(by_unit, key, unit);
    for (size_t i = vec_lower_bound(by_unit, key, unit); i < end; i++)
        json_write_function(json, nullptr, &details->functions.items[by_unit->items[i].index]);
    jw_end_array(json);
}

void json_write_units(JsonWriter *json, const FileReport *file, bool with_functions)
{
    const MetricDetails *details = &file->metric_details;
    Ranking by_unit = {};
    vec_each (function, &details->functions)
        vec_push(&by_unit, {function->unit_index, by_unit.count});
    vec_sort_by(&by_unit, key);

    Ranking ranking = rank_units(details);
    jw_begin_array(json, "units");
    vec_each (rank, &ranking) {
        const UnitMetrics *unit = &details->units.items[rank->index];
        jw_begin_object(json, nullptr);
        jw_write_string(json, "name", unit->name);
        jw_write_bool(json, "has_debug_info", unit->has_debug_info);
        jw_write_number(json, "size", unit->size);
        jw_write_number(json, "line_zero_size", unit->line_zero_size);
        json_write_metrics(json, unit->coverage);
        if (with_functions)
            write_functions(json, details, &by_unit, rank->index);
        jw_end_object(json);
    }
    jw_end_array(json);
    vec_free(&ranking);
    vec_free(&by_unit);
}
