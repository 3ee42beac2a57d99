/* Groups the discovered functions that share code. In assembly without symbols, a label is
 * indistinguishable from a function, and only its group determines its frame. */
#include "build.h"

/* Bounds the distance between two linked functions, in bytes. */
constexpr uint64_t MAX_LINK_DISTANCE = 32 << 10;
constexpr uint64_t MAX_PADDING_SIZE = 64;

typedef struct {
    const Model *model;
    const CodeEntries *callees;
    Ranges links; /* of indices: each function in a range continues the group of its predecessor */
    CodeReferences references;
} GroupBuilder;

static void add_link(GroupBuilder *builder, const Function *source, const Function *target)
{
    const Function *first = source < target ? source : target,
                   *last = source < target ? target : source;
    if (first == last || last->code.start - first->code.end > MAX_LINK_DISTANCE)
        return;
    const Function *functions = builder->model->functions.items;
    vec_push(&builder->links,
             {(uint64_t)(first - functions) + 1, (uint64_t)(last - functions) + 1});
}

static void link_function(GroupBuilder *builder, const Function *function)
{
    const Model *model = builder->model;
    builder->references.count = 0;
    const SweepResult sweep =
        probe_sweep_range(&model->layout, function->code, false, &builder->references);
    if (sweep.falls_through) {
        const Function *next = model_find_overlapping_function(
            model, range_from_size(function->code.end, MAX_PADDING_SIZE));
        if (next)
            add_link(builder, function, next);
    }
    vec_each (reference, &builder->references) {
        const uint64_t address = reference->target.address;
        const Function *target = model_find_function(model, address);
        /* Code without a return passes the address of its continuation to the code that it enters.
         */
        const bool is_label = reference->kind == CODE_REF_JUMP
                                  ? !code_entries_contain(builder->callees, address)
                                  : reference->kind == CODE_REF_ADDRESS &&
                                        (!sweep.has_return || sweep.has_indirect_jump);
        if (target && target->is_discovered && is_label)
            add_link(builder, function, target);
    }
}

void functions_mark_groups(Model *model, const CodeEntries *callees)
{
    GroupBuilder builder = {model, .callees = callees};
    Functions *functions = &model->functions;
    vec_each (function, functions)
        if (function->is_discovered)
            link_function(&builder, function);
    ranges_normalize(&builder.links);
    vec_each (link, &builder.links)
        for (Function *function = functions->items + link->start;
             function < functions->items + link->end; function++)
            function->continues_group = function->is_discovered && function[-1].is_discovered;
    vec_free(&builder.links);
    vec_free(&builder.references);
}
