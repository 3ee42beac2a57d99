#include "markdown.h"

#include "base/sort.h"
#include "core.h"
#include "markdown_common.h"
#include "markdown_comparison.h"
#include "metrics.h"
#include "profile.h"
#include "text_findings.h"
#include "text_summary.h"
#include "units.h"

/* GitHub's limits. */
constexpr size_t MAX_COMMENT_SIZE = 65'536;
constexpr size_t MAX_JOB_SUMMARY_SIZE = 1 << 20;

constexpr size_t MAX_SHOWN_FILES = 20; /* without --all */

static void put_status(FILE *out, const Report *report, ExitStatus status)
{
    static const char *const status_texts[] = {
        [STATUS_PASSED] = "passed",
        [STATUS_FAILED] = "failed",
        [STATUS_ERROR] = "not everything could be checked",
    };
    const FindingCounts counts = report_count_findings(report);
    fprintf(out, "## dwlint: %s\n\n", status_texts[status]);
    text_write_count(out, report->files.count, "file");
    fputs(": ", out);
    text_write_finding_counts(out, &counts, false);
    if (report->resolved_count)
        fprintf(out, "; %s resolved since the baseline",
                format_thousands(report->resolved_count).text);
    if (report->ignored_file_count) {
        fputs("; ", out);
        text_write_count(out, report->ignored_file_count, "other file");
        fputs(" ignored", out);
    }
    fputs(".\n\n", out);
}

static void put_notices(FILE *out, const Report *report, TextStyle style)
{
    if (report->notices.count == 0)
        return;
    MemoryStream buffer;
    text_write_notices(memory_stream_open(&buffer), report, style);
    markdown_write_block(out, &buffer);
}

static void put_metrics(FILE *out, const Report *report)
{
    Coverage sum[COVERAGE_COUNT] = {{}};
    vec_each (file, &report->files)
        coverage_add_all(sum, (*file)->lint.coverage);
    const char *heading = "| Metric | Coverage | Covered | Total |\n| --- | --: | --: | --: |\n";
    for (MetricGroup group = 0; group < METRIC_GROUP_COUNT; group++) {
        for (CoverageId metric = 0; metric < COVERAGE_COUNT; metric++) {
            if (metric_table[metric].group != group || sum[metric].total == 0)
                continue;
            const unsigned permille = coverage_to_permille(sum[metric]);
            fprintf(out, "%s| %s: %s | %u.%u%%", heading, metric_group_names[group],
                    metric_table[metric].label, permille / 10, permille % 10);
            text_write_small_base(out, metric, sum);
            fprintf(out, " | %s | %s |\n", format_thousands(sum[metric].covered).text,
                    format_thousands(sum[metric].total).text);
            heading = "";
        }
    }
    fputs(*heading ? "" : "\n", out);
}

static void put_stacks(FILE *out, const Report *report, TextStyle style)
{
    if (report->cores.count == 0 && report->profiles.count == 0)
        return;
    fputs("### Stacks\n\n", out);
    MemoryStream buffer;
    memory_stream_open(&buffer);
    text_write_cores(buffer.stream, report, style);
    vec_each (profile, &report->profiles)
        text_write_profile(buffer.stream, *profile, style);
    markdown_write_block(out, &buffer);
}

static void put_findings(FILE *out, const Report *report, TextStyle style)
{
    Causes causes = text_select_causes(report, style);
    vec_each (cause, &causes) {
        const Rule *rule = &rule_table[cause->first->rule];
        fprintf(out, "### `%s`: ", rule->name);
        text_write_cause_totals(out, cause);
        fputs("\n\n", out);
        markdown_write_escaped(out, rule->summary);
        fputs("\n\n", out);
        MemoryStream buffer;
        text_write_cause_findings(memory_stream_open(&buffer), cause, style);
        markdown_write_block(out, &buffer);
    }
    causes_free(&causes);
}

typedef struct {
    uint64_t key; /* 1 for a file that was checked and has no error or warning */
    const FileReport *lint;
    FindingCounts counts;
} FileRow;

