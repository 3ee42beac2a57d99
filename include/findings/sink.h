/*
 * Collects the findings of one file of any kind into a FileReport. Between sink_init and
 * sink_finish every function is thread-safe, and the result is independent of the call order.
 */
#pragma once

#include "findings/finding.h"
#include "findings/options.h"

#include <pthread.h>

constexpr int MAX_FINDINGS_PER_RULE = 1'000'000;

typedef struct {
    const LintOptions *options;
    FileReport *report;

    /* Threads update different metrics concurrently, so each is padded to a cache line. */
    struct {
        Coverage sum;
        char padding[64 - sizeof(Coverage)];
    } metrics[COVERAGE_COUNT];

    pthread_mutex_t lock; /* guards the report and the members below */
    size_t finding_counts[RULE_COUNT];
    const char *skip_reasons[RULE_COUNT];
    const char *limit_error; /* names the limit that the input exceeds; or nullptr */
    /* Keyed by pointer, so each `related_symbol` must stay valid until sink_finish. */
    void *related_symbols;
} FindingSink;

/* The options and the initialised report must outlive the sink. */
void sink_init(FindingSink *sink, const LintOptions *options, FileReport *report);

static inline bool sink_is_rule_enabled(const FindingSink *sink, RuleId rule)
{
    return sink->options->rules[rule].enabled;
}

/*
 * Adds a deep copy of `prototype`, with the formatted message and the rule's configured severity.
 * Only `prototype->rule` is required. Does nothing if that rule is disabled.
 */
PRINTF(3, 4) void sink_emit(FindingSink *sink, const Finding *prototype, const char *format, ...);
PRINTF(3, 0)
void sink_vemit(FindingSink *sink, const Finding *prototype, const char *format, va_list args);

/* Discards all findings emitted so far. */
void sink_clear_findings(FindingSink *sink);

/* Lists `rule` as skipped, if it is enabled or is the rule of a required metric. */
void sink_skip_rule(FindingSink *sink, RuleId rule, const char *reason);

/* Adds to the excuse with the same rule and id, if the rule is enabled. */
void sink_add_excuse(FindingSink *sink, const Excuse *excuse);

/* Undecided functions are counted regardless of which rules are enabled. */
void sink_add_undecided(FindingSink *sink, uint64_t function_count);

/* Rejects the file because it exceeds the limit that `limit_error` describes. */
void sink_reject_file(FindingSink *sink, const char *limit_error);

/* Adds `amount` to `covered` and `total` of `metric`. */
void sink_add_coverage(FindingSink *sink, CoverageId metric, Coverage amount);

/* As sink_add_coverage, and also adds to `function_index` in the MetricDetails, if it exists. */
void sink_add_function_coverage(FindingSink *sink, CoverageId metric, size_t function_index,
                                Coverage amount);

/* Sorts the report; after sink_reject_file, leaves only its error. Nothing can be added afterwards.
 */
void sink_finish(FindingSink *sink);
