#include "report/json.h"

#include "comparison.h"
#include "core.h"
#include "fix_messages.h"
#include "fix_result.h"
#include "json_common.h"
#include "lookup_results.h"
#include "metrics.h"
#include "patch_outcome.h"
#include "profile.h"
#include "units.h"

constexpr int FORMAT_VERSION = 1;

static void write_fix_step(JsonWriter *json, const Finding *finding, const FixStep *step)
{
    jw_begin_object(json, nullptr);
    jw_begin_array(json, "directives");
    AUTO_FREE char *directives = mem_strdup(step->directives);
    char *rest = directives;
    for (const char *directive; (directive = strsep(&rest, ";"));)
        jw_write_string(json, nullptr, directive + strspn(directive, " "));
    jw_end_array(json);
    jw_write_string(json, "position", step->is_after ? "after" : "before");
    jw_write_address(json, "address", get_fix_step_address(finding, step));
    jw_write_source(json, "source", step->source);
    if (step->column)
        jw_write_number(json, "column", step->column);
    else
        jw_write_null(json, "column");
    jw_end_object(json);
}

static void write_fix(JsonWriter *json, const Finding *finding)
{
    if (!finding->fix.count) {
        jw_write_null(json, "fix");
        return;
    }
    jw_begin_object(json, "fix");
    jw_begin_array(json, "steps");
    for (size_t i = 0; i < finding->fix.count; i++)
        write_fix_step(json, finding, &finding->fix.steps[i]);
    jw_end_array(json);
    jw_write_string(json, "patch_error", finding->fix.patch_error);
    jw_end_object(json);
}

static void write_finding(JsonWriter *json, const ReportEntry *entry, bool shows_code)
{
    const Finding *finding = entry->finding;
    jw_begin_inline_object(json, nullptr);
    jw_write_string(json, "rule", rule_table[finding->rule].name);
    jw_write_string(json, "severity", severity_names[finding->severity]);
    jw_write_string(json, "message", finding->message);
    if (range_is_empty(finding->code)) {
        jw_write_null(json, "address");
        jw_write_null(json, "size");
    } else {
        jw_write_address(json, "address", finding->address);
        jw_write_number(json, "size", range_get_size(finding->code));
    }
    jw_write_string(json, "address_section", finding->address_section);
    jw_write_string(json, "symbol", finding->symbol);
    jw_write_string(json, "function", finding->function);
    jw_write_section_offset(json, finding->section_offset);
    jw_write_string(json, "unit", finding->unit);
    jw_write_source(json, "source", finding->source);
    jw_begin_array(json, "details");
    for (size_t i = 0; i < COUNT_OF(finding->related_locations); i++)
        if (finding->related_locations[i])
            jw_write_string(json, nullptr, finding->related_locations[i]);
    for (size_t i = 0; i < finding->fix.count; i++) {
        AUTO_FREE char *step = format_fix_step(finding, i, finding->fix.steps[i].source.file);
        AUTO_FREE char *line = mem_printf("fix: %s", step);
        jw_write_string(json, nullptr, line);
    }
    jw_end_array(json);
    write_fix(json, finding);
    if (finding->evidence && shows_code) {
        jw_begin_array(json, "evidence");
        for (const char *const *line = finding->evidence; *line; line++)
            jw_write_string(json, nullptr, *line);
        jw_end_array(json);
    }
    jw_write_hash(json, "fingerprint", entry->fingerprint);
    jw_end_object(json);
}

static void write_patch_outcome(JsonWriter *json, const CheckedFile *file)
{
    PatchOutcome outcome = compute_patch_outcome(file);
    jw_begin_object(json, "fixed");
    jw_write_number(json, "count", outcome.fixed_count);
    jw_begin_array(json, "unfixed");
    vec_each (omission, &outcome.omissions) {
        jw_begin_inline_object(json, nullptr);
        jw_write_string(json, "symbol", omission->finding->symbol);
        jw_write_address(json, "address", omission->finding->address);
        jw_write_string(json, "reason", omission->reason);
        jw_end_object(json);
    }
    jw_end_array(json);
    jw_end_object(json);
    vec_free(&outcome.omissions);
}

