/* The coverage metrics. */
#pragma once

#include "findings/rule.h"

#include <stdint.h>

typedef enum {
#define METRIC(id, ...) COVERAGE_##id,
#include "findings/metrics.def"
#undef METRIC
    COVERAGE_COUNT,
} CoverageId;

/* Each has a line in the text summary. */
typedef enum {
    GROUP_DEBUG_INFO,
    GROUP_UNWINDING,
    GROUP_CODE,
    METRIC_GROUP_COUNT,
} MetricGroup;

typedef enum {
    GOAL_FULL, /* anything below 100% is a defect */
    GOAL_HIGH, /* higher is better, but optimised code never reaches 100% */
    GOAL_NONE, /* informational: reflects a build option */
} MetricGoal;

typedef struct {
    const char *name;  /* in JSON and in options */
    const char *label; /* in the text summary, after the name of its group */
    RuleId rule; /* has the same requirements, so its skip reason also applies to the metric */
    MetricGroup group;
    const char *column; /* its heading in the table of --by-unit */
    MetricGoal goal;
    CoverageId base; /* it is measured only in the functions that this metric covers; or itself */
} MetricInfo;

extern const MetricInfo metric_table[COVERAGE_COUNT];

typedef struct {
    uint64_t covered, total;
} Coverage;

/* Adds each metric of `addend` to `sum`. */
void coverage_add_all(Coverage sum[COVERAGE_COUNT], const Coverage addend[COVERAGE_COUNT]);

/* Returns tenths of a percent, rounded down so that only full coverage is 100%. */
unsigned coverage_to_permille(Coverage coverage);
