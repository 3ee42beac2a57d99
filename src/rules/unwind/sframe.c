/* Checks that .sframe is well-formed and that a stack tracer finds each of its functions. */
#include "unwind_checks.h"

#include <inttypes.h>

static FindingSpec make_spec(const Sframe *sframe, uint64_t offset)
{
    return (FindingSpec){.rule = RULE_SFRAME_MALFORMED,
                         .section_offset = {sframe->section.name, offset}};
}

/* Returns false if an error prevents further checks. */
static bool check_table(Lint *lint, const Sframe *sframe)
{
    const SframeTable *table = &sframe->table;
    const FindingSpec spec = make_spec(sframe, table->has_next_table ? table->size : 0);
    if (table->error)
        lint_emit(lint, &spec, "cannot parse .sframe: %s", table->error);
    else if (table->has_next_table)
        lint_emit(lint, &spec,
                  ".sframe contains several tables, and its header describes only the first: the "
                  "linker concatenated the sections without merging them");
    else if (sframe->has_wrong_base)
        lint_emit(lint, &spec,
                  "lookups in .sframe fail: the function start addresses are relative to %s, but "
                  "the header %s SFRAME_F_FDE_FUNC_START_PCREL",
                  table->is_pc_relative ? "the section" : "their own fields",
                  table->is_pc_relative ? "has" : "lacks");
    else
        return true;
    return false;
}

static void check_segment(Lint *lint, const Image *image, const Sframe *sframe)
{
    const Segment *segment = image_find_segment(image, SEGMENT_TYPE_SFRAME);
    const Range table = range_from_size(sframe->section.address, sframe->table.size);
    const FindingSpec spec = make_spec(sframe, NO_OFFSET);
    if (!segment)
        lint_emit(lint, &spec,
                  "no PT_GNU_SFRAME segment covers .sframe (%#" PRIx64 "..%#" PRIx64
                  "), so stack tracers cannot locate it",
                  table.start, table.end);
    else if (segment->memory.start != table.start || segment->memory.end < table.end)
        lint_emit(lint, &spec,
                  "PT_GNU_SFRAME covers %#" PRIx64 "..%#" PRIx64
                  ", but the .sframe table is at %#" PRIx64 "..%#" PRIx64,
                  segment->memory.start, segment->memory.end, table.start, table.end);
}

static bool is_found_by_search(const SframeTable *table, const SframeFunction *function)
{
    const SframeFunction *first = sframe_search(table, function->code.start);
    const SframeFunction *last = sframe_search(table, function->code.end - 1);
    return first && last && range_equals(first->code, function->code) &&
           range_equals(last->code, function->code);
}

/* Whether `function` starts inside the range of another SFrame FDE. */
static bool is_overlapped(const Unwind *unwind, const SframeFunction *function)
{
    const SframeEntry *entry = unwind_find_next_sframe(unwind, function->code.start);
    return entry && range_contains(entry->code, function->code.start) &&
           !range_equals(entry->code, function->code);
}

/* Returns the error in the SFrame FDE of `function`, or null. */
static const char *find_fde_error(const Model *model, const SframeTable *table,
                                  const SframeFunction *function)
{
    const bool is_linked = model->binary->image->type != ET_REL;
    if (function->error || range_is_empty(function->code))
        return function->error;
    /* A partial link leaves the descriptors of discarded code without a relocation. */
    if (!layout_is_live(&model->layout, function->code))
        return is_linked ? "its address range is not in executable memory" : nullptr;
    if (!layout_contains_end(&model->layout, function->code))
        return "its address range extends past the end of the code";
    if (is_overlapped(model->unwind, function))
        return "it overlaps another FDE, so a lookup may return either";
    if (is_linked && table->is_sorted && !is_found_by_search(table, function))
        return "binary search does not find it, because the FDEs are unsorted or overlap";
    if (function->row_count && table->rows.items[function->first_row].start > 0)
        return "no FRE covers the function's first instruction";
    return nullptr;
}

static void check_functions(Lint *lint, const Model *model, const Sframe *sframe)
{
    uint64_t error_count = 0;
    vec_each (function, &sframe->table.functions) {
        const char *error_message = find_fde_error(model, &sframe->table, function);
        if (!error_message || error_count++ >= MAX_ERRORS_PER_KIND)
            continue;
        FindingSpec spec = make_spec(sframe, function->offset);
        if (layout_is_live(&model->layout, function->code))
            spec.code = function->code;
        lint_emit(lint, &spec, "invalid FDE in .sframe: %s", error_message);
    }
    if (error_count > MAX_ERRORS_PER_KIND)
        lint_excuse_many(lint, RULE_SFRAME_MALFORMED, (Range){}, error_count - MAX_ERRORS_PER_KIND,
                         EXCUSE_SFRAME_ERROR_LIMIT);
}

void check_sframes(Lint *lint, const Model *model)
{
    const Image *image = model->binary->image;
    if (model->unwind->has_unrelocated_sframe)
        lint_excuse(lint, RULE_SFRAME_MALFORMED, (Range){}, EXCUSE_SFRAME_UNKNOWN_RELOCATION);
    vec_each (sframe, &model->unwind->sframes) {
        if (!check_table(lint, sframe))
            continue;
        /* A kernel or firmware finds its table by a symbol. */
        if (image->type != ET_REL && sframe->table.functions.count &&
            (image_find_segment(image, SEGMENT_TYPE_SFRAME) || !runs_without_unwinder(model)))
            check_segment(lint, image, sframe);
        check_functions(lint, model, sframe);
    }
}
