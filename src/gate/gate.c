#include "gate/gate.h"

#include "io/number.h"

static bool is_rule_for_input_kind(RuleId rule, const CheckedFile *file)
{
    if (file->is_profile)
        return rule == RULE_PROFILE_STACK_BROKEN || rule == RULE_CORE_MODULE_MISSING ||
               rule == RULE_CORE_MODULE_MISMATCH || rule == RULE_CORE_MODULE_UNVERIFIED;
    return rule != RULE_PROFILE_STACK_BROKEN &&
           rule_has_trait(rule, TRAIT_CORE_ONLY) == file->is_core;
}

static bool has_run_any_rule(const Report *report, const CheckedFile *file)
{
    if (file->entries.count > 0)
        return true;
    for (RuleId rule = 0; rule < RULE_COUNT; rule++)
        if (report->rules[rule].enabled && is_rule_for_input_kind(rule, file) &&
            (file->has_baseline_snapshot || rule != RULE_COVERAGE_DROPPED) &&
            (file->is_ir || !rule_has_trait(rule, TRAIT_IR_ONLY)) &&
            !file_report_is_rule_skipped(&file->lint, rule))
            return true;
    return false;
}

static void report_unchecked_files(Report *report)
{
    bool any_ran = false;
    const CheckedFile *first_skipped = nullptr;
    vec_each (file, &report->files) {
        if ((*file)->lint.error)
            report_add_notice(report, NOTICE_NOT_CHECKED, (*file)->lint.path, 0, "%s",
                              (*file)->lint.error);
        else if (has_run_any_rule(report, *file))
            any_ran = true;
        else if (!first_skipped)
            first_skipped = *file;
    }
    if (first_skipped && !any_ran)
        report_add_notice(report, NOTICE_NOT_CHECKED, first_skipped->lint.path, 0,
                          "nothing was checked, since no selected rule could run: %s",
                          first_skipped->lint.skipped.count
                              ? first_skipped->lint.skipped.items[0].reason
                              : "all of them require a core dump, a profile, LLVM IR or an older "
                                "build of the file");
}

/* Code may contain no calls, but that is known only if every function was analysed. */
static bool is_zero_total_valid(const FileReport *lint, CoverageId metric)
{
    const Coverage functions = lint->coverage[COVERAGE_DEBUG_INFO];
    if (metric == COVERAGE_FRAME_POINTER) /* it needs no debug info */
        return functions.total > 0;
    if (metric == COVERAGE_VARIABLES || metric == COVERAGE_PARAMETERS) /* code may have none */
        return functions.covered > 0;
    return metric == COVERAGE_CALLS && functions.total > 0 && functions.covered == functions.total;
}

/* As in a library of data: every executable byte is known, and none is in a counted function. */
static bool has_only_startup_code(const FileReport *lint)
{
    const Coverage explained = lint->coverage[COVERAGE_EXPLAINED];
    return lint->coverage[COVERAGE_DEBUG_INFO].total == 0 && explained.total > 0 &&
           explained.covered == explained.total;
}

/* For a `metric` with total 0, returns why it was not measured, or nullptr if there is nothing to
 * count. */
static const char *get_unmeasured_reason(const CheckedFile *file, CoverageId metric)
{
    const FileReport *lint = &file->lint;
    if (has_only_startup_code(lint))
        return nullptr;
    vec_each (skip, &lint->skipped)
        if (skip->rule == metric_table[metric].rule)
            return skip->reason;
    if (file->has_code && !is_zero_total_valid(lint, metric))
        return "the file has code, but none that this metric counts";
    return nullptr;
}

static void check_min_coverage(const GatePolicy *policy, Report *report, const CheckedFile *file,
                               CoverageId metric)
{
    const FileReport *lint = &file->lint;
    const uint32_t required = policy->min_coverage[metric].millipercent;
    const Coverage actual = lint->coverage[metric];
    const char *cause = actual.total == 0 ? get_unmeasured_reason(file, metric) : nullptr;
    if (cause) {
        report_add_notice(report, NOTICE_NOT_CHECKED, lint->path, 0,
                          "--min-coverage: %s could not be measured: %s", metric_table[metric].name,
                          cause);
    } else if ((long double)actual.covered * 100000 < (long double)actual.total * required) {
        const unsigned permille = coverage_to_permille(actual);
        report_add_notice(report, NOTICE_LOW_COVERAGE, lint->path, 0,
                          "coverage of %s is %u.%u%% (%s of %s), below the required %g%%",
                          metric_table[metric].name, permille / 10, permille % 10,
                          format_thousands(actual.covered).text,
                          format_thousands(actual.total).text, required / 1000.0);
    }
}

static bool has_notice(const Report *report, NoticeKind kind)
{
    vec_each (notice, &report->notices)
        if (notice->kind == kind)
            return true;
    return false;
}

static bool has_lookup_result(const Report *report, const char *query)
{
    vec_each (file, &report->files)
        vec_each (result, &(*file)->lookup_results)
            if (result->query == query)
                return true;
    return false;
}

static void report_failed_lookup(Report *report)
{
    if (has_notice(report, NOTICE_NOT_CHECKED))
        return;
    if (report->files.count == 1 && report->files.items[0]->is_ir) {
        report_add_notice(report, NOTICE_NOT_CHECKED, report->first_path, 0,
                          "--at does not support LLVM IR: check the compiled file");
        return;
    }
    for (const char *const *query = report->lookup_query; *query; query++)
        if (!has_lookup_result(report, *query))
            report_add_notice(report, NOTICE_NOT_CHECKED, report->first_path, 0,
                              "--at: '%s' is neither a function nor an address in this file",
                              *query);
}

void gate_add_notices(const GatePolicy *policy, Report *report)
{
    report_unchecked_files(report);
    if (report->lookup_query) {
        report_failed_lookup(report);
        return;
    }
    /* An apparently unused exception may apply to the file that could not be checked. */
    if (!has_notice(report, NOTICE_NOT_CHECKED))
        exceptions_report_unused(&policy->exceptions, policy->exceptions_file, report);
    vec_each (file, &report->files)
        for (CoverageId metric = 0; metric < COVERAGE_COUNT; metric++)
            if (policy->min_coverage[metric].is_set && !(*file)->lint.error)
                check_min_coverage(policy, report, *file, metric);
}

ExitStatus gate_get_exit_status(const GatePolicy *policy, const Report *report)
{
    if (has_notice(report, NOTICE_NOT_CHECKED))
        return STATUS_ERROR;
    if (has_notice(report, NOTICE_LOW_COVERAGE))
        return STATUS_FAILED;
    /* A first baseline accepts every finding. */
    if (policy->write_baseline && !report->baseline)
        return STATUS_PASSED;
    const FindingCounts counts = report_count_findings(report);
    for (Severity severity = policy->fail_on; severity < SEVERITY_COUNT; severity++)
        if (counts.reported[severity] > 0)
            return STATUS_FAILED;
    return STATUS_PASSED;
}
