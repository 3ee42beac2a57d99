/* A file's metrics under normalised names, which a later build is compared with. */
#pragma once

#include "findings/finding.h"

/* A property of a source file's code that depends on its compiler flags. */
typedef enum {
    FEATURE_DEBUG_INFO,
    FEATURE_RUNTIME_UNWIND,
    FEATURE_FRAME_POINTER,
    FEATURE_VARIABLES, /* the locations of locals and parameters */
    FEATURE_COUNT,
} BuildFeature;

/* The metric that measures each feature, and supplies its name. */
extern const CoverageId feature_metrics[FEATURE_COUNT];

constexpr size_t MAX_ANCHOR_SYMBOLS = 3;

typedef struct {
    const char *name;  /* from normalize_unit_name; not unique */
    const char *flags; /* the code generation flags in DW_AT_producer; nullptr if unknown */
    /* False if `flags` is empty, or is that of an LTO link. A baseline does not store it. */
    bool has_complete_flags;
    const char *compiler; /* its name and version; nullptr if unknown, as in a baseline */
    bool has_feature[FEATURE_COUNT];
    uint64_t size; /* of its code that has debug info */
    /* Functions that no other source defines. They identify a source that was renamed or lost its
     * name. */
    const char *anchor_symbols[MAX_ANCHOR_SYMBOLS];
    size_t anchor_count;
    Coverage feature_coverage[FEATURE_COUNT]; /* a baseline stores only FEATURE_VARIABLES */
} SourceSnapshot;

/* All fragments and clones of a function, merged with other functions of the same name. */
typedef struct {
    uint64_t key;                 /* the hash of `name` */
    const char *name;             /* nullptr if read from a baseline */
    uint64_t size;                /* in bytes; for LLVM IR, in calls */
    uint64_t address;             /* in the model; a baseline does not store it */
    const SourceSnapshot *source; /* nullptr if that is unknown */
    bool has_duplicate_name;      /* in other sources */
    Linkage linkage;
    Coverage coverage[COVERAGE_COUNT];
} FunctionSnapshot;

typedef struct {
    const char *name;       /* from normalize_file_name */
    const char *directory;  /* or a suffix of it; only distinguishes files with the same `name` */
    const char *input_path; /* as reports show it; a baseline does not store it */
    Coverage coverage[COVERAGE_COUNT];
    VEC(SourceSnapshot) sources;
    /* The functions whose source is unknown: stripped, global without debug info, or from LTO. */
    Coverage unattributed[COVERAGE_COUNT];
    VEC(FunctionSnapshot) functions; /* sorted by key; empty in a baseline of format 2 */
    Arena arena;
} MetricSnapshot;

/* `report` must have its MetricDetails. The result shares no memory with it. */
[[nodiscard]] MetricSnapshot *snapshot_from_report(const FileReport *report, const char *name);
/* Sets the normalised `name`, and `directory` from `path`. */
void snapshot_set_path(MetricSnapshot *snapshot, const char *path, const char *name);
/* Returns nullptr if no function has the normalised name `name`. */
const FunctionSnapshot *snapshot_find_function(const MetricSnapshot *snapshot, const char *name);
const FunctionSnapshot *snapshot_find_function_by_key(const MetricSnapshot *snapshot, uint64_t key);
/* Whether `function` is startup code or a linker stub, which `debug_info` does not count. */
bool function_snapshot_is_stub(const FunctionSnapshot *function);
/* `snapshot` may be null. */
void snapshot_free(MetricSnapshot *snapshot);

/* Extracts the coverage of `feature` from a set of metrics. */
Coverage get_feature_coverage(const Coverage coverage[COVERAGE_COUNT], BuildFeature feature);
