/* The options that control the rules. */
#pragma once

#include "base/vec.h"
#include "findings/coverage.h"

typedef struct {
    bool enabled;
    Severity severity;
    bool is_explicit; /* --select or --enable gave its exact name, not a glob */
    bool is_excluded; /* --ignore matches it, or --select does not */
} RuleSetting;

/* Maps the compile-time source directory `from` to the local directory `to`. */
typedef struct {
    const char *from, *to;
} SourceMapping;

typedef struct {
    RuleSetting rules[RULE_COUNT];
    /* All metrics are counted. For these, the report also records why one could not be measured. */
    bool required_metrics[COVERAGE_COUNT];
    bool collects_metric_details; /* also count the metrics per unit and per function */
    bool needs_whole_sections;    /* as libdw does, so streaming would decompress them twice */
    bool streams_small_sections;  /* lets fuzzers reach the reader of large, compressed ones */
    bool
        checks_only_shipped_sources; /* source-missing is on only because the inputs have sources */
    unsigned jobs;
    VEC(SourceMapping) source_map;
    struct {
        RuleId rule;
        const char *message; /* or nullptr */
    } caller_finding;        /* a file-level finding that the caller supplies */
} LintOptions;
