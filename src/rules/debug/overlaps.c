/* Sweep-line detection of overlapping ranges of units, aranges and line sequences. */
#include "debug_checks.h"

#include "base/sort.h"
#include "toolchain/naming.h"

constexpr uint64_t MAX_PADDING = 63;
EXCUSE_STATES_VALUE(MAX_PADDING, 63, EXCUSE_OVERLAP_IN_PADDING);
constexpr uint64_t MAX_MERGE_SIZE_DIFFERENCE = 15;

bool unit_describes_address(const Unit *unit, uint64_t address)
{
    return !unit || !unit->is_scanned || ranges_find(&unit->subprogram_code, address) ||
           (unit->lines && ranges_find(&unit->lines->covered, address));
}

static bool is_consistent_with_dies(const Unit *unit, Range code)
{
    const Range *described = unit ? ranges_find(&unit->subprogram_code, code.start) : nullptr;
    return unit && (!described || described->end >= code.end);
}

/*
 * Linkers resolve every copy of a merged function to the retained copy. They compare section sizes,
 * so the copies of a thunk may differ by a few bytes of padding.
 */
static bool is_merged(const Model *model, const AttributedRange *a, const AttributedRange *b)
{
    const Range x = a->extent.code, y = b->extent.code;
    if (x.start != y.start || !unit_describes_address(a->unit, x.start) ||
        !unit_describes_address(b->unit, x.start))
        return false;
    if (x.end == y.end)
        return true;
    const Range excess = x.end < y.end ? (Range){x.end, y.end} : (Range){y.end, x.end};
    const Function *last =
        model_find_overlapping_function(model, (Range){excess.end - 1, excess.end});
    const Function *first = model_find_overlapping_function(model, excess);
    return range_get_size(excess) <= MAX_MERGE_SIZE_DIFFERENCE && a->unit != b->unit &&
           is_consistent_with_dies(a->unit, x) && is_consistent_with_dies(b->unit, y) &&
           (!first || (first->code.start == x.start && (!last || last == first)));
}

static bool has_rows_for(const Unit *unit, Range code)
{
    return unit && unit->lines &&
           range_is_empty(ranges_find_first_gap(&unit->lines->covered, code));
}

/*
 * The copies of a COMDAT group may hold its thunks in different orders. gcc gives a thunk no DIE,
 * so its name comes from the symbol, and either unit has rows for it.
 */
static bool is_reordered_thunk(const Model *model, const AttributedRange *a,
                               const AttributedRange *b)
{
    const Range shared = range_intersect(a->extent.code, b->extent.code);
    const Function *function = model_find_overlapping_function(model, shared);
    return function && function->symbol && name_is_thunk(function->symbol->name) &&
           a->unit != b->unit && has_rows_for(a->unit, shared) && has_rows_for(b->unit, shared) &&
           range_is_empty(ranges_find_first_overlap(&model->debug->subprogram_code, shared));
}

static const char *get_unit_label(const AttributedRange *range)
{
    return range->unit ? unit_get_label(range->unit) : "a unit without code";
}

static void report_overlap(Lint *lint, OverlapRule rule, const AttributedRange *earlier,
                           const AttributedRange *later)
{
    Range shared = range_intersect(earlier->extent.code, later->extent.code);
    const Function *function = model_find_overlapping_function(lint_get_model(lint), shared);
    if (is_reordered_thunk(lint_get_model(lint), earlier, later)) {
        lint_excuse(lint, rule.rule, shared, EXCUSE_REORDERED_THUNK);
        return;
    }
    if (function) {
        shared = range_intersect(shared, function->code);
    } else if (range_get_size(shared) <= MAX_PADDING) {
        lint_excuse(lint, rule.rule, shared, EXCUSE_OVERLAP_IN_PADDING);
        return;
    }

    /* The code belongs to the unit that has its DIE. */
    const bool earlier_owns = function && function->unit && function->unit == earlier->unit;
    const AttributedRange *owner = earlier_owns ? earlier : later;
    const AttributedRange *offender = earlier_owns ? later : earlier;
    const FindingSpec spec = {
        .rule = rule.rule,
        .code = shared,
        .section_offset = offender->extent.at,
        .unit = offender->unit,
        .related_locations = {{get_unit_label(offender), offender->extent.code,
                               offender->extent.at},
                              {get_unit_label(owner), owner->extent.code, owner->extent.at}},
    };
    if (offender->unit == owner->unit)
        lint_emit(lint, &spec, "%s%s covers this address range twice", rule.message_prefix,
                  get_unit_label(owner));
    else
        lint_emit(lint, &spec, "%s%s overlaps code of %s", rule.message_prefix,
                  get_unit_label(offender), get_unit_label(owner));
}

static bool is_conflict(const Model *model, OverlapRule rule, const AttributedRange *earlier,
                        const AttributedRange *later)
{
    return earlier && later->extent.code.start < earlier->extent.code.end &&
           (rule.within_unit || earlier->unit != later->unit) && !is_merged(model, earlier, later);
}

void check_overlaps(Lint *lint, OverlapRule rule, AttributedRanges *ranges)
{
    vec_sort_by(ranges, extent.code.start);
    /* The range with the highest end so far, and the highest among the other units. */
    const AttributedRange *furthest = nullptr, *furthest_other_unit = nullptr;
    vec_each (range, ranges) {
        if (is_conflict(lint_get_model(lint), rule, furthest, range))
            report_overlap(lint, rule, furthest, range);
        else if (is_conflict(lint_get_model(lint), rule, furthest_other_unit, range))
            report_overlap(lint, rule, furthest_other_unit, range);

        const uint64_t end = range->extent.code.end;
        if (!furthest || end > furthest->extent.code.end) {
            if (furthest && furthest->unit != range->unit)
                furthest_other_unit = furthest;
            furthest = range;
        } else if (range->unit != furthest->unit &&
                   (!furthest_other_unit || end > furthest_other_unit->extent.code.end)) {
            furthest_other_unit = range;
        }
    }
}
