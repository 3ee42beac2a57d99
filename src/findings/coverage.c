#include "findings/coverage.h"

const MetricInfo metric_table[COVERAGE_COUNT] = {
#define METRIC(id, ...) [COVERAGE_##id] = {__VA_ARGS__},
#include "findings/metrics.def"
#undef METRIC
};

void coverage_add_all(Coverage sum[COVERAGE_COUNT], const Coverage addend[COVERAGE_COUNT])
{
    for (CoverageId metric = 0; metric < COVERAGE_COUNT; metric++) {
        sum[metric].covered += addend[metric].covered;
        sum[metric].total += addend[metric].total;
    }
}

unsigned coverage_to_permille(Coverage coverage)
{
    if (coverage.covered >= coverage.total)
        return 1000;
    const unsigned permille =
        (unsigned)(1000.0 * (double)coverage.covered / (double)coverage.total);
    return permille < 1000 ? permille : 999;
}
