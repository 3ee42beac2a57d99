#include "cli/check_file.h"

#include "findings/demangling.h"
#include "gate/identity.h"
#include "gate/selection.h"
#include "input/shipped_sources.h"
#include "query/evidence.h"
#include "repair/prediction.h"
#include "report/html.h"
#include "rules/ir.h"

/* Only text says which findings --fix repairs. Other reports and the log's summary may embed it. */
static bool may_print_text(const Options *options)
{
    return (options->format != FORMAT_JSON && options->format != FORMAT_SARIF) ||
           options->output_path || options->reports.count > 0;
}

static void create_entries(const Checker *checker, CheckedFile *file)
{
    checked_file_create_entries(file);
    exceptions_apply(&checker->options->gate.exceptions, file);
    const GatePolicy *gate = &checker->options->gate;
    const bool needs_baseline = gate->baseline || gate->write_baseline || gate->compare.count > 0;
    if (needs_baseline || checker->options->has_structured_report)
        assign_entry_identities(file);
    if (needs_baseline)
        assign_entry_callees(file);
}

static FindingSelection get_selection(const Checker *checker, const CheckedFile *file)
{
    /* A baseline that is applied later may suppress the first findings, so any other may be shown.
     */
    if (checker->baseline && !file->baseline_applied)
        return SELECT_REPORTED;
    const Options *options = checker->options;
    return options->has_structured_report || options->all || options->fix_diff ? SELECT_REPORTED
                                                                               : SELECT_EXCERPT;
}

static void describe_functions(const Options *options, const CheckedFile *file, Lint *lint)
{
    const MetricDetails *breakdown = &file->lint.metric_details;
    FunctionMetricsList shown = {};
    vec_each (result, &file->lookup_results) {
        FunctionMetrics *function = metric_details_find_function(breakdown, result->range.start);
        if (function)
            vec_push(&shown, function);
    }
    if (options->by_unit && !options->at)
        vec_each (function, &breakdown->functions)
            if (options->all || function->line_zero_size > 0)
                vec_push(&shown, function);
    lint_symbolize_functions(lint, &shown);
    vec_free(&shown);
}

static void describe_shown_findings(const Checker *checker, CheckedFile *file, Lint *lint)
{
    FindingList shown = {};
    select_findings(file, get_selection(checker, file), &shown);
    if (shown.count > 0)
        lint_symbolize_findings(lint, shown.items, shown.count);
    const Options *options = checker->options;
    if (options->has_html_report && !options->show_code)
        html_limit_listings(&shown);
    if (options->has_html_report || options->show_code)
        evidence_add(lint_get_model(lint), checker->llvm, &shown, &file->lint.arena);
    if (options->has_html_report && !file->lint.error)
        file->address_map = html_encode_address_map(lint_get_model(lint));
    vec_free(&shown);
    describe_functions(options, file, lint);
}

static void record_external_file(const Input *input, const Image *image, CheckedFile *file)
{
    if (image && !input_list_has_image(input, image))
        vec_push(&file->external_debug_files, arena_strdup(&file->lint.arena, image->path));
}

/* Snapshots are retained for --write-baseline, and for the in-memory baseline of --compare. */
static bool is_snapshot_retained(const Checker *checker)
{
    const GatePolicy *gate = &checker->options->gate;
    return gate->write_baseline || (gate->compare.count > 0 && !checker->baseline);
}

static bool has_baseline_snapshots(const Checker *checker)
{
    return checker->baseline && baseline_has_snapshots(checker->baseline);
}

static bool needs_snapshot(const Checker *checker)
{
    return is_snapshot_retained(checker) || has_baseline_snapshots(checker);
}

/* Several renamed files may match one file of the baseline, so they are applied sequentially. */
static void apply_baseline_unless_renamed(const Checker *checker, CheckedFile *file)
{
    if (strcmp(file->baseline_name, file->name) == 0)
        baseline_apply(checker->baseline, file);
}

