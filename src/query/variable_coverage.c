#include "query/variable_coverage.h"

#include "model/debug.h"

constexpr size_t MAX_NAME_LENGTH = 256;
/* A scope and a location list can each have many ranges. */
constexpr uint32_t MAX_SCOPE_RANGES = 256;

int variable_coverage_compare(const void *a, const void *b)
{
    const VariableCoverage *left = a, *right = b;
    return left->is_parameter != right->is_parameter
               ? left->is_parameter - right->is_parameter
               : strncmp(left->name, right->name, MAX_NAME_LENGTH);
}

static Coverage measure_variable(const DieScan *scan, const Variable *variable)
{
    const Scope *scope = &scan->scopes.items[variable->scope];
    while (!scope->range_count && scope->parent != NO_SCOPE)
        scope = &scan->scopes.items[scope->parent];
    Coverage coverage = {};
    for (uint32_t i = 0; i < scope->range_count && i < MAX_SCOPE_RANGES; i++) {
        const Range code = scan->ranges.items[scope->first_range + i];
        coverage.total += range_get_size(code);
        for (uint32_t j = 0; j < variable->location_count; j++)
            coverage.covered += range_get_size(
                range_intersect(code, scan->locations.items[variable->first_location + j].code));
    }
    if (variable->is_constant || coverage.covered > coverage.total)
        coverage.covered = coverage.total;
    return coverage;
}

VariableCoverages query_measure_variables(const Model *model, uint64_t address, Arena *arena)
{
    const Function *function = model_find_function(model, address);
    const DwarfUnit *unit = function && function->unit ? function->unit->die_unit : nullptr;
    if (!unit)
        return (VariableCoverages){};
    DieScan scan = {};
    die_scan_subtree(&scan, (DieRef){unit, function->die});
    VEC(VariableCoverage) variables = {};
    vec_each (variable, &scan.variables) {
        const char *name =
            die_get_names((DieRef){unit, unit->header.offset + variable->unit_offset}).name;
        if (name)
            vec_push(&variables, {arena_printf(arena, "%.*s", (int)MAX_NAME_LENGTH, name),
                                  variable->is_parameter, measure_variable(&scan, variable)});
    }
    die_scan_deinit(&scan);
    if (!variables.count)
        return (VariableCoverages){};

    qsort(variables.items, variables.count, sizeof *variables.items, variable_coverage_compare);
    VariableCoverage *last = variables.items;
    for (const VariableCoverage *next = last + 1; next <= vec_last(&variables); next++) {
        if (variable_coverage_compare(last, next) != 0)
            *++last = *next;
        else
            last->coverage = (Coverage){last->coverage.covered + next->coverage.covered,
                                        last->coverage.total + next->coverage.total};
    }
    const size_t count = (size_t)(last - variables.items) + 1;
    const VariableCoverages result = {arena_copy(arena, variables.items, count * sizeof *last),
                                      count};
    vec_free(&variables);
    return result;
}
