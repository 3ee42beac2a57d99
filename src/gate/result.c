#include "gate/result.h"

#include <assert.h>

const char *notice_get_name(NoticeKind kind)
{
    static const char *const names[] = {
        [NOTICE_NOT_CHECKED] = "not-checked",
        [NOTICE_LOW_COVERAGE] = "low-coverage",
        [NOTICE_UNUSED_EXCEPTION] = "unused-exception",
        [NOTICE_MISSING_FILE] = "missing-file",
    };
    return names[kind];
}

Severity notice_get_severity(NoticeKind kind)
{
    return kind == NOTICE_UNUSED_EXCEPTION || kind == NOTICE_MISSING_FILE ? SEVERITY_WARNING
                                                                          : SEVERITY_ERROR;
}

CheckedFile *checked_file_new(const char *path)
{
    CheckedFile *file = mem_alloc(1, sizeof *file);
    file_report_init(&file->lint, path);
    return file;
}

void checked_file_create_entries(CheckedFile *file)
{
    assert(file->entries.count == 0);
    vec_reserve(&file->entries, file->lint.findings.count);
    vec_each (finding, &file->lint.findings)
        vec_push(&file->entries, {.finding = finding});
}

void checked_file_filter_by_lookup(CheckedFile *file)
{
    vec_each (entry, &file->entries) {
        bool covers = false;
        vec_each (result, &file->lookup_results)
            covers |= lookup_result_matches_finding(result, entry->finding);
        if (!covers)
            entry->disposition = DISPOSITION_FILTERED;
    }
}

void checked_file_free(CheckedFile *file)
{
    snapshot_free(file->snapshot);
    free(file->comparison);
    fix_result_free(file->fix_result);
    lookup_results_free(&file->lookup_results);
    vec_free(&file->entries);
    vec_free(&file->address_map);
    vec_free(&file->external_debug_files);
    vec_free(&file->loaded_by);
    file_report_deinit(&file->lint);
    free(file);
}

void finding_counts_add(FindingCounts *counts, const CheckedFile *file)
{
    counts->undecided += file->lint.undecided_count;
    vec_each (entry, &file->entries) {
        counts->reported[entry->finding->severity] += entry->disposition == DISPOSITION_REPORTED;
        counts->excepted += entry->disposition == DISPOSITION_EXCEPTED;
        counts->baselined += entry->disposition == DISPOSITION_BASELINED;
    }
}

bool checked_file_has_errors(const CheckedFile *file)
{
    FindingCounts counts = {};
    finding_counts_add(&counts, file);
    return file->lint.error || counts.reported[SEVERITY_ERROR] > 0;
}

FindingCounts report_count_findings(const Report *report)
{
    FindingCounts counts = {};
    vec_each (file, &report->files)
        finding_counts_add(&counts, *file);
    return counts;
}

void report_add_notice(Report *report, NoticeKind kind, const char *path, uint32_t line,
                       const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const char *message = arena_vprintf(&report->arena, format, args);
    va_end(args);
    vec_push(&report->notices, {kind, arena_strdup(&report->arena, path), line, message});
}

static void checked_core_free(CheckedCore *core)
{
    core_report_deinit(&core->report);
    vec_free(&core->modules);
    free(core);
}

void report_deinit(Report *report)
{
    vec_each (core, &report->cores)
        checked_core_free(*core);
    vec_free(&report->cores);
    vec_each (profile, &report->profiles) {
        profile_summary_deinit(&(*profile)->summary);
        vec_free(&(*profile)->modules);
        free(*profile);
    }
    vec_free(&report->profiles);
    vec_each (file, &report->files)
        checked_file_free(*file);
    vec_free(&report->files);
    vec_free(&report->notices);
    arena_deinit(&report->arena);
}