static void compare_with_baseline(const Checker *checker, const MetricSnapshot *snapshot,
                                  CheckedFile *file)
{
    const Options *options = checker->options;
    const MetricSnapshot *old_snapshot = baseline_match_file(checker->baseline, snapshot, file);
    if (!old_snapshot || options->at)
        return;
    file->has_baseline_snapshot = true;
    check_regressions(old_snapshot, snapshot, options->gate.max_drop, &options->lint, &file->lint);
    if (options->gate.compare.count > 0)
        file->comparison = comparison_new(old_snapshot, snapshot, &file->lint);
}

static void take_snapshot(const Checker *checker, CheckedFile *file)
{
    MetricSnapshot *snapshot = snapshot_from_report(&file->lint, file->name);
    if (has_baseline_snapshots(checker))
        compare_with_baseline(checker, snapshot, file);
    if (is_snapshot_retained(checker))
        file->snapshot = snapshot;
    else
        snapshot_free(snapshot);
    if (!checker->options->lint.collects_metric_details)
        metric_details_deinit(&file->lint.metric_details);
}

/* Checking a small file takes less time than starting a second thread. */
static bool is_large_enough_for_threads(const Binary *binary)
{
    constexpr uint64_t MIN_PARALLEL_SIZE = 256 << 10;
    return binary->image->file_size +
               (binary->debug_file.image ? binary->debug_file.image->file_size : 0) >=
           MIN_PARALLEL_SIZE;
}

/* May replace `*binary` with the repaired file. Returns nullptr if the repair fails. */
static Lint *run_rules(const Options *options, const LintOptions *lint_options, const Input *input,
                       CheckedFile *file, Binary **binary)
{
    if (options->fix && !input->is_dependency) {
        const FixOptions fix_options = {.output_path = options->fix_output_path,
                                        .input_paths = options->paths.items,
                                        .input_path_count = options->paths.count,
                                        .search = &options->search,
                                        .lint = lint_options};
        return fix_input(input, &fix_options, binary, &file->lint, &file->fix_result);
    }
    return may_print_text(options)
               ? lint_and_predict_repairs(input, *binary, lint_options, &file->lint,
                                          &file->is_repairable_estimated)
               : lint_run(*binary, lint_options, &file->lint);
}

/* Among shipped sources, the result of source-missing does not depend on the host. */
static void enable_shipped_source_check(LintOptions *options)
{
    RuleSetting *setting = &options->rules[RULE_SOURCE_MISSING];
    if (!setting->enabled && !setting->is_excluded)
        setting->enabled = options->checks_only_shipped_sources = true;
}

void check_binary(const Checker *checker, const Input *input, CheckedFile *file, unsigned jobs,
                  bool apply_baseline)
{
    AUTO_FREE char *error = nullptr;
    Binary *binary = input_open(input, &checker->options->search, &error);
    if (!binary) {
        file->lint.error = arena_strdup(&file->lint.arena, error);
        return;
    }
    LintOptions options = checker->options->lint;
    options.jobs = is_large_enough_for_threads(binary) ? jobs : 1;
    if (input->is_dependency)
        options.rules[RULE_DEBUG_INFO_MISSING].severity = SEVERITY_NOTE;
    options.collects_metric_details |= needs_snapshot(checker);
    if (binary->dwarf && binary_has_shipped_sources(binary))
        enable_shipped_source_check(&options);
    Lint *lint = run_rules(checker->options, &options, input, file, &binary);
    if (!lint) {
        binary_close(binary);
        return;
    }
    file->has_code = image_describes_code(binary->image);
    record_external_file(input, binary->debug_file.image, file);
    record_external_file(input, binary->supplement.image, file);
    if (needs_snapshot(checker) && !file->lint.error)
        take_snapshot(checker, file);
    if (file->comparison)
        comparison_measure_variables(file->comparison, lint_get_model(lint), &file->lint.arena);
    create_entries(checker, file);
    if (apply_baseline)
        apply_baseline_unless_renamed(checker, file);
    if (checker->options->at) {
        query_lookup(checker->options->at, lint_get_model(lint), &file->lookup_results);
        checked_file_filter_by_lookup(file);
    }
    describe_shown_findings(checker, file, lint);
    lint_free(lint);
    binary_close(binary);
}

