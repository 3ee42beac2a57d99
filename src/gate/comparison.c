#include "gate/comparison.h"

#include "base/demangle.h"

const CoverageId ranked_metrics[RANKING_COUNT] = {COVERAGE_LINES, COVERAGE_VARIABLES,
                                                  COVERAGE_PARAMETERS, COVERAGE_INLINED};

static void insert_into_ranking(RegressionRanking *ranking, FunctionRegression regression)
{
    size_t index = ranking->count;
    while (index > 0 && ranking->items[index - 1].lost_bytes < regression.lost_bytes)
        index--;
    if (regression.lost_bytes == 0 || index == MAX_RANKED_FUNCTIONS)
        return;
    ranking->count += ranking->count < MAX_RANKED_FUNCTIONS;
    memmove(&ranking->items[index + 1], &ranking->items[index],
            (ranking->count - 1 - index) * sizeof regression);
    ranking->items[index] = regression;
}

static uint64_t compute_lost_bytes(Coverage before, Coverage after)
{
    const double scaled_covered =
        after.total ? (double)before.total * (double)after.covered / (double)after.total : 0;
    return (double)before.covered > scaled_covered
               ? (uint64_t)((double)before.covered - scaled_covered)
               : 0;
}

static void rank_functions(RegressionRanking *ranking, CoverageId metric,
                           const MetricSnapshot *before, const MetricSnapshot *current,
                           FileReport *report)
{
    vec_each (old, &before->functions) {
        const FunctionSnapshot *function = snapshot_find_function(current, old->name);
        if (!function)
            continue;
        const Coverage old_coverage = old->coverage[metric];
        const Coverage new_coverage = function->coverage[metric];
        insert_into_ranking(
            ranking, (FunctionRegression){report->path, old->name, old_coverage, new_coverage,
                                          compute_lost_bytes(old_coverage, new_coverage), nullptr});
    }
    for (size_t i = 0; i < ranking->count; i++) {
        const FunctionSnapshot *old = snapshot_find_function(before, ranking->items[i].function);
        const FunctionSnapshot *function = snapshot_find_function(current, old->name);
        if ((metric == COVERAGE_VARIABLES || metric == COVERAGE_PARAMETERS) &&
            !old->has_duplicate_name)
            ranking->items[i].variables = arena_copy(
                &report->arena, &(LostVariables){.addresses = {old->address, function->address}},
                sizeof(LostVariables));
        AUTO_FREE char *name = demangle_symbol(ranking->items[i].function);
        ranking->items[i].function = arena_strdup(&report->arena, name);
    }
}

BuildComparison *comparison_new(const MetricSnapshot *before, const MetricSnapshot *current,
                                FileReport *report)
{
    BuildComparison *comparison = mem_alloc(1, sizeof *comparison);
    comparison->file_count = 1;
    comparison->old_path = arena_strdup(&report->arena, before->input_path);
    coverage_add_all(comparison->before, before->coverage);
    coverage_add_all(comparison->after, current->coverage);
    for (size_t i = 0; i < RANKING_COUNT; i++)
        rank_functions(&comparison->rankings[i], ranked_metrics[i], before, current, report);
    return comparison;
}

void comparison_add(BuildComparison *sum, const BuildComparison *addend)
{
    sum->file_count += addend->file_count;
    coverage_add_all(sum->before, addend->before);
    coverage_add_all(sum->after, addend->after);
    for (size_t i = 0; i < RANKING_COUNT; i++)
        for (size_t j = 0; j < addend->rankings[i].count; j++)
            insert_into_ranking(&sum->rankings[i], addend->rankings[i].items[j]);
}

bool comparison_has_lost_variables(const BuildComparison *comparison)
{
    for (size_t i = 0; i < RANKING_COUNT; i++)
        for (size_t j = 0; j < comparison->rankings[i].count; j++)
            if (comparison->rankings[i].items[j].variables)
                return true;
    return false;
}

void comparison_measure_variables(BuildComparison *comparison, const Model *model, Arena *arena)
{
    for (size_t i = 0; i < RANKING_COUNT; i++) {
        for (size_t j = 0; j < comparison->rankings[i].count; j++) {
            LostVariables *lost = comparison->rankings[i].items[j].variables;
            if (lost)
                lost->current = query_measure_variables(model, lost->addresses[1], arena);
        }
    }
}

static int compare_losses(const void *a, const void *b)
{
    const VariableRegression *left = a, *right = b;
    return (left->lost_bytes < right->lost_bytes) - (left->lost_bytes > right->lost_bytes);
}

static void rank_variables(LostVariables *lost, VariableCoverages before, bool is_parameter)
{
    VEC(VariableRegression) losses = {};
    vec_each (old, &before) {
        const VariableCoverage *current =
            lost->current.count ? bsearch(old, lost->current.items, lost->current.count,
                                          sizeof *old, variable_coverage_compare)
                                : nullptr;
        const Coverage after = current ? current->coverage : (Coverage){};
        const uint64_t lost_bytes = compute_lost_bytes(old->coverage, after);
        if (lost_bytes && old->is_parameter == is_parameter)
            vec_push(&losses, {old->name, old->coverage, after, lost_bytes});
    }
    if (losses.count)
        qsort(losses.items, losses.count, sizeof *losses.items, compare_losses);
    for (lost->count = 0; lost->count < losses.count && lost->count < MAX_LOST_VARIABLES;
         lost->count++)
        lost->items[lost->count] = losses.items[lost->count];
    vec_free(&losses);
}

void comparison_name_lost_variables(BuildComparison *comparison, const Model *old_model,
                                    Arena *arena)
{
    for (size_t i = 0; i < RANKING_COUNT; i++) {
        for (size_t j = 0; j < comparison->rankings[i].count; j++) {
            LostVariables *lost = comparison->rankings[i].items[j].variables;
            if (lost)
                rank_variables(lost, query_measure_variables(old_model, lost->addresses[0], arena),
                               ranked_metrics[i] == COVERAGE_PARAMETERS);
        }
    }
}
