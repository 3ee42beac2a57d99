#include "folded.h"

#include "columns.h"
#include "core_messages.h"
#include "io/escape.h"

#include <inttypes.h>

/* A collapsed recursion is expanded until its stack has this many frames. */
constexpr size_t MAX_EXPANDED_FRAMES = 4096;

typedef struct {
    const char *const *labels; /* outermost first */
    size_t label_count;
    uint64_t count;
} FoldedStack;

typedef struct {
    VEC(FoldedStack) stacks;
    VEC(const char *) labels; /* of the stack that is being built */
    Arena arena;
} FoldedStacks;

/* Code without a symbol is named after its module, as perf's stackcollapse script does. */
static const char *make_label(FoldedStacks *folded, const char *name, const char *module_path)
{
    const char *module = module_path ? get_path_suffix(module_path, 0) : "unknown";
    AUTO_FREE char *text = name && *name    ? mem_strdup(name)
                           : *module == '[' ? mem_strdup(module)
                                            : mem_printf("[%s]", module);
    AUTO_FREE char *label = escape_string(ESCAPE_TERMINAL, text);
    for (char *separator = label; (separator = strchr(separator, ';'));)
        *separator = ':';
    return arena_strdup(&folded->arena, label);
}

static void finish_stack(FoldedStacks *folded, uint64_t count)
{
    const size_t label_count = folded->labels.count;
    if (label_count > 0)
        vec_push(&folded->stacks, {(const char *const *)arena_copy(
                                       &folded->arena, (const void *)folded->labels.items,
                                       label_count * sizeof *folded->labels.items),
                                   label_count, count});
    folded->labels.count = 0;
}

static void add_profile(FoldedStacks *folded, const ProfileSummary *summary)
{
    VEC(const char *) labels = {};
    vec_reserve(&labels, summary->functions.count + 1);
    vec_each (function, &summary->functions)
        vec_push(&labels, make_label(folded, function->name, function->module_path));
    vec_each (stack, &summary->stacks) {
        for (size_t i = stack->frame_count; i-- > 0;)
            vec_push(&folded->labels, labels.items[stack->frames[i].function_index]);
        finish_stack(folded, stack->sample_count);
    }
    vec_free(&labels);
}

/* The last labels are one round of `cycle`. */
static void expand_cycle(FoldedStacks *folded, const RecursionCycle *cycle)
{
    for (uint64_t round = 1;
         round < cycle->repeat_count && folded->labels.count < MAX_EXPANDED_FRAMES; round++)
        for (size_t i = 0; i < cycle->length; i++)
            vec_push(&folded->labels, folded->labels.items[folded->labels.count - cycle->length]);
}

static void add_core(FoldedStacks *folded, const CheckedCore *core)
{
    const CoreReport *report = &core->report;
    VEC(const char *) labels = {};
    vec_reserve(&labels, report->pcs.count + 1);
    vec_each (pc_info, &report->pcs) {
        const char *name =
            pc_info->functions.count ? vec_last(&pc_info->functions)->demangled_name : nullptr;
        vec_push(&labels, make_label(folded, name, get_module_name(core, pc_info)));
    }
    vec_each (stack, &report->stacks) {
        size_t cycle_count = stack->cycles.count;
        for (size_t i = stack->frames.count; i-- > 0;) {
            const SymbolizedPc *pc_info = core_get_pc_info(report, &stack->frames.items[i]);
            vec_push(&folded->labels, labels.items[pc_info - report->pcs.items]);
            if (cycle_count > 0 && stack->cycles.items[cycle_count - 1].first == i)
                expand_cycle(folded, &stack->cycles.items[--cycle_count]);
        }
        finish_stack(folded, 1);
    }
    vec_free(&labels);
}

static int compare_stacks(const void *left, const void *right)
{
    const FoldedStack *a = left, *b = right;
    for (size_t i = 0; i < a->label_count && i < b->label_count; i++) {
        const int order = a->labels[i] == b->labels[i] ? 0 : strcmp(a->labels[i], b->labels[i]);
        if (order)
            return order;
    }
    return (a->label_count > b->label_count) - (a->label_count < b->label_count);
}

void write_folded(FILE *out, const Report *report)
{
    FoldedStacks folded = {};
    vec_each (profile, &report->profiles)
        add_profile(&folded, &(*profile)->summary);
    vec_each (core, &report->cores)
        add_core(&folded, *core);
    if (folded.stacks.count > 1)
        qsort(folded.stacks.items, folded.stacks.count, sizeof(FoldedStack), compare_stacks);
    uint64_t count = 0;
    vec_each (stack, &folded.stacks) {
        count += stack->count;
        if (stack != vec_last(&folded.stacks) && compare_stacks(stack, stack + 1) == 0)
            continue;
        for (size_t i = 0; i < stack->label_count; i++) {
            fputs(i ? ";" : "", out);
            fputs(stack->labels[i], out);
        }
        fprintf(out, " %" PRIu64 "\n", count);
        count = 0;
    }
    vec_free(&folded.stacks);
    vec_free(&folded.labels);
    arena_deinit(&folded.arena);
}
