#include "debug/debug_checks.h"
#include "lint_internal.h"

#include "base/parallel.h"

constexpr uint64_t MIN_STREAMED_MIB = 32;

static void set_file_info(FileReport *report, const Binary *binary)
{
    Arena *text = &report->arena;
    report->arch = arena_strdup(text, binary->image->arch->name);
    if (binary->image->build_id.size > 0) {
        AUTO_FREE char *id = build_id_format(binary->image->build_id);
        report->build_id = arena_strdup(text, id);
    }
    if (binary->debug_file.image)
        report->debug_file = arena_strdup(text, binary->debug_file.image->path);
}

static bool reject_if_over_budget(Lint *lint)
{
    if (!lint->model.debug || !budget_is_exhausted(&lint->model.debug->budget))
        return false;
    lint->sink.limit_error = "parsing takes more than 2 entries for each byte of DWARF, because "
                             "DIEs or units share lists, tables or strings";
    return true;
}

static uint64_t get_min_streamed_size(const LintOptions *options)
{
    return options->needs_whole_sections     ? UINT64_MAX
           : options->streams_small_sections ? 0
                                             : MIN_STREAMED_MIB << 20;
}

static void discard_findings(void *context)
{
    Lint *lint = context;
    sink_clear_findings(&lint->sink);
}

typedef void RuleGroupCheck(Lint *lint);

static void visit_calls(void *context, const Function *function, const Calls *calls)
{
    CallCheck *check = context;
    check_calls(check, function, calls);
    check_landing_pads(check->lint, function, calls);
}

static void check_machine_code(Lint *lint)
{
    CallCheck check = {.lint = lint, .lock = PTHREAD_MUTEX_INITIALIZER};
    check_code(lint, visit_calls, &check);
    report_callee_mismatches(&check);
}

/* Unmapping a large file takes milliseconds, so it runs in parallel with other work. A released
 * page is faulted in again on access. */
static void release_pages(void *context)
{
    const DebugModel *debug = ((const Lint *)context)->model.debug;
    for (DebugSectionId id = 0; debug && id < DEBUG_SECTION_COUNT; id++)
        if (debug->main.file.sections[id].bytes.data)
            image_evict_pages(debug->main.file.image, debug->main.file.sections[id].bytes);
}

/* No other rule group reads all function names, which are scattered over .debug_str. */
static void check_symbols_and_release(Lint *lint)
{
    check_symbols(lint);
    release_pages(lint);
}

/* The groups only read the model, so they run in parallel. The slowest are listed first. */
static const struct {
    RuleGroupCheck *check;
    bool needs_dwarf;
} rule_groups[] = {
    {check_machine_code, false},
    {check_symbols_and_release, false},
    {check_indexes, true},
    {check_unwind, false},
    {check_lines, true},
    {check_aranges, true},
    {check_units, true},
    {check_sources, true},
    {check_out_of_range_subprograms, true},
    {check_static_variables, true},
    {check_structure, true},
    {check_debug_files, false},
    {check_libdw, false},
    {check_segments, false},
    {count_variable_metrics, true},
    {check_line_scopes, true},
    {check_out_of_range_call_sites, true},
};

static void run_rule_group(void *context, size_t index, unsigned worker)
{
    (void)worker;
    Lint *lint = context;
    if (lint->model.debug || !rule_groups[index].needs_dwarf)
        rule_groups[index].check(lint);
}

static void run_rules(Lint *lint)
{
    if (lint->model.binary->image->type == ET_REL)
        lint_skip_rules(lint, NEEDS_LINKED, "an object file is not linked yet");
    if (!lint->model.debug)
        lint_skip_rules(lint, NEEDS_UNITS, "there is no debug info");
    parallel_for(lint->sink.options->jobs, COUNT_OF(rule_groups), run_rule_group, lint);
}

static void finish_findings(void *context)
{
    Lint *lint = context;
    sink_finish(&lint->sink);
    lint_resolve_locations(lint);
    lint_attribute_findings(lint);
}

Lint *lint_run(const Binary *binary, const LintOptions *options, FileReport *report)
{
    return lint_run_observed(binary, options, report, (CodeObserver){});
}

Lint *lint_run_observed(const Binary *binary, const LintOptions *options, FileReport *report,
                        CodeObserver observer)
{
    Lint *lint = mem_alloc(1, sizeof *lint);
    lint->code_observer = observer;
    sink_init(&lint->sink, options, report);
    set_file_info(report, binary);

    model_build(&lint->model, binary, options->jobs, get_min_streamed_size(options),
                (ScopeObserver){check_scopes, discard_findings, lint});
    if (options->caller_finding.message)
        sink_emit(&lint->sink, &(Finding){.rule = options->caller_finding.rule}, "%s",
                  options->caller_finding.message);

    const char *io_error = binary_get_io_error(binary);
    if (io_error) {
        sink_reject_file(&lint->sink, io_error);
    } else if (!reject_if_over_budget(lint)) {
        if (options->collects_metric_details)
            lint_begin_metric_details(lint);
        run_rules(lint);
        reject_if_over_budget(lint);
    }
    parallel_run_steps(options->jobs,
                       (ParallelStep[]){{finish_findings, lint}, {release_pages, lint}}, 2);
    if (io_error)
        report->error = arena_strdup(&report->arena, io_error);
    lint_finish_metric_details(lint);
    return lint;
}

void lint_move_report(Lint *lint, FileReport *target)
{
    FileReport *report = lint->sink.report;
    arena_merge(&report->arena, &target->arena);
    report->path = target->path;
    *target = *report;
    *report = (FileReport){};
    lint->sink.report = target;
}

void lint_free(Lint *lint)
{
    model_deinit(&lint->model);
    free(lint);
}
