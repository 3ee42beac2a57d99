/* Classifies the functions that two builds share by whether an edit can explain their metrics. */
#pragma once

#include "gate/snapshot.h"

typedef enum {
    CHANGE_NONE,   /* apparently the same code */
    CHANGE_FLAGS,  /* other code, and its source has other compiler flags */
    CHANGE_EDITED, /* other code, and no known change of flags */
    CHANGE_KIND_COUNT,
} ChangeKind;

/* How a source's compiler flags compare in the two builds. */
typedef enum {
    FLAGS_UNKNOWN,
    FLAGS_EQUAL,
    FLAGS_CHANGED,
} FlagsChange;

/* Sums over functions. A metric omits those for which one of the builds does not measure it. */
typedef struct {
    uint64_t size; /* in the older build */
    Coverage before[COVERAGE_COUNT], after[COVERAGE_COUNT];
} FunctionGroup;

typedef struct {
    FunctionGroup unchanged; /* its functions with CHANGE_NONE */
    bool has_changed_function;
    FlagsChange flags;
} SourceChanges;

typedef struct {
    FunctionGroup groups[CHANGE_KIND_COUNT];
    SourceChanges *sources;               /* parallel to the current snapshot's `sources` */
    size_t zeroed_counts[COVERAGE_COUNT]; /* functions whose covered amount fell to 0 */
} FunctionChanges;

/* Fills `changes`, whose `sources` the caller has allocated and whose `flags` it has set. */
void function_changes_compute(FunctionChanges *changes, const MetricSnapshot *before,
                              const MetricSnapshot *current);
FunctionGroup function_groups_sum(const FunctionGroup groups[CHANGE_KIND_COUNT]);
