#include "findings/sink.h"

#include "../testing.h"

static void copies_and_sorts_findings_without_a_model(void **state)
{
    (void)state;
    const LintOptions options = {
        .rules[RULE_CALL_NO_LINE] = {.enabled = true, .severity = SEVERITY_ERROR}};
    FileReport report;
    file_report_init(&report, "a.ll");
    FindingSink sink;
    sink_init(&sink, &options, &report);
    char symbol[] = "g";
    sink_emit(&sink, &(Finding){.rule = RULE_CALL_NO_LINE, .symbol = symbol}, "lost");
    symbol[0] = 'f';
    sink_emit(&sink, &(Finding){.rule = RULE_CALL_NO_LINE, .symbol = symbol}, "lost");
    sink_emit(&sink, &(Finding){.rule = RULE_LINE_GAP}, "disabled rule");
    sink_finish(&sink);
    assert_int_equal(report.findings.count, 2);
    assert_string_equal(report.findings.items[0].symbol, "f");
    assert_string_equal(report.findings.items[1].symbol, "g");
    assert_int_equal(report.findings.items[0].severity, SEVERITY_ERROR);
    file_report_deinit(&report);
}

static void required_metric_records_skip_without_enabling_rule(void **state)
{
    (void)state;
    const LintOptions options = {.required_metrics[COVERAGE_CALLS] = true};
    FileReport report;
    file_report_init(&report, "a");
    FindingSink sink;
    sink_init(&sink, &options, &report);
    sink_emit(&sink, &(Finding){.rule = RULE_CALL_NO_LINE}, "lost");
    sink_skip_rule(&sink, RULE_CALL_NO_LINE, "no decoder");
    sink_skip_rule(&sink, RULE_LINE_GAP, "no lines");
    sink_finish(&sink);
    assert_int_equal(report.findings.count, 0);
    assert_int_equal(report.skipped.count, 1);
    assert_true(file_report_is_rule_skipped(&report, RULE_CALL_NO_LINE));
    file_report_deinit(&report);
}

static void excuses_are_summed_by_rule_and_id(void **state)
{
    (void)state;
    const LintOptions options = {
        .rules[RULE_LINE_OVERLAP] = {.enabled = true, .severity = SEVERITY_WARNING}};
    FileReport report;
    file_report_init(&report, "a");
    FindingSink sink;
    sink_init(&sink, &options, &report);
    sink_add_excuse(
        &sink, &(Excuse){RULE_LINE_OVERLAP, EXCUSE_OVERLAP_IN_PADDING, 2, .first_range = {32, 40}});
    sink_add_excuse(&sink, &(Excuse){RULE_LINE_OVERLAP, EXCUSE_REORDERED_THUNK, .count = 1});
    sink_add_excuse(
        &sink, &(Excuse){RULE_LINE_OVERLAP, EXCUSE_OVERLAP_IN_PADDING, 1, .first_range = {8, 16}});
    sink_add_excuse(&sink, &(Excuse){RULE_CALL_IN_PROLOGUE, EXCUSE_PROLOGUE_HOOK, .count = 1});
    sink_finish(&sink);
    assert_int_equal(report.excused.count, 2);
    assert_int_equal(report.excused.items[1].id, EXCUSE_OVERLAP_IN_PADDING);
    assert_int_equal(report.excused.items[1].count, 3);
    assert_int_equal(report.excused.items[1].first_range.start, 8);
    file_report_deinit(&report);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(copies_and_sorts_findings_without_a_model),
        cmocka_unit_test(required_metric_records_skip_without_enabling_rule),
        cmocka_unit_test(excuses_are_summed_by_rule_and_id),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
