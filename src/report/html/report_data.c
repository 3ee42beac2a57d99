#include "report_data.h"

#include "../comparison.h"
#include "../core_diagnosis.h"
#include "../core_groups.h"
#include "../fix_messages.h"
#include "../fix_result.h"
#include "../json_common.h"
#include "../lookup_results.h"
#include "../metrics.h"
#include "../units.h"
#include "payload.h"
#include "report/causes.h"
#include "report/html.h"

/* For each rule in each file. */
constexpr size_t MAX_LISTINGS = 1000;
constexpr size_t MAX_NOTE_LISTINGS = 20;

typedef struct {
    uint64_t key; /* the address of the CheckedFile */
    size_t index; /* in Report.files */
} FileIndexEntry;

typedef struct {
    JsonWriter *json;
    const Report *report;
    TextStyle style;
    VEC(FileIndexEntry) file_indexes; /* by key */
} DataWriter;

void html_limit_listings(FindingList *findings)
{
    size_t counts[RULE_COUNT] = {}, retained_count = 0;
    vec_each (finding, findings) {
        const bool is_note = (*finding)->severity == SEVERITY_NOTE;
        if (counts[(*finding)->rule]++ < (is_note ? MAX_NOTE_LISTINGS : MAX_LISTINGS))
            findings->items[retained_count++] = *finding;
    }
    findings->count = retained_count;
}

static void write_file_index(const DataWriter *writer, const char *key, const CheckedFile *file)
{
    const size_t next = vec_upper_bound(&writer->file_indexes, key, (uintptr_t)file);
    jw_write_number(writer->json, key, writer->file_indexes.items[next - 1].index);
}

/* Omitting the absent keys of findings shortens the time that the page takes to load. */
static void write_optional_string(JsonWriter *json, const char *key, const char *value)
{
    if (value)
        jw_write_string(json, key, value);
}

/* Writes the part of the text report in `text`, and closes and frees `text`. */
static void write_text_section(JsonWriter *json, const char *key, MemoryStream *text)
{
    memory_stream_close(text);
    jw_write_string(json, key, text->text);
    free(text->text);
}

static void write_impact(JsonWriter *json, const Impact *impact)
{
    jw_begin_object(json, "impact");
    jw_write_number(json, "sample_count", impact->sample_count);
    jw_write_number(json, "broken_unwind_size", impact->broken_unwind_size);
    jw_write_number(json, "affected_size", impact->affected_size);
    jw_end_object(json);
}

static void write_finding_location(JsonWriter *json, const Finding *finding)
{
    if (!range_is_empty(finding->code)) {
        jw_write_address(json, "address", finding->address);
        jw_write_number(json, "size", range_get_size(finding->code));
        if (finding->code.start != finding->address)
            jw_write_address(json, "model_address", finding->code.start);
    }
    write_optional_string(json, "address_section", finding->address_section);
    write_optional_string(json, "function", finding->function);
    if (finding->symbol && (!finding->function || strcmp(finding->symbol, finding->function) != 0))
        jw_write_string(json, "symbol", finding->symbol);
    write_optional_string(json, "unit", finding->unit);
    if (finding->source.file)
        jw_write_source(json, "source", finding->source);
    if (finding->section_offset.section)
        jw_write_section_offset(json, finding->section_offset);
}

static void write_finding(JsonWriter *json, const Finding *finding)
{
    jw_begin_object(json, nullptr);
    jw_write_string(json, "message", finding->message);
    write_finding_location(json, finding);
    if (finding->is_repairable)
        jw_write_bool(json, "is_repairable", true);
    if (finding->sample_count)
        jw_write_number(json, "sample_count", finding->sample_count);
    if (finding->related_locations[0] || finding->related_locations[1]) {
        jw_begin_array(json, "related_locations");
        for (size_t i = 0; i < COUNT_OF(finding->related_locations); i++)
            write_optional_string(json, nullptr, finding->related_locations[i]);
        jw_end_array(json);
    }
    if (finding->fix.count) {
        jw_begin_array(json, "fix_steps");
        for (size_t i = 0; i < finding->fix.count; i++) {
            AUTO_FREE char *step = format_fix_step(finding, i, finding->fix.steps[i].source.file);
            jw_write_string(json, nullptr, step);
        }
        jw_end_array(json);
    }
    if (finding->evidence) {
        jw_begin_array(json, "evidence");
        for (const char *const *line = finding->evidence; *line; line++)
            jw_write_string(json, nullptr, *line);
        jw_end_array(json);
    }
    jw_end_object(json);
}

