#include "text_summary.h"

#include "io/escape.h"
#include "metrics.h"

#include <inttypes.h>

/* Without --all, a run above MAX_DETAILED_FILES lists only files with errors or warnings, one line
 * each. */
constexpr size_t MAX_DETAILED_FILES = 10;
constexpr size_t MAX_BRIEF_FILES = 20;
constexpr size_t MAX_BRIEF_FILES_PER_PACKAGE = 3; /* if there are other inputs */
constexpr size_t MAX_LOADER_NAMES = 3;
constexpr size_t MAX_SKIPPED_RULE_NAMES = 4;

/* One line for all the rules that were skipped for the reason of `first`. */
static void put_skips_with_same_reason(FILE *out, const FileReport *lint, const SkippedRule *first,
                                       bool all)
{
    size_t count = 0;
    vec_each (skip, &lint->skipped) {
        if (strcmp(skip->reason, first->reason) != 0)
            continue;
        if (skip < first)
            return;
        if (all || count < MAX_SKIPPED_RULE_NAMES)
            fprintf(out, "%s%s", count ? ", " : "  skipped ", rule_table[skip->rule].name);
        count++;
    }
    if (!all && count > MAX_SKIPPED_RULE_NAMES)
        fprintf(out, " and %zu more", count - MAX_SKIPPED_RULE_NAMES);
    print_escaped(out, ": %s", first->reason);
    fputc('\n', out);
}

static void put_excuses(FILE *out, const FileReport *lint)
{
    vec_each (excuse, &lint->excused) {
        print_escaped(out, "  excused %s %s", format_thousands(excuse->count).text,
                      rule_table[excuse->rule].name);
        if (excuse->symbol)
            print_escaped(out, ", %sin %s", excuse->count > 1 ? "first " : "", excuse->symbol);
        print_escaped(out, ": %s [%s]", excuse_table[excuse->id].reason,
                      excuse_table[excuse->id].name);
        fputc('\n', out);
    }
}

static void put_undecided(FILE *out, const FindingCounts *counts)
{
    if (counts->undecided == 0)
        return;
    fputs("; ", out);
    text_write_count(out, counts->undecided, "function");
    fputs(" undecided", out);
}

static void put_impact(FILE *out, Impact impact)
{
    if (impact.broken_unwind_size)
        fprintf(out, "; %s cannot be unwound", format_byte_size(impact.broken_unwind_size).text);
    if (impact.sample_count) {
        fputs("; breaks ", out);
        text_write_count(out, impact.sample_count, "sample");
    }
}

static void put_file_line(FILE *out, const CheckedFile *file, Impact impact, bool color)
{
    FindingCounts counts = {};
    finding_counts_add(&counts, file);
    text_write_path(out, file->lint.path, color);
    text_write_finding_counts(out, &counts, color);
    put_undecided(out, &counts);
    put_impact(out, impact);
    fputc('\n', out);
}

static void put_loaders(FILE *out, const CheckedFile *file, bool all)
{
    const size_t count = file->loaded_by.count;
    const size_t shown_count = all || count < MAX_LOADER_NAMES ? count : MAX_LOADER_NAMES;
    for (size_t i = 0; i < shown_count; i++)
        print_escaped(out, "%s%s", i ? ", " : "  loaded by ", file->loaded_by.items[i]);
    if (shown_count < count)
        fprintf(out, " and %s more", format_thousands(count - shown_count).text);
    fputs(count ? "\n" : "", out);
}

static void put_package_line(FILE *out, const RankedPackage *package, bool color)
{
    FindingCounts counts = {};
    vec_each (member, &package->files)
        finding_counts_add(&counts, member->file);
    AUTO_FREE char *path = mem_printf("%.*s", (int)package->path_length, package->path);
    text_write_path(out, path, color);
    text_write_count(out, package->files.count, "file");
    fputs(": ", out);
    text_write_finding_counts(out, &counts, color);
    put_impact(out, package->impact);
    fputc('\n', out);
}

static void put_external_debug_files(FILE *out, const CheckedFile *file)
{
    vec_each (path, &file->external_debug_files) {
        print_escaped(out, "  debug info from outside the inputs: %s", *path);
        fputc('\n', out);
    }
}

/* Writes the number of files with external debug info, and the first path as an example. */
static void put_external_debug_summary(FILE *out, const Report *report)
{
    const char *first = nullptr;
    size_t count = 0;
    vec_each (file, &report->files)
        if ((*file)->external_debug_files.count > 0 && count++ == 0)
            first = (*file)->external_debug_files.items[0];
    if (!first)
        return;
    text_write_count(out, count, "file");
    print_escaped(out, " with debug info from outside the inputs, such as %s (--all lists them)",
                  first);
    fputc('\n', out);
}

static void put_detailed_file(FILE *out, const Report *report, const CheckedFile *file,
                              TextStyle style)
{
    const FileReport *lint = &file->lint;
    put_file_line(out, file, (Impact){}, style.color);
    put_loaders(out, file, style.all);
    if (!report->lookup_query) {
        text_write_metrics(out, lint->coverage);
        put_external_debug_files(out, file);
    }
    vec_each (skip, &lint->skipped)
        put_skips_with_same_reason(out, lint, skip, style.all);
    if (style.all)
        put_excuses(out, lint);
}

static void put_detailed_files(FILE *out, const Report *report, const RankedPackages *packages,
                               TextStyle style)
{
    vec_each (package, packages) {
        if (packages->count > 1 && package->files.count > 1)
            put_package_line(out, package, style.color);
        vec_each (member, &package->files)
            if (!member->file->lint.error)
                put_detailed_file(out, report, member->file, style);
    }
}

