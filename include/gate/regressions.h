/* The rule coverage-dropped: a file's coverage regressions since an older build. */
#pragma once

#include "findings/options.h"
#include "gate/snapshot.h"

/* The maximum allowed decrease of a metric. */
typedef struct {
    bool is_set; /* by the user, which disables the tolerance for source edits */
    uint32_t millipoints;
} MaxDrop;

/* Adds findings and excuses to the finished `report`. `current` must be its snapshot. */
void check_regressions(const MetricSnapshot *before, const MetricSnapshot *current,
                       const MaxDrop limits[COVERAGE_COUNT], const LintOptions *options,
                       FileReport *report);