void check_ir(const Checker *checker, const Input *input, CheckedFile *file, bool apply_baseline)
{
    IrModule module;
    AUTO_FREE char *error = input_read_ir(input, &module);
    file->is_ir = true;
    file->has_code = ir_has_code(&module);
    if (error)
        file->lint.error = arena_strdup(&file->lint.arena, error);
    else
        lint_ir_module(&module, &checker->options->lint, &file->lint);
    ir_module_deinit(&module);
    if (error)
        return;
    if (needs_snapshot(checker) && !file->lint.error)
        take_snapshot(checker, file);
    /* The reports have no table of units for LLVM IR. */
    metric_details_deinit(&file->lint.metric_details);
    create_entries(checker, file);
    if (apply_baseline)
        apply_baseline_unless_renamed(checker, file);
    if (checker->options->at)
        checked_file_filter_by_lookup(file);
    FindingList shown = {};
    select_findings(file, get_selection(checker, file), &shown);
    findings_demangle(shown.items, shown.count, 1, &file->lint.arena);
    vec_free(&shown);
}

void finish_core_file(const Checker *checker, const Modules *modules, const Module *module,
                      CheckedFile *file, Lint *lint)
{
    create_entries(checker, file);
    if (checker->options->at) {
        query_lookup_in_core(checker->options->at, modules, module,
                             lint ? lint_get_model(lint) : nullptr, &file->lookup_results);
        checked_file_filter_by_lookup(file);
    }
    if (lint)
        describe_shown_findings(checker, file, lint);
}

/* A profile's modules are not linted: the samples show which of their tables matter. */
static void check_profile_modules(const Checker *checker, const Modules *modules,
                                  CheckedProfile *profile)
{
    for (size_t i = 0; i < profile->summary.module_sample_counts.count; i++) {
        const Module *module = &modules->list.items[i];
        const uint64_t sample_count = profile->summary.module_sample_counts.items[i];
        if (sample_count == 0 || !profile_has_module_problem(module))
            continue;
        CheckedFile *file = checked_file_new(module->path);
        file->is_module = file->is_core = file->is_profile = true;
        assign_file_name(file, module->member_offsets);
        profile_lint_module(module, sample_count, &checker->options->lint, &file->lint);
        create_entries(checker, file);
        vec_push(&profile->modules, file);
    }
}

static const char *get_profile_error(const ProfileReader *reader, const ProfileSummary *summary)
{
    if (profile_get_error(reader) || summary->sample_count > 0)
        return profile_get_error(reader);
    return summary->stackless_count ? "nothing to check: no sample has a user stack; record with "
                                      "--call-graph dwarf or -g"
                                    : "nothing to check: the profile has no samples";
}

CheckedProfile *check_profile(const Checker *checker, const Input *input, CheckedFile *file)
{
    const Options *options = checker->options;
    file->is_core = file->is_profile = true;
    if (options->at) {
        file->lint.error = "--at does not support profiles: check the module";
        return nullptr;
    }
    AUTO_FREE char *error = nullptr;
    ProfileReader *reader =
        profile_open(input_get_file_path(input), input_get_list(input), &options->search, &error);
    if (!reader) {
        file->lint.error = arena_strdup(&file->lint.arena, error);
        return nullptr;
    }
    CheckedProfile *profile = mem_alloc(1, sizeof *profile);
    profile->file = file;
    profile_summarize(reader, &profile->summary);
    profile->lost_count = profile_get_lost_count(reader);
    profile_lint_stacks(&profile->summary, &options->lint, &file->lint);
    create_entries(checker, file);
    check_profile_modules(checker, profile_get_modules(reader), profile);
    if (!file->lint.error)
        file->lint.error =
            arena_strdup(&file->lint.arena, get_profile_error(reader, &profile->summary));
    profile_close(reader);
    return profile;
}