static void write_cause(const DataWriter *writer, const Cause *cause)
{
    JsonWriter *json = writer->json;
    const Rule *rule = &rule_table[cause->first->rule];
    jw_begin_object(json, nullptr);
    jw_write_string(json, "rule", rule->name);
    jw_write_string(json, "severity", severity_names[cause->first->severity]);
    jw_write_string(json, "toolchain", cause->first->toolchain);
    jw_write_string(json, "help", finding_get_help(cause->first));
    jw_write_string(json, "summary", rule->summary);
    jw_write_string(json, "meaning", rule->meaning);
    jw_write_string(json, "breaks", rule->breaks);
    jw_write_string(json, "fix", rule->fix);
    write_impact(json, &cause->impact);
    jw_begin_array(json, "members");
    vec_each (member, &cause->files) {
        jw_begin_object(json, nullptr);
        write_file_index(writer, "file_index", member->file);
        write_impact(json, &member->impact);
        jw_begin_array(json, "findings");
        vec_each (finding, &member->findings)
            write_finding(json, *finding);
        jw_end_array(json);
        jw_end_object(json);
    }
    jw_end_array(json);
    jw_end_object(json);
}

static void write_causes(const DataWriter *writer)
{
    Causes causes = causes_rank(writer->report, (FileFilter){});
    jw_begin_array(writer->json, "causes");
    vec_each (cause, &causes)
        write_cause(writer, cause);
    jw_end_array(writer->json);
    causes_free(&causes);
}

static void write_packages(const DataWriter *writer)
{
    JsonWriter *json = writer->json;
    RankedPackages packages = packages_rank(writer->report, (FileFilter){});
    jw_begin_array(json, "packages");
    vec_each (package, &packages) {
        AUTO_FREE char *path = mem_printf("%.*s", (int)package->path_length, package->path);
        jw_begin_object(json, nullptr);
        jw_write_string(json, "path", path);
        write_impact(json, &package->impact);
        jw_begin_array(json, "members");
        vec_each (member, &package->files) {
            jw_begin_object(json, nullptr);
            write_file_index(writer, "file_index", member->file);
            write_impact(json, &member->impact);
            jw_end_object(json);
        }
        jw_end_array(json);
        jw_end_object(json);
    }
    jw_end_array(json);
    packages_free(&packages);
}

static void write_file(const DataWriter *writer, const CheckedFile *file)
{
    JsonWriter *json = writer->json;
    jw_begin_object(json, nullptr);
    jw_write_string(json, "path", file->lint.path);
    jw_write_string(json, "arch", file->lint.arch);
    jw_write_string(json, "build_id", file->lint.build_id);
    jw_write_string(json, "debug_file", file->lint.debug_file);
    jw_write_string(json, "error", file->lint.error);
    jw_write_number(json, "code_size", file->lint.code_size);
    jw_begin_array(json, "producers");
    vec_each (producer, &file->lint.producers)
        jw_write_string(json, nullptr, *producer);
    jw_end_array(json);
    jw_begin_array(json, "loaded_by");
    vec_each (path, &file->loaded_by)
        jw_write_string(json, nullptr, *path);
    jw_end_array(json);
    json_write_metrics(json, file->lint.coverage);
    jw_write_number(json, "undecided_count", file->lint.undecided_count);
    json_write_skipped(json, &file->lint);
    json_write_excused(json, &file->lint);

    MemoryStream text;
    FILE *out = memory_stream_open(&text);
    text_write_fix_result(out, file, writer->style);
    text_write_lookup_results(out, file, writer->style);
    if (writer->report->by_unit)
        text_write_units(out, file, writer->style);
    write_text_section(json, "text", &text);
    jw_end_object(json);
}

static void write_metric_table(JsonWriter *json)
{
    jw_begin_array(json, "metrics");
    for (const MetricInfo *metric = metric_table; metric < metric_table + COVERAGE_COUNT;
         metric++) {
        jw_begin_object(json, nullptr);
        jw_write_string(json, "name", metric->name);
        jw_write_string(json, "label", metric->label);
        jw_write_string(json, "group", metric_group_names[metric->group]);
        jw_write_string(json, "base", metric_table[metric->base].name);
        jw_end_object(json);
    }
    jw_end_array(json);
}

/* The first core of `group` represents all `count` of them. */
static void write_core_group(const DataWriter *writer, const GroupedCore *group, size_t count)
{
    JsonWriter *json = writer->json;
    jw_begin_object(json, nullptr);
    MemoryStream text;
    text_write_diagnosis(memory_stream_open(&text), group->core, writer->style);
    write_text_section(json, "diagnosis", &text);
    jw_begin_array(json, "file_indexes");
    for (size_t i = 0; i < count; i++)
        write_file_index(writer, nullptr, group[i].core->file);
    jw_end_array(json);
    jw_begin_array(json, "module_indexes");
    vec_each (module, &group->core->modules)
        write_file_index(writer, nullptr, *module);
    jw_end_array(json);
    jw_begin_array(json, "details");
    json_write_core(json, group->core);
    jw_end_array(json);
    jw_end_object(json);
}