static void put_brief_files(FILE *out, const Report *report, const RankedPackages *packages,
                            TextStyle style)
{
    const size_t package_limit =
        packages->count > 1 ? MAX_BRIEF_FILES_PER_PACKAGE : MAX_BRIEF_FILES;
    size_t shown_count = 0, omitted_count = 0;
    vec_each (package, packages) {
        if (packages->count > 1 && package->files.count > 1 && package->impact.finding_count &&
            shown_count < MAX_BRIEF_FILES)
            put_package_line(out, package, style.color);
        for (size_t i = 0; i < package->files.count && package->files.items[i].impact.finding_count;
             i++) {
            const RankedFile *member = &package->files.items[i];
            if (i < package_limit && shown_count < MAX_BRIEF_FILES) {
                put_file_line(out, member->file, member->impact, style.color);
                put_loaders(out, member->file, false);
                shown_count++;
            } else {
                omitted_count++;
            }
        }
    }
    if (omitted_count)
        fprintf(out, "... %s more with errors or warnings (--all lists them)\n",
                format_thousands(omitted_count).text);
    put_external_debug_summary(out, report);
}

static void put_totals(FILE *out, const Report *report, bool color)
{
    size_t unchecked = 0;
    size_t with_skips = 0;
    Coverage coverage[COVERAGE_COUNT] = {{}};
    vec_each (file, &report->files) {
        const FileReport *lint = &(*file)->lint;
        unchecked += lint->error != nullptr;
        with_skips += lint->skipped.count > 0;
        coverage_add_all(coverage, lint->coverage);
    }
    const FindingCounts counts = report_count_findings(report);
    text_write_count(out, report->files.count, "file");
    fputs(": ", out);
    text_write_finding_counts(out, &counts, color);
    put_undecided(out, &counts);
    if (with_skips)
        fprintf(out, "; rules were skipped in %s", format_thousands(with_skips).text);
    if (unchecked)
        fprintf(out, "; %s could not be checked", format_thousands(unchecked).text);
    fputc('\n', out);
    text_write_metrics(out, coverage);
}

static void put_harmless_count(FILE *out, const Report *report, TextStyle style)
{
    size_t count = 0;
    vec_each (file, &report->files)
        vec_each (entry, &(*file)->entries)
            count += entry->disposition == DISPOSITION_REPORTED &&
                     text_is_only_counted(report, entry->finding, style);
    if (count == 0)
        return;
    text_write_count(out, count, "harmless note");
    fputs(" not shown (--all lists them)\n", out);
}

static void put_repairable_count(FILE *out, const Report *report, TextStyle style)
{
    size_t count = 0;
    bool is_estimated = false;
    vec_each (file, &report->files) {
        is_estimated |= (*file)->is_repairable_estimated;
        vec_each (entry, &(*file)->entries)
            count += entry->disposition == DISPOSITION_REPORTED && entry->finding->is_repairable &&
                     !text_is_only_counted(report, entry->finding, style);
    }
    if (count == 0)
        return;
    fputs(is_estimated ? "--fix repairs up to " : "--fix repairs ", out);
    text_write_count(out, count, "finding");
    fputc('\n', out);
}

void text_write_notices(FILE *out, const Report *report, TextStyle style)
{
    vec_each (notice, &report->notices) {
        if (notice->kind != NOTICE_LOW_COVERAGE && !style.with_all_notices)
            continue;
        AUTO_FREE char *location = notice->line
                                       ? mem_printf("%s:%" PRIu32, notice->path, notice->line)
                                       : mem_strdup(notice->path);
        const Severity severity = notice_get_severity(notice->kind);
        text_write_path(out, location, style.color);
        fprintf(out, "%s%s:%s ", style.color ? get_severity_color(severity) : "",
                severity_names[severity], style.color ? COLOR_RESET : "");
        print_escaped(out, "%s [%s]", notice->message, notice_get_name(notice->kind));
        fputc('\n', out);
    }
}

static void put_quiet_summary(FILE *out, const Report *report, TextStyle style)
{
    const FindingCounts counts = report_count_findings(report);
    if (!text_has_shown_findings(&counts, style))
        return;
    if (report->files.count == 1) {
        text_write_path(out, report->files.items[0]->lint.path, style.color);
    } else {
        text_write_count(out, report->files.count, "file");
        fputs(": ", out);
    }
    text_write_finding_counts(out, &counts, style.color);
    fputc('\n', out);
}

void write_text_summary(FILE *out, const Report *report, TextStyle style)
{
    if (style.quiet) {
        put_quiet_summary(out, report, style);
        return;
    }
    const TextContext context = {report, style};
    RankedPackages packages = packages_rank(report, text_get_file_filter(&context));
    size_t listed = 0;
    vec_each (package, &packages)
        listed += package->files.count;
    if (style.all || listed <= MAX_DETAILED_FILES)
        put_detailed_files(out, report, &packages, style);
    else
        put_brief_files(out, report, &packages, style);
    packages_free(&packages);
    if (report->files.count > 1 && !report->lookup_query)
        put_totals(out, report, style.color);
    put_harmless_count(out, report, style);
    put_repairable_count(out, report, style);
    if (report->ignored_file_count && !report->lookup_query) {
        text_write_count(out, report->ignored_file_count, "other file");
        fputs(" ignored\n", out);
    }
    if (report->resolved_count) {
        text_write_path(out, report->baseline, style.color);
        text_write_count(out, report->resolved_count, "finding");
        fputs(report->is_comparison ? " resolved\n"
                                    : " resolved; --write-baseline shrinks the baseline\n",
              out);
    }
}