static void write_file(JsonWriter *json, const Report *report, const CheckedFile *file)
{
    jw_begin_object(json, nullptr);
    jw_write_string(json, "path", file->lint.path);
    jw_write_string(json, "arch", file->lint.arch);
    jw_write_string(json, "build_id", file->lint.build_id);
    jw_write_string(json, "debug_file", file->lint.debug_file);
    jw_write_string(json, "error", file->lint.error);
    if (report->has_dependencies) {
        jw_begin_array(json, "loaded_by");
        vec_each (path, &file->loaded_by)
            jw_write_string(json, nullptr, *path);
        jw_end_array(json);
    }
    jw_begin_array(json, "producers");
    vec_each (producer, &file->lint.producers)
        jw_write_string(json, nullptr, *producer);
    jw_end_array(json);
    jw_begin_array(json, "findings");
    vec_each (entry, &file->entries)
        if (entry->disposition == DISPOSITION_REPORTED)
            write_finding(json, entry, report->shows_code);
    jw_end_array(json);
    json_write_skipped(json, &file->lint);
    json_write_excused(json, &file->lint);
    jw_write_number(json, "undecided", file->lint.undecided_count);
    json_write_metrics(json, file->lint.coverage);
    json_write_fix_result(json, file);
    if (report->has_source_patch)
        write_patch_outcome(json, file);
    if (file->comparison)
        json_write_comparison(json, file->comparison);
    if (report->by_unit)
        json_write_units(json, &file->lint, report->by_function);
    jw_end_object(json);
}

static void write_notices(JsonWriter *json, const Report *report)
{
    jw_begin_array(json, "notices");
    vec_each (notice, &report->notices) {
        jw_begin_inline_object(json, nullptr);
        jw_write_string(json, "kind", notice_get_name(notice->kind));
        jw_write_string(json, "path", notice->path);
        if (notice->line)
            jw_write_number(json, "line", notice->line);
        else
            jw_write_null(json, "line");
        jw_write_string(json, "message", notice->message);
        jw_end_object(json);
    }
    jw_end_array(json);
}

static void write_summary(JsonWriter *json, const Report *report)
{
    const FindingCounts counts = report_count_findings(report);
    jw_begin_inline_object(json, "summary");
    jw_write_number(json, "errors", counts.reported[SEVERITY_ERROR]);
    jw_write_number(json, "warnings", counts.reported[SEVERITY_WARNING]);
    jw_write_number(json, "notes", counts.reported[SEVERITY_NOTE]);
    jw_write_number(json, "excepted", counts.excepted);
    jw_write_number(json, "undecided", counts.undecided);
    jw_write_number(json, "passed_over", report->ignored_file_count);
    jw_end_object(json);

    if (!report->baseline) {
        jw_write_null(json, "baseline");
        return;
    }
    jw_begin_inline_object(json, "baseline");
    jw_write_string(json, "path", report->baseline);
    jw_write_number(json, "known", counts.baselined);
    jw_write_number(json, "gone", report->resolved_count);
    jw_end_object(json);
}

void write_json(FILE *out, const Report *report)
{
    JsonWriter json = {.out = out};
    jw_begin_object(&json, nullptr);
    jw_write_number(&json, "version", FORMAT_VERSION);
    jw_begin_array(&json, "files");
    vec_each (file, &report->files)
        write_file(&json, report, *file);
    jw_end_array(&json);
    jw_begin_array(&json, "cores");
    vec_each (core, &report->cores)
        json_write_core(&json, *core);
    jw_end_array(&json);
    jw_begin_array(&json, "profiles");
    vec_each (profile, &report->profiles)
        json_write_profile(&json, *profile);
    jw_end_array(&json);
    if (report->lookup_query) {
        jw_begin_array(&json, "at");
        vec_each (file, &report->files)
            json_write_lookup_results(&json, *file);
        jw_end_array(&json);
    }
    if (report->is_comparison)
        json_write_comparison(&json, &report->comparison);
    write_notices(&json, report);
    write_summary(&json, report);
    jw_end_object(&json);
}
