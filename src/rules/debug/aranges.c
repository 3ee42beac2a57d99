#include "debug_checks.h"
#include "unsorted_summary.h"

#include <inttypes.h>

/* The combined .debug_aranges sets of one unit. */
typedef struct {
    bool has_set;
    bool has_invalid_tuple; /* which range-invalid reports */
    SectionOffset get_aranges_offset;
    Ranges code;
} UnitAranges;

typedef struct {
    Lint *lint;
    const Model *model;
    const DebugModel *debug;
    UnitAranges *aranges; /* for each unit */
    AttributedRanges ranges;
    Ranges listed_by_owner;  /* normalised: subprogram code that its own unit's set lists */
    uint64_t previous_start; /* of the last set with live code */
    UnsortedSummary unsorted;
} CheckContext;

static SectionOffset get_aranges_offset(const CheckContext *check, uint64_t offset)
{
    return dwarf_get_position(&check->debug->main.file, DEBUG_ARANGES, offset);
}

static Range get_first_code_range(const Unit *unit)
{
    if (unit->subprogram_code.count > 0)
        return unit->subprogram_code.items[0];
    return unit->code.count > 0 ? unit->code.items[0] : (Range){};
}

static bool validate_tuple(const CheckContext *check, const Unit *unit, const ArangeTuple *tuple)
{
    const Layout *layout = &check->model->layout;
    if (layout_contains_end(layout, tuple->code))
        return true;
    const FindingSpec spec = {.rule = RULE_RANGE_INVALID,
                              .code = range_from_size(tuple->code.start, 1),
                              .section_offset = get_aranges_offset(check, tuple->offset),
                              .unit = unit};
    lint_emit(check->lint, &spec, ".debug_aranges: the range %s extends outside executable memory",
              layout_format_range(layout, tuple->code).text);
    return false;
}

static void collect_set(CheckContext *check, const ArangeSet *set, const Unit *unit)
{
    UnitAranges *aranges = &check->aranges[unit - check->debug->units.items];
    aranges->has_set = true;
    aranges->get_aranges_offset = get_aranges_offset(check, set->offset);
    const bool is_linked = check->model->binary->image->type != ET_REL;
    const ArangeTuple *first = nullptr, *previous = nullptr, *unsorted = nullptr;
    for (size_t i = 0; i < set->tuple_count; i++) {
        const ArangeTuple *tuple = &check->debug->aranges.tuples.items[set->first_tuple + i];
        if (!unit_span_is_live(unit, &check->model->layout, tuple->code))
            continue;
        if (!validate_tuple(check, unit, tuple)) {
            aranges->has_invalid_tuple =
                lint_can_defer_to_rule(check->lint, RULE_ARANGES_MISMATCH, RULE_RANGE_INVALID);
            continue;
        }
        if (!unsorted &&
            tuple->code.start < (previous ? previous->code.start : check->previous_start))
            unsorted = tuple;
        first = first ? first : tuple;
        previous = tuple;
        vec_push(&aranges->code, tuple->code);
        vec_push(&check->ranges, {{tuple->code, get_aranges_offset(check, tuple->offset)}, unit});
    }
    if (unsorted && is_linked)
        unsorted_summary_add(
            &check->unsorted, check->lint,
            &(FindingSpec){.rule = RULE_ARANGES_UNSORTED,
                           .code = unsorted->code,
                           .section_offset = get_aranges_offset(check, unsorted->offset),
                           .unit = unit},
            unsorted == first
                ? "the .debug_aranges set of %s starts at a lower address than the previous set"
                : "the .debug_aranges tuples of %s are not sorted by address",
            unit_get_label(unit));
    if (first)
        check->previous_start = first->code.start;
    if (set->early_terminator != NO_OFFSET)
        lint_emit(check->lint,
                  &(FindingSpec){.rule = RULE_ARANGES_EARLY_TERMINATOR,
                                 .code = get_first_code_range(unit),
                                 .section_offset = get_aranges_offset(check, set->early_terminator),
                                 .unit = unit},
                  "the .debug_aranges set of %s has a premature (0, 0) terminator",
                  unit_get_label(unit));
}

