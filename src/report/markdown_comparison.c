#include "markdown_comparison.h"

#include "markdown_common.h"
#include "text_common.h"

constexpr size_t DEFAULT_RANKED_FUNCTIONS = 3;

static void put_percentage(FILE *out, Coverage coverage)
{
    if (coverage.total == 0)
        fputs(" - |", out);
    else
        fprintf(out, " %.1f%% |", coverage_to_permille(coverage) / 10.0);
}

static void put_metric(FILE *out, CoverageId metric, Coverage before, Coverage after)
{
    if (before.total == 0 && after.total == 0)
        return;
    fprintf(out, "| `%s` |", metric_table[metric].name);
    put_percentage(out, before);
    put_percentage(out, after);
    const int change = (int)coverage_to_permille(after) - (int)coverage_to_permille(before);
    if (before.total && after.total && change)
        fprintf(out, " %+.1f", change / 10.0);
    fputs(" |\n", out);
}

static void put_ranking(FILE *out, CoverageId metric, const RegressionRanking *ranking,
                        size_t max_count)
{
    if (ranking->count == 0)
        return;
    fprintf(out,
            "\n| Lost most `%s` | File | Before | After | Bytes lost |\n"
            "| --- | --- | --: | --: | --: |\n",
            metric_table[metric].name);
    for (size_t i = 0; i < ranking->count && i < max_count; i++) {
        const FunctionRegression *regression = &ranking->items[i];
        fputs("| ", out);
        markdown_write_cell(out, regression->function);
        fputs(" | ", out);
        markdown_write_cell(out, regression->path);
        fputs(" |", out);
        put_percentage(out, regression->before);
        put_percentage(out, regression->after);
        fprintf(out, " %s", format_thousands(regression->lost_bytes).text);
        for (size_t j = 0; regression->variables && j < regression->variables->count; j++) {
            fputs(j ? ", " : ", in ", out);
            markdown_write_cell(out, regression->variables->items[j].name);
        }
        fputs(" |\n", out);
    }
}

void markdown_write_comparison(FILE *out, const Report *report, TextStyle style)
{
    const BuildComparison *comparison = &report->comparison;
    if (comparison->file_count == 0)
        return;
    fputs("### ", out);
    text_write_count(out, comparison->file_count, "file");
    fputs(" compared with ", out);
    markdown_write_cell(out, report->baseline);
    fputs("\n\n| Metric | Before | After | Points |\n| --- | --: | --: | --: |\n", out);
    for (CoverageId metric = 0; metric < COVERAGE_COUNT; metric++)
        put_metric(out, metric, comparison->before[metric], comparison->after[metric]);
    for (size_t i = 0; i < RANKING_COUNT; i++)
        put_ranking(out, ranked_metrics[i], &comparison->rankings[i],
                    style.all ? MAX_RANKED_FUNCTIONS : DEFAULT_RANKED_FUNCTIONS);
    fputc('\n', out);
}
