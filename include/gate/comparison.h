/* The differences between two builds, for --compare. */
#pragma once

#include "gate/snapshot.h"
#include "query/variable_coverage.h"

constexpr size_t RANKING_COUNT = 4;
constexpr size_t MAX_RANKED_FUNCTIONS = 10;
constexpr size_t MAX_LOST_VARIABLES = 8;

/* The metrics that functions are ranked by: lines, variables, parameters and inlined. */
extern const CoverageId ranked_metrics[RANKING_COUNT];

typedef struct {
    const char *name;
    Coverage before, after; /* `after` is zero if the variable has no DIE any more */
    uint64_t lost_bytes;
} VariableRegression;

/* Filled in two steps, since the two builds are never open at the same time. */
typedef struct {
    uint64_t addresses[2]; /* of the function, in the older and the newer model */
    VariableCoverages current;
    VariableRegression items[MAX_LOST_VARIABLES]; /* the largest loss first */
    size_t count;
} LostVariables;

typedef struct {
    const char *path;     /* of the newer file */
    const char *function; /* demangled */
    Coverage before, after;
    uint64_t lost_bytes;      /* the decrease in its coverage ratio, times `before.total` */
    LostVariables *variables; /* for `variables` and `parameters`, if the function is unique */
} FunctionRegression;

typedef struct {
    FunctionRegression items[MAX_RANKED_FUNCTIONS]; /* the largest loss first */
    size_t count;
} RegressionRanking;

/* For one file, or the sum over a run. The zero value is the empty sum. */
typedef struct {
    size_t file_count;
    const char *old_path; /* for one file, the path of the older one */
    Coverage before[COVERAGE_COUNT], after[COVERAGE_COUNT];
    RegressionRanking rankings[RANKING_COUNT];
} BuildComparison;

/* The caller frees the result. `report` owns its strings, and `current` must be its snapshot. */
[[nodiscard]] BuildComparison *comparison_new(const MetricSnapshot *before,
                                              const MetricSnapshot *current, FileReport *report);
void comparison_add(BuildComparison *sum, const BuildComparison *addend);

/* Whether the two steps below have anything to do. */
bool comparison_has_lost_variables(const BuildComparison *comparison);
/* Measures the variables of the ranked functions in the newer build. `arena` owns the results. */
void comparison_measure_variables(BuildComparison *comparison, const Model *model, Arena *arena);
/* Then fills in LostVariables.items from the older build. */
void comparison_name_lost_variables(BuildComparison *comparison, const Model *old_model,
                                    Arena *arena);
