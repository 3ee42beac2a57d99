/* How much of its scope each variable of one function has a location for. */
#pragma once

#include "findings/coverage.h"
#include "model/model.h"

/* Variables with one name, as in nested scopes and inlined calls, are summed. */
typedef struct {
    const char *name;
    bool is_parameter;
    Coverage coverage;
} VariableCoverage;

typedef struct {
    const VariableCoverage *items; /* sorted by variable_coverage_compare */
    size_t count;
} VariableCoverages;

/* Measures the function at `address`. `arena` owns the result. */
VariableCoverages query_measure_variables(const Model *model, uint64_t address, Arena *arena);
int variable_coverage_compare(const void *a, const void *b);
