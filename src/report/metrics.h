/* Writes metrics and line 0 ranges, for all sections of a report. */
#pragma once

#include "findings/metric_details.h"
#include "io/json_writer.h"

extern const char *const metric_group_names[METRIC_GROUP_COUNT];

/* Writes the number of functions that `metric` was measured in, if that is less than half of all.
 */
void text_write_small_base(FILE *out, CoverageId metric, const Coverage coverage[COVERAGE_COUNT]);
/* Writes an indented line for each group that has a measured metric. */
void text_write_metrics(FILE *out, const Coverage coverage[COVERAGE_COUNT]);
/* Writes a line for each of the first `max_count` line 0 ranges. `function` must be described. */
void text_write_line_zero_ranges(FILE *out, const FunctionMetrics *function, size_t max_count);

/* The key `coverage`. */
void json_write_metrics(JsonWriter *json, const Coverage coverage[COVERAGE_COUNT]);
/* The function must be described. `key` is nullptr in an array. */
void json_write_function(JsonWriter *json, const char *key, const FunctionMetrics *function);
