/* The metrics for variables, parameters and inlined calls. */
#include "debug_checks.h"

void count_variable_metrics(Lint *lint)
{
    const Model *model = lint_get_model(lint);
    vec_each (function, &model->functions) {
        if (!function->unit)
            continue;
        const ScopeMetrics *metrics = &debug_get_subprogram(model->debug, function)->metrics;
        lint_add_function_metric(lint, COVERAGE_VARIABLES, function, metrics->variables);
        lint_add_function_metric(lint, COVERAGE_PARAMETERS, function, metrics->parameters);
        lint_add_function_metric(lint, COVERAGE_INLINED, function, metrics->inlined);
    }
}
