/* A file's metrics per unit and per function. The FileReport owns the strings. */
#pragma once

#include "base/location.h"
#include "base/range.h"
#include "findings/coverage.h"

/* A compilation unit, or a group of functions that are in no unit. */
typedef struct {
    /* Without debug info, the source file that the symbol table names. nullptr if unknown. */
    const char *name;
    const char *producer; /* DW_AT_producer, or nullptr */
    bool has_debug_info;
    uint64_t function_count, size;
    uint64_t line_zero_size; /* bytes on line 0 */
    Coverage coverage[COVERAGE_COUNT];
} UnitMetrics;

/* An address range that the line table maps to line 0. */
typedef struct {
    uint64_t address, size;   /* `address` is relative to the function's `address_section` */
    SourceLine previous_line; /* the nearest preceding line */
} LineZeroRange;

/* Ordered by how reliably the symbol name identifies one source file, most reliable first. */
typedef enum {
    LINKAGE_GLOBAL,
    LINKAGE_LOCAL,
    LINKAGE_WEAK,
} Linkage;

typedef struct {
    Range code;       /* in the model's addresses */
    uint64_t address; /* `address` and `address_section` are as in Finding */
    const char *address_section;
    const char *symbol;      /* or nullptr */
    size_t unit_index;       /* into MetricDetails.units */
    uint64_t line_zero_size; /* bytes on line 0 */
    Coverage coverage[COVERAGE_COUNT];
    const char
        *declaring_unit; /* if gcc's LTO moved the function to an artificial unit; else nullptr */
    Linkage linkage;
    bool needs_frame_pointer; /* regardless of compiler flags, as for alloca */

    /* Set by lint_symbolize_functions. */
    const char *name; /* `symbol`, demangled */
    VEC(LineZeroRange) line_zero_ranges;
} FunctionMetrics;

typedef VEC(FunctionMetrics *) FunctionMetricsList;

/* Each list sums to the file's metrics, except for `explained`, which exists only per file. */
typedef struct {
    VEC(UnitMetrics) units;         /* units with code in section order, then the code in no unit */
    VEC(FunctionMetrics) functions; /* sorted by address; one per fragment of a split function */
} MetricDetails;

/* Returns the function that contains the model address `address`, or nullptr. */
FunctionMetrics *metric_details_find_function(const MetricDetails *details, uint64_t address);
void metric_details_deinit(MetricDetails *details);
