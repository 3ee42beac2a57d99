/* The callees that DW_TAG_call_site DIEs name. Slow: use only for reported addresses. */
#pragma once

#include "model/model.h"

/* An indirect call has neither `function` nor `name`. */
typedef struct {
    uint64_t address;         /* in the call instruction */
    const Function *function; /* if the callee's DIE describes code */
    const char *name;         /* otherwise its symbol name */
    bool is_declaration;      /* otherwise `name` may stand for a clone, such as NAME.part.0 */
} CallTarget;

typedef VEC(CallTarget) CallTargets;

/* Returns false if no DIE describes the call that returns to `return_address`. */
bool model_find_call_target(const Model *model, uint64_t return_address, CallTarget *target);

/* Appends the tail calls of `function`, with those of its fragments and inlined calls. */
void model_list_tail_calls(const Model *model, const Function *function, CallTargets *targets);
