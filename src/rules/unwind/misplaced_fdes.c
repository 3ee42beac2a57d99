/* Pairs the FDEs that match no function with the functions of the same size that have no FDE. */
#include "unwind_checks.h"

#include "base/sort.h"

#include <inttypes.h>

/* An FDE or a function that the other table has no counterpart for. */
typedef struct {
    uint64_t size, start;
    const Fde *fde; /* nullptr for a function */
} UnmatchedRange;

typedef VEC(UnmatchedRange) UnmatchedRanges;

/* Whether a symbol or a DIE gives the range of `function`, which may be null. */
static bool has_declared_range(const Function *function)
{
    return function && (function->symbol || function->unit) && !function->has_inferred_end &&
           !function->is_stub;
}

static bool crosses_boundary(const Function *function, Range code)
{
    return has_declared_range(function) && !range_encloses(function->code, code) &&
           !range_encloses(code, function->code);
}

/* An FDE for unnamed code is not displaced: the function's symbol may have been stripped. */
static bool is_displaced(const Model *model, const Fde *fde)
{
    const Range code = fde->code;
    /* Linkers relocate the entries of discarded code in .debug_frame to low addresses or to -1. */
    const bool may_be_discarded = fde->cie->section->kind == FRAME_DEBUG || code.start == 0;
    if (range_is_empty(code) || layout_find_symbol(&model->layout, code.start))
        return false;
    const Fde *live = unwind_find_fde(model->unwind, fde->cie->section->kind, code.start);
    if (may_be_discarded && (!live || live->offset != fde->offset))
        return false;
    const Function *first = model_find_function(model, code.start);
    if (has_declared_range(first) && first->code.start == code.start)
        return false;
    return !live || !range_equals(live->code, code) ||
           unwind_fde_has_overlap(model->unwind, live) || crosses_boundary(first, code) ||
           crosses_boundary(model_find_function(model, code.end - 1), code);
}

static bool lacks_own_fde(const Model *model, const Function *function)
{
    for (FrameKind kind = 0; kind < FRAME_KIND_COUNT; kind++) {
        const Fde *fde = unwind_find_fde(model->unwind, kind, function->code.start);
        if (fde && (fde->code.start == function->code.start || !is_displaced(model, fde)))
            return false;
    }
    return true;
}

static void emit_misplaced_fde(Lint *lint, const Fde *fde, Range code)
{
    const FindingSpec spec = {.rule = RULE_FDE_MISPLACED,
                              .code = code,
                              .section_offset = fde_get_position(fde),
                              .related_locations = {{"function", code, {nullptr, NO_OFFSET}},
                                                    {"FDE", fde->code, fde_get_position(fde)}}};
    const bool is_above = fde->code.start > code.start;
    lint_emit(lint, &spec,
              "an FDE in %s has this function's size, but its initial location is 0x%" PRIx64
              " bytes too %s",
              fde->cie->section->name,
              is_above ? fde->code.start - code.start : code.start - fde->code.start,
              is_above ? "high" : "low");
}

static void sort_by_size_and_start(UnmatchedRanges *ranges)
{
    vec_sort_by(ranges, start);
    vec_sort_by(ranges, size);
}

/* A displacement preserves the order, so equally many ranges of one size are paired in order. */
static void pair_by_size(Lint *lint, const UnmatchedRanges *functions, const UnmatchedRanges *fdes,
                         Ranges *reported)
{
    for (size_t first = 0, end; first < functions->count && fdes->count > 0; first = end) {
        const uint64_t size = functions->items[first].size;
        end = vec_upper_bound(functions, size, size);
        const size_t first_fde = vec_lower_bound(fdes, size, size);
        if (vec_upper_bound(fdes, size, size) - first_fde != end - first)
            continue;
        for (size_t i = 0; i < end - first; i++) {
            const Range code = range_from_size(functions->items[first + i].start, size);
            emit_misplaced_fde(lint, fdes->items[first_fde + i].fde, code);
            vec_push(reported, code);
        }
    }
}

Ranges check_misplaced_fdes(Lint *lint, const Model *model)
{
    UnmatchedRanges functions = {}, fdes = {};
    Ranges reported = {};
    /* Both are sorted, so a merge accepts most functions without a search. */
    const Fdes *sorted = unwind_get_fdes(model->unwind, FRAME_EH);
    if (sorted->count == 0)
        sorted = unwind_get_fdes(model->unwind, FRAME_DEBUG);
    size_t next = 0;
    vec_each (function, &model->functions) {
        const uint64_t start = function->code.start;
        while (next < sorted->count && sorted->items[next].code.start < start)
            next++;
        if ((next == sorted->count || sorted->items[next].code.start != start) &&
            has_declared_range(function) && lacks_own_fde(model, function))
            vec_push(&functions, {range_get_size(function->code), start, nullptr});
    }
    if (functions.count == 0)
        return reported;
    sort_by_size_and_start(&functions);
    vec_each (table, &model->unwind->tables) {
        vec_each (fde, &(*table)->fdes) {
            const uint64_t size = range_get_size(fde->code);
            const size_t index = vec_lower_bound(&functions, size, size);
            if (index < functions.count && functions.items[index].size == size &&
                is_displaced(model, fde))
                vec_push(&fdes, {size, fde->code.start, fde});
        }
    }
    sort_by_size_and_start(&fdes);
    pair_by_size(lint, &functions, &fdes, &reported);
    ranges_normalize(&reported);
    vec_free(&functions);
    vec_free(&fdes);
    return reported;
}
