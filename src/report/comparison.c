#include "comparison.h"

#include "io/escape.h"
#include "text_common.h"

constexpr size_t DEFAULT_RANKED_FUNCTIONS = 3;

static const char *const ranking_nouns[RANKING_COUNT] = {"lines", "variables", "parameters",
                                                         "inlined frames"};

static void put_percentage(FILE *out, Coverage coverage)
{
    if (coverage.total == 0)
        fprintf(out, "%8s", "-");
    else
        fprintf(out, "%7.1f%%", coverage_to_permille(coverage) / 10.0);
}

static void put_row(FILE *out, const char *label, Coverage before, Coverage after)
{
    fprintf(out, "  %-16s", label);
    put_percentage(out, before);
    put_percentage(out, after);
}

static void put_metric(FILE *out, CoverageId metric, Coverage before, Coverage after)
{
    if (before.total == 0 && after.total == 0)
        return;
    put_row(out, metric_table[metric].name, before, after);
    const int change = (int)coverage_to_permille(after) - (int)coverage_to_permille(before);
    if (before.total && after.total && change)
        fprintf(out, "%+8.1f", change / 10.0);
    fputc('\n', out);
}

static void put_lost_variables(FILE *out, const LostVariables *lost)
{
    for (size_t i = 0; lost && i < lost->count; i++)
        print_escaped(out, "%s%s", i ? ", " : ": ", lost->items[i].name);
}

static void put_ranking(FILE *out, const BuildComparison *comparison, size_t index,
                        size_t max_count)
{
    const RegressionRanking *ranking = &comparison->rankings[index];
    if (ranking->count > 0)
        fprintf(out, "lost most %s\n", ranking_nouns[index]);
    for (size_t i = 0; i < ranking->count && i < max_count; i++) {
        const FunctionRegression *regression = &ranking->items[i];
        AUTO_FREE char *amount =
            mem_printf("%s byte%s", format_thousands(regression->lost_bytes).text,
                       regression->lost_bytes == 1 ? "" : "s");
        put_row(out, amount, regression->before, regression->after);
        fputs("  ", out);
        text_write_abridged(out, regression->function);
        if (comparison->file_count > 1)
            print_escaped(out, ", in %s", regression->path);
        put_lost_variables(out, regression->variables);
        fputc('\n', out);
    }
}

void text_write_comparison(FILE *out, const Report *report, TextStyle style)
{
    const BuildComparison *comparison = &report->comparison;
    if (comparison->file_count == 0 || style.quiet)
        return;
    text_write_count(out, comparison->file_count, "file");
    print_escaped(out, " compared with %s", report->baseline);
    fprintf(out, "\n  %-16s%8s%8s%8s\n", "", "before", "after", "points");
    for (CoverageId metric = 0; metric < COVERAGE_COUNT; metric++)
        put_metric(out, metric, comparison->before[metric], comparison->after[metric]);
    for (size_t i = 0; i < RANKING_COUNT; i++)
        put_ranking(out, comparison, i,
                    style.all ? MAX_RANKED_FUNCTIONS : DEFAULT_RANKED_FUNCTIONS);
    fputc('\n', out);
}

static void write_coverage(JsonWriter *json, const char *key, Coverage coverage)
{
    jw_begin_object(json, key);
    jw_write_number(json, "covered", coverage.covered);
    jw_write_number(json, "total", coverage.total);
    jw_end_object(json);
}

static void write_lost_variables(JsonWriter *json, const LostVariables *lost)
{
    jw_begin_array(json, "variables");
    for (size_t i = 0; lost && i < lost->count; i++) {
        jw_begin_inline_object(json, nullptr);
        jw_write_string(json, "name", lost->items[i].name);
        write_coverage(json, "before", lost->items[i].before);
        write_coverage(json, "after", lost->items[i].after);
        jw_end_object(json);
    }
    jw_end_array(json);
}

static void write_ranking(JsonWriter *json, const char *key, const RegressionRanking *ranking)
{
    jw_begin_array(json, key);
    for (size_t i = 0; i < ranking->count; i++) {
        const FunctionRegression *regression = &ranking->items[i];
        jw_begin_inline_object(json, nullptr);
        jw_write_string(json, "path", regression->path);
        jw_write_string(json, "function", regression->function);
        jw_write_number(json, "lost", regression->lost_bytes);
        write_coverage(json, "before", regression->before);
        write_coverage(json, "after", regression->after);
        write_lost_variables(json, regression->variables);
        jw_end_object(json);
    }
    jw_end_array(json);
}

void json_write_comparison(JsonWriter *json, const BuildComparison *comparison)
{
    jw_begin_object(json, "comparison");
    jw_write_number(json, "files", comparison->file_count);
    jw_begin_object(json, "coverage");
    for (CoverageId metric = 0; metric < COVERAGE_COUNT; metric++) {
        jw_begin_inline_object(json, metric_table[metric].name);
        write_coverage(json, "before", comparison->before[metric]);
        write_coverage(json, "after", comparison->after[metric]);
        jw_end_object(json);
    }
    jw_end_object(json);
    jw_begin_object(json, "losses");
    for (size_t i = 0; i < RANKING_COUNT; i++)
        write_ranking(json, metric_table[ranked_metrics[i]].name, &comparison->rankings[i]);
    jw_end_object(json);
    jw_end_object(json);
}