static void put_file_row(FILE *out, const FileRow *row)
{
    fputs("| ", out);
    markdown_write_cell(out, row->lint->path);
    for (Severity severity = SEVERITY_COUNT; severity-- > 0;)
        fprintf(out, " | %s", format_thousands(row->counts.reported[severity]).text);
    fprintf(out, " | %s | ", format_thousands(row->counts.undecided).text);
    if (row->lint->error) {
        fputs("All", out);
    } else if (row->lint->skipped.count > 0) {
        fprintf(out, "%zu, such as `%s`: ", row->lint->skipped.count,
                rule_table[row->lint->skipped.items[0].rule].name);
        markdown_write_cell(out, row->lint->skipped.items[0].reason);
    }
    fputs(" |\n", out);
}

static void put_files(FILE *out, const Report *report, TextStyle style)
{
    VEC(FileRow) rows = {};
    RankedPackages packages = packages_rank(report, (FileFilter){});
    vec_each (package, &packages) {
        vec_each (member, &package->files) {
            const FileReport *lint = &member->file->lint;
            vec_push(&rows, {!lint->error && !member->impact.finding_count, lint, .counts = {}});
            finding_counts_add(&vec_last(&rows)->counts, member->file);
        }
    }
    packages_free(&packages);
    vec_sort_by(&rows, key);
    fputs("### Files\n\n"
          "| File | Errors | Warnings | Notes | Functions undecided | Rules skipped |\n"
          "| --- | --: | --: | --: | --: | --- |\n",
          out);
    size_t shown = 0;
    for (; shown < rows.count && (style.all || shown < MAX_SHOWN_FILES); shown++)
        put_file_row(out, &rows.items[shown]);
    if (shown < rows.count)
        fprintf(out, "\n%s more; `--all` lists them.\n", format_thousands(rows.count - shown).text);
    fputc('\n', out);
    vec_free(&rows);
}

static void put_units(FILE *out, const Report *report, TextStyle style)
{
    fputs("### Units\n\n", out);
    MemoryStream buffer;
    memory_stream_open(&buffer);
    vec_each (file, &report->files)
        if (text_is_file_listed(report, *file, style))
            text_write_units(buffer.stream, *file, style);
    markdown_write_block(out, &buffer);
}

/* The most important sections come first, since the page may be truncated. */
static void put_page(FILE *out, const Report *report, TextStyle style, ExitStatus status)
{
    put_status(out, report, status);
    put_notices(out, report, style);
    if (!style.quiet && report->comparison.file_count < report->files.count)
        put_metrics(out, report);
    if (!style.quiet)
        markdown_write_comparison(out, report, style);
    put_stacks(out, report, style);
    put_findings(out, report, style);
    if (!style.quiet)
        put_files(out, report, style);
    if (report->by_unit)
        put_units(out, report, style);
}

static void put_truncated_page(FILE *out, const MemoryStream *page, size_t limit)
{
    static const char truncation_notice[] = "\n**The report was truncated** to stay within "
                                            "GitHub's limit. `--format json` has it all.\n";
    if (page->size <= limit) {
        fwrite(page->text, 1, page->size, out);
        return;
    }
    /* The status line is short, so there is a newline within `limit`. */
    const char *newline = memrchr(page->text, '\n', limit - strlen(truncation_notice));
    fwrite(page->text, 1, (size_t)(newline + 1 - page->text), out);
    fputs(truncation_notice, out);
}

void write_markdown(FILE *out, const Report *report, TextStyle style, ExitStatus status)
{
    const FindingCounts counts = report_count_findings(report);
    if (style.quiet && !text_has_shown_findings(&counts, style) && report->notices.count == 0 &&
        !report->by_unit)
        return;
    style.color = false;
    style.with_all_notices = true;
    MemoryStream page;
    put_page(memory_stream_open(&page), report, style, status);
    memory_stream_close(&page);
    put_truncated_page(out, &page, style.all ? MAX_JOB_SUMMARY_SIZE : MAX_COMMENT_SIZE);
    free(page.text);
}
