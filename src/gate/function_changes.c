#include "function_changes.h"

static void add_coverage(Coverage *sum, Coverage addend)
{
    *sum = (Coverage){sum->covered + addend.covered, sum->total + addend.total};
}

static void add_function(FunctionGroup *group, const FunctionSnapshot *old,
                         const FunctionSnapshot *current)
{
    /* With -g1 a function has debug info and no variables, which is a loss. */
    const bool has_no_variables =
        current->coverage[COVERAGE_DEBUG_INFO].covered > 0 && current->size == old->size &&
        get_feature_coverage(current->coverage, FEATURE_VARIABLES).total == 0;
    group->size += old->size;
    for (CoverageId metric = 0; metric < COVERAGE_COUNT; metric++) {
        const Coverage before = old->coverage[metric];
        Coverage after = current->coverage[metric];
        if (has_no_variables && (metric == COVERAGE_VARIABLES || metric == COVERAGE_PARAMETERS))
            after.total = before.total;
        if (before.total == 0 || after.total == 0)
            continue;
        add_coverage(&group->before[metric], before);
        add_coverage(&group->after[metric], after);
    }
}

/* An edit may preserve a function's size by coincidence, so its calls and scopes count too. */
static bool has_same_code(const FunctionSnapshot *old, const FunctionSnapshot *current,
                          FlagsChange flags)
{
    const Coverage *before = old->coverage, *after = current->coverage;
    if (old->size != current->size)
        return false;
    /* Calls and scopes are measured only in code that has debug info. */
    if (before[COVERAGE_LINES].total != after[COVERAGE_LINES].total)
        return true;
    if (before[COVERAGE_CALLS].total != after[COVERAGE_CALLS].total)
        return false;
    /* A flag such as -g1 changes the scopes too. */
    const uint64_t scope_size = get_feature_coverage(after, FEATURE_VARIABLES).total;
    return flags != FLAGS_EQUAL || scope_size == 0 ||
           scope_size == get_feature_coverage(before, FEATURE_VARIABLES).total;
}

void function_changes_compute(FunctionChanges *changes, const MetricSnapshot *before,
                              const MetricSnapshot *current)
{
    vec_each (function, &current->functions) {
        const FunctionSnapshot *old = snapshot_find_function_by_key(before, function->key);
        if (!old || function_snapshot_is_stub(function))
            continue;
        SourceChanges *source = function->source
                                    ? &changes->sources[function->source - current->sources.items]
                                    : nullptr;
        const FlagsChange flags = source ? source->flags : FLAGS_UNKNOWN;
        const ChangeKind kind = has_same_code(old, function, flags) ? CHANGE_NONE
                                : flags == FLAGS_CHANGED            ? CHANGE_FLAGS
                                                                    : CHANGE_EDITED;
        add_function(&changes->groups[kind], old, function);
        if (source && !function->has_duplicate_name) {
            source->has_changed_function |= kind != CHANGE_NONE;
            if (kind == CHANGE_NONE)
                add_function(&source->unchanged, old, function);
        }
        for (CoverageId metric = 0; metric < COVERAGE_COUNT; metric++)
            changes->zeroed_counts[metric] += old->coverage[metric].covered > 0 &&
                                              function->coverage[metric].total > 0 &&
                                              function->coverage[metric].covered == 0;
    }
}

FunctionGroup function_groups_sum(const FunctionGroup groups[CHANGE_KIND_COUNT])
{
    FunctionGroup sum = {};
    for (ChangeKind kind = 0; kind < CHANGE_KIND_COUNT; kind++) {
        sum.size += groups[kind].size;
        coverage_add_all(sum.before, groups[kind].before);
        coverage_add_all(sum.after, groups[kind].after);
    }
    return sum;
}
