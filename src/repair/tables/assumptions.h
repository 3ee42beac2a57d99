/* Confirms the assumptions of all regions by each other, and by how functions are referenced. */
#pragma once

#include "flow/plan_proof.h"
#include "model/model.h"

#include <stdatomic.h>

typedef struct {
    atomic_bool is_called;
    bool is_leaf; /* it has no call and no indirect jump */
} FunctionUsage;

/* `usages` has an element for each function of `model`. Thread-safe for different regions. */
void function_usages_record(FunctionUsage *usages, const Model *model,
                            const Disassembly *disassembly);

/* Whether the sweep of a GraalVM native image found `function`, and so gave its exact bounds. */
bool function_is_native_method(const Model *model, const Function *function);

/* The fact that `address` is called as a function. */
StackFact make_call_fact(const Model *model, uint64_t address);

/* A node of a union-find forest. */
typedef struct {
    uint64_t address;
    size_t parent;
} AssumptionNode;

typedef VEC(AssumptionNode) Assumptions; /* by address; the last is NO_ASSUMPTION */

/* Adds to `facts`. The caller frees the result with vec_free. */
[[nodiscard]] Assumptions assumptions_solve(const Model *model, const FunctionUsage *usages,
                                            StackFacts *facts);
bool assumptions_is_confirmed(const Assumptions *assumptions, uint64_t address);
