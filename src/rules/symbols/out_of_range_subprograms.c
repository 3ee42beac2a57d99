/*
 * Subprograms whose address is outside the code and is not a linker's tombstone value. If a symbol
 * without a DIE matches such a subprogram, the code exists and the DIE's address is wrong.
 */
#include "../debug/debug_checks.h"

#include "toolchain/naming.h"

typedef struct {
    const SubprogramRange *subprogram;
    const char *name; /* the linkage name, if there is one */
    uint64_t size;
    const Symbol *symbol; /* null until a match is found */
} OutOfRangeSubprogram;

typedef VEC(OutOfRangeSubprogram) OutOfRangeSubprograms;

static int compare_names(const void *left, const void *right)
{
    const OutOfRangeSubprogram *a = left, *b = right;
    return strcmp(a->name, b->name);
}

static bool is_without_die(const Model *model, const Symbol *symbol)
{
    return !ranges_find(&model->debug->subprogram_code, symbol->address);
}

static void match_by_name(const Model *model, OutOfRangeSubprograms *candidates)
{
    qsort(candidates->items, candidates->count, sizeof *candidates->items, compare_names);
    vec_each (symbol, &model->layout.functions) {
        OutOfRangeSubprogram *candidate =
            bsearch(&(OutOfRangeSubprogram){.name = symbol->name}, candidates->items,
                    candidates->count, sizeof *candidates->items, compare_names);
        if (candidate && is_without_die(model, symbol))
            candidate->symbol = symbol;
    }
}

/* The symbols of clones, cold fragments and static C++ functions differ from their DIE names. */
static void match_by_size(const Model *model, OutOfRangeSubprograms *candidates)
{
    vec_sort_by(candidates, size);
    vec_each (symbol, &model->layout.functions) {
        if (!is_without_die(model, symbol))
            continue;
        const size_t first = vec_lower_bound(candidates, size, symbol->size);
        for (size_t i = first; i < candidates->count && i - first < MAX_ALIAS_CANDIDATES; i++) {
            OutOfRangeSubprogram *candidate = &candidates->items[i];
            if (candidate->size == symbol->size && !candidate->symbol &&
                names_match_symbol(candidate->subprogram->names, symbol->name))
                candidate->symbol = symbol;
        }
    }
}

static void excuse_as_discarded(Lint *lint)
{
    lint_excuse(lint, RULE_RANGE_INVALID, (Range){}, EXCUSE_ASSUMED_DISCARDED_FUNCTION);
}

static void report_wrong_address(Lint *lint, const OutOfRangeSubprogram *candidate)
{
    const Layout *layout = &lint_get_model(lint)->layout;
    const SubprogramRange *subprogram = candidate->subprogram;
    const FindingSpec spec = {
        .rule = RULE_RANGE_INVALID,
        .code = range_from_size(candidate->symbol->address, 1),
        .section_offset = dwarf_unit_get_position(subprogram->unit->die_unit, subprogram->die),
        .unit = subprogram->unit};
    lint_emit(lint, &spec,
              "the function's DW_TAG_subprogram starts at %s, outside executable memory",
              layout_format_address(layout, subprogram->code.start).text);
}

void check_out_of_range_subprograms(Lint *lint)
{
    const Model *model = lint_get_model(lint);
    OutOfRangeSubprograms candidates = {};
    vec_each (unit, &model->debug->units) {
        vec_each (subprogram, &unit->out_of_range_subprograms) {
            const DieNames names = subprogram->names;
            const char *name = names.linkage_name ? names.linkage_name : names.name;
            if (!budget_try_charge_name(&model->debug->budget, names.name) ||
                !budget_try_charge_name(&model->debug->budget, names.linkage_name))
                break; /* the file is rejected */
            if (name && names.state == NAME_FOUND)
                vec_push(&candidates, {subprogram, name,
                                       subprogram->code.end - subprogram->code.start, nullptr});
            else
                excuse_as_discarded(lint);
        }
    }
    if (candidates.count == 0)
        return;
    match_by_name(model, &candidates);
    match_by_size(model, &candidates);
    vec_each (candidate, &candidates) {
        if (candidate->symbol)
            report_wrong_address(lint, candidate);
        else
            excuse_as_discarded(lint);
    }
    vec_free(&candidates);
}