/* Returns false if the debug_info_offset of `set` is invalid. */
static bool check_set(CheckContext *check, const ArangeSet *set)
{
    const Unit *unit = debug_find_unit(check->debug, set->unit_offset);
    if (unit && unit->can_have_code) {
        if (unit->main_unit->has_root)
            collect_set(check, set, unit);
        return true;
    }
    /* The real start of a unit with an invalid header is unknown. */
    const DwarfUnit *enclosing = debug_info_find_unit(&check->debug->main, set->unit_offset);
    if (enclosing && !enclosing->header.is_usable)
        return true;
    const Range code =
        set->tuple_count ? check->debug->aranges.tuples.items[set->first_tuple].code : (Range){};
    const FindingSpec spec = {.rule = RULE_ARANGES_MALFORMED,
                              .code =
                                  layout_is_live(&check->model->layout, code) ? code : (Range){},
                              .section_offset = get_aranges_offset(check, set->offset)};
    lint_emit(check->lint, &spec,
              ".debug_aranges: no compile unit starts at the set's debug_info_offset 0x%" PRIx64,
              set->unit_offset);
    return false;
}

static void check_range_listed(const CheckContext *check, const Unit *unit,
                               const UnitAranges *aranges, Range code)
{
    const Range gap = ranges_find_first_gap(&aranges->code, code);
    if (!range_is_empty(gap))
        lint_emit(check->lint,
                  &(FindingSpec){.rule = RULE_ARANGES_MISMATCH,
                                 .code = gap,
                                 .section_offset = aranges->get_aranges_offset,
                                 .unit = unit},
                  "the .debug_aranges set of %s omits %s", unit_get_label(unit),
                  range_equals(gap, code) ? "this function" : "part of this function");
}

/* Padding may differ between the tables, so only functions are compared. */
static void check_omissions(const CheckContext *check, const Unit *unit, const UnitAranges *aranges)
{
    vec_each (subprogram, &unit->subprograms) {
        if (!range_is_empty(ranges_find_first_gap(&aranges->code, subprogram->code)) &&
            !excuse_unlisted_function(check->lint, RULE_ARANGES_MISMATCH, subprogram))
            check_range_listed(check, unit, aranges, subprogram->code);
    }
    if (unit->subprograms.count > 0 || unit->range_owner)
        return;
    const Functions *functions = &check->model->functions;
    vec_each (range, &unit->code) {
        const Range gap = ranges_find_first_gap(&aranges->code, *range);
        const Function *function = model_find_overlapping_function(check->model, gap);
        const Function *end = functions->items + functions->count;
        size_t visited_count = 0;
        for (; function && function < end && function->code.start < range->end &&
               !budget_is_exhausted(unit->main_unit->file->budget);
             function++, visited_count++) {
            if (!function->unit && !function->is_stub &&
                unit_describes_address(unit, function->code.start))
                check_range_listed(check, unit, aranges, range_intersect(function->code, *range));
        }
        budget_charge(unit->main_unit->file->budget, visited_count);
    }
}