static void write_cores(const DataWriter *writer)
{
    GroupedCores cores = {};
    group_cores(writer->report, writer->style.all, &cores);
    jw_begin_array(writer->json, "cores");
    for (size_t first = 0, end; first < cores.count; first = end) {
        end = vec_upper_bound(&cores, order, cores.items[first].order);
        write_core_group(writer, &cores.items[first], end - first);
    }
    jw_end_array(writer->json);
    vec_free(&cores);
}

static void write_profile_stack(JsonWriter *json, const ProfileStack *stack)
{
    jw_begin_object(json, nullptr);
    jw_write_number(json, "sample_count", stack->sample_count);
    jw_begin_array(json, "function_indexes");
    for (size_t i = stack->frame_count; i-- > 0;)
        jw_write_number(json, nullptr, stack->frames[i].function_index);
    jw_end_array(json);
    jw_begin_array(json, "repaired_depths");
    for (size_t i = stack->frame_count; i-- > 0;)
        if (stack->frames[i].is_repaired)
            jw_write_number(json, nullptr, stack->frame_count - 1 - i);
    jw_end_array(json);
    jw_end_object(json);
}

static void write_profile(JsonWriter *json, const CheckedProfile *profile)
{
    const ProfileSummary *summary = &profile->summary;
    jw_begin_object(json, nullptr);
    jw_write_string(json, "path", profile->file->lint.path);
    jw_write_number(json, "sample_count", summary->sample_count);
    jw_write_number(json, "broken_count", summary->broken_count);
    jw_write_number(json, "repaired_count", summary->repaired_count);
    jw_write_number(json, "truncated_count", summary->truncated_count);
    jw_write_number(json, "required_stack_size", summary->required_stack_size);
    jw_begin_array(json, "functions");
    vec_each (function, &summary->functions) {
        jw_begin_object(json, nullptr);
        jw_write_string(json, "name", function->name);
        jw_write_string(json, "module", function->module_path);
        jw_end_object(json);
    }
    jw_end_array(json);
    jw_begin_array(json, "breaks");
    vec_each (stack_break, &summary->breaks) {
        jw_begin_object(json, nullptr);
        jw_write_number(json, "function_index", stack_break->function_index);
        jw_write_address(json, "address", stack_break->address);
        jw_write_string(json, "message", profile_get_break_cause(stack_break).text);
        jw_write_number(json, "sample_count", stack_break->sample_count);
        jw_end_object(json);
    }
    jw_end_array(json);
    jw_begin_array(json, "stacks");
    vec_each (stack, &summary->stacks)
        write_profile_stack(json, stack);
    jw_end_array(json);
    jw_end_object(json);
}

static void write_summary(const DataWriter *writer, ExitStatus status)
{
    JsonWriter *json = writer->json;
    const Report *report = writer->report;
    const FindingCounts counts = report_count_findings(report);
    jw_write_number(json, "status", status);
    jw_write_string(json, "version", DWLINT_VERSION);
    jw_write_number(json, "excepted_count", counts.excepted);
    jw_write_number(json, "baselined_count", counts.baselined);
    jw_write_number(json, "resolved_count", report->resolved_count);
    jw_write_number(json, "ignored_file_count", report->ignored_file_count);
    jw_begin_array(json, "notices");
    vec_each (notice, &report->notices) {
        jw_begin_object(json, nullptr);
        jw_write_string(json, "kind", notice_get_name(notice->kind));
        jw_write_string(json, "severity", severity_names[notice_get_severity(notice->kind)]);
        jw_write_source(json, "source", (SourceLine){notice->path, notice->line});
        jw_write_string(json, "message", notice->message);
        jw_end_object(json);
    }
    jw_end_array(json);
    MemoryStream text;
    text_write_comparison(memory_stream_open(&text), report, writer->style);
    write_text_section(json, "comparison", &text);
}

ByteBuffer encode_report_data(const Report *report, TextStyle style, ExitStatus status)
{
    MemoryStream buffer;
    JsonWriter json = {.out = memory_stream_open(&buffer)};
    style.color = style.quiet = false;
    DataWriter writer = {.json = &json, .report = report, .style = style};
    vec_reserve(&writer.file_indexes, report->files.count + 1);
    for (size_t i = 0; i < report->files.count; i++)
        vec_push(&writer.file_indexes, {(uintptr_t)report->files.items[i], i});
    vec_sort_by(&writer.file_indexes, key);

    jw_begin_inline_object(&json, nullptr);
    write_summary(&writer, status);
    write_metric_table(&json);
    jw_begin_array(&json, "files");
    vec_each (file, &report->files)
        write_file(&writer, *file);
    jw_end_array(&json);
    write_causes(&writer);
    write_packages(&writer);
    write_cores(&writer);
    jw_begin_array(&json, "profiles");
    vec_each (profile, &report->profiles)
        write_profile(&json, *profile);
    jw_end_array(&json);
    jw_end_object(&json);
    vec_free(&writer.file_indexes);
    return payload_compress(&buffer);
}
