#include "findings/metric_details.h"

#include "base/sort.h"

FunctionMetrics *metric_details_find_function(const MetricDetails *details, uint64_t address)
{
    const size_t end_index = vec_upper_bound(&details->functions, code.start, address);
    FunctionMetrics *function = end_index > 0 ? &details->functions.items[end_index - 1] : nullptr;
    return function && range_contains(function->code, address) ? function : nullptr;
}

void metric_details_deinit(MetricDetails *details)
{
    vec_each (function, &details->functions)
        vec_free(&function->line_zero_ranges);
    vec_free(&details->functions);
    vec_free(&details->units);
}
