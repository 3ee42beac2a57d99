/* Whether a run passes. */
#pragma once

#include "gate/exceptions.h"
#include "gate/regressions.h"

/* As a value of fail_on: above every severity. */
constexpr Severity FAIL_NEVER = SEVERITY_COUNT;

typedef struct {
    bool is_set;
    uint32_t millipercent;
} MinCoverage;

/* The pass criteria of a run. A path that was not given is nullptr. */
typedef struct {
    Severity fail_on;
    MinCoverage min_coverage[COVERAGE_COUNT];
    MaxDrop max_drop[COVERAGE_COUNT];
    const char *baseline;
    VEC(const char *) compare;  /* the paths of the older build, which is used as the baseline */
    const char *write_baseline; /* without an older baseline, findings do not fail the run */
    GateExceptions exceptions;
    const char *exceptions_file;
} GatePolicy;

typedef enum {
    STATUS_PASSED,
    STATUS_FAILED,
    STATUS_ERROR, /* an input was not checked, or an output was not written */
} ExitStatus;

/* Adds a notice for each unchecked input, metric below --min-coverage and unused exception. */
void gate_add_notices(const GatePolicy *policy, Report *report);

/* The exit status, after gate_add_notices. */
ExitStatus gate_get_exit_status(const GatePolicy *policy, const Report *report);