/* If the owning unit's set also lists the function, aranges-overlap reports it instead. */
static void check_foreign_functions(const CheckContext *check, const Unit *unit,
                                    const UnitAranges *aranges)
{
    vec_each (range, &aranges->code) {
        for (Range rest = *range, gap;
             !range_is_empty(gap = ranges_find_first_gap(&unit->subprogram_code, rest));
             rest.start = gap.end) {
            const Range foreign = ranges_find_first_overlap(&check->debug->subprogram_code, gap);
            const Function *function = model_find_overlapping_function(check->model, foreign);
            if (!function || !function->unit ||
                (ranges_find(&check->listed_by_owner, foreign.start) &&
                 lint_can_defer_to_rule(check->lint, RULE_ARANGES_MISMATCH,
                                        RULE_ARANGES_OVERLAP)) ||
                (ranges_find(&unit->code, foreign.start) &&
                 unit_describes_address(unit, foreign.start)))
                continue;
            const FindingSpec spec = {
                .rule = RULE_ARANGES_MISMATCH,
                .code = range_intersect(foreign, function->code),
                .section_offset = aranges->get_aranges_offset,
                .unit = unit,
                .related_locations = {{unit_get_label(unit), *range, aranges->get_aranges_offset},
                                      {unit_get_label(function->unit), function->code,
                                       unit_get_offset(function->unit)}},
            };
            lint_emit(check->lint, &spec, "the .debug_aranges set of %s covers a function of %s",
                      unit_get_label(unit), unit_get_label(function->unit));
        }
    }
}

static void compare_with_units(CheckContext *check, bool all_sets_known)
{
    const DebugModel *debug = check->debug;
    for (size_t i = 0; i < debug->units.count; i++) {
        UnitAranges *aranges = &check->aranges[i];
        ranges_normalize(&aranges->code);
        vec_each (subprogram, &debug->units.items[i].subprograms)
            vec_push(&check->listed_by_owner,
                     ranges_find_first_overlap(&aranges->code, subprogram->code));
    }
    ranges_normalize(&check->listed_by_owner);

    for (size_t i = 0; i < debug->units.count; i++) {
        const Unit *unit = &debug->units.items[i];
        UnitAranges *aranges = &check->aranges[i];
        if (aranges->has_set && !aranges->has_invalid_tuple)
            check_omissions(check, unit, aranges);
        if (aranges->has_set)
            check_foreign_functions(check, unit, aranges);
        else if (all_sets_known && !range_is_empty(get_first_code_range(unit)))
            lint_emit(check->lint,
                      &(FindingSpec){.rule = RULE_ARANGES_MISSING_UNIT,
                                     .code = get_first_code_range(unit),
                                     .section_offset = get_aranges_offset(check, NO_OFFSET),
                                     .unit = unit},
                      "%s has code, but no set in .debug_aranges", unit_get_label(unit));
        vec_free(&aranges->code);
    }
}

static void report_missing_section(Lint *lint, const DebugModel *debug)
{
    vec_each (unit, &debug->units) {
        if (!range_is_empty(get_first_code_range(unit))) {
            lint_emit(lint,
                      &(FindingSpec){.rule = RULE_ARANGES_ABSENT,
                                     .section_offset = {".debug_aranges", NO_OFFSET}},
                      "there is no .debug_aranges");
            return;
        }
    }
}

void check_aranges(Lint *lint)
{
    const Model *model = lint_get_model(lint);
    const DebugModel *debug = model->debug;
    if (debug->aranges_error) {
        lint_skip_rules(lint, NEEDS_ARANGES, "%s", debug->aranges_error);
        return;
    }
    if (dwarf_get_section_size(&debug->main.file, DEBUG_ARANGES) == 0) {
        report_missing_section(lint, debug);
        return;
    }
    AUTO_FREE UnitAranges *aranges = mem_alloc(debug->units.count, sizeof *aranges);
    CheckContext check = {lint, model, debug, .aranges = aranges};
    bool all_sets_known = debug->aranges.is_complete;
    vec_each (set, &debug->aranges.sets)
        all_sets_known &= check_set(&check, set);
    unsorted_summary_emit(&check.unsorted, lint, "set");
    if (!all_sets_known && !debug->units_error)
        lint_skip_rules(lint, NEEDS_ARANGES,
                        ".debug_aranges has an address range set that cannot be parsed");

    compare_with_units(&check, all_sets_known);
    check_overlaps(
        lint,
        (OverlapRule){RULE_ARANGES_OVERLAP, "the .debug_aranges set of ", .within_unit = false},
        &check.ranges);
    vec_free(&check.ranges);
    vec_free(&check.listed_by_owner);
}
