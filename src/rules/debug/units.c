/* Checks the ranges of units against each other and against their subprograms. */
#include "debug_checks.h"
#include "unsorted_summary.h"

#include "dwarf/ranges.h"

#include <dwarf.h>
#include <inttypes.h>

constexpr unsigned MAX_STUBS_SKIPPED = 64;

static Range get_unit_bounds(const Unit *unit)
{
    return (Range){unit->code.items[0].start, vec_last(&unit->code)->end};
}

static bool has_range_attribute(const Unit *unit)
{
    const CodeAttributes *code = &unit->main_unit->code;
    return code->ranges.kind != VALUE_NONE || code->high_pc.kind != VALUE_NONE;
}

/* Strict DWARF 2 has no DW_AT_ranges, so gcc emits no range for a non-contiguous unit. */
static bool requires_ranges(const Unit *unit)
{
    const DwarfUnit *header_unit = unit->main_unit;
    return has_range_attribute(unit) ||
           (header_unit->tag != DW_TAG_partial_unit && header_unit->header.format.version > 2);
}

/* Consumers find a unit without range attributes, as from clang 3.4, through .debug_aranges.
 * Returns a set for each unit, which is empty if the unit has such an attribute. */
static Ranges *collect_fallback_ranges(const DebugModel *debug)
{
    Ranges *fallbacks = mem_alloc(debug->units.count, sizeof *fallbacks);
    vec_each (set, &debug->aranges.sets) {
        const Unit *unit = debug_find_unit(debug, set->unit_offset);
        if (!unit || has_range_attribute(unit))
            continue;
        for (size_t i = 0; i < set->tuple_count; i++)
            vec_push(&fallbacks[unit - debug->units.items],
                     debug->aranges.tuples.items[set->first_tuple + i].code);
    }
    for (size_t i = 0; i < debug->units.count; i++)
        ranges_normalize(&fallbacks[i]);
    return fallbacks;
}

static bool is_listed_by_another_unit(const DebugModel *debug, const SubprogramRange *subprogram)
{
    const SubprogramSpan copies = debug_find_subprograms(debug, subprogram->code.start);
    for (size_t i = 0; i < copies.count && i < MAX_ALIAS_CANDIDATES; i++)
        if (range_is_empty(ranges_find_first_gap(&copies.items[i]->unit->code, subprogram->code)))
            return true;
    return false;
}

/* An assembler's DIE has no more information than the symbol, so only line rows could be lost. */
bool excuse_unlisted_function(Lint *lint, RuleId rule, const SubprogramRange *subprogram)
{
    const Unit *unit = subprogram->unit;
    if (!unit_has_trait(unit, TRAIT_DIES_FROM_SYMBOLS) ||
        !range_is_empty(ranges_find_first_overlap(&unit->code, subprogram->code)))
        return false;
    ExcuseId excuse = EXCUSE_NONE;
    if (is_listed_by_another_unit(lint_get_model(lint)->debug, subprogram))
        excuse = EXCUSE_ASSEMBLER_FOREIGN_SYMBOL;
    else if (unit->lines && unit->lines->is_complete &&
             range_is_empty(ranges_find_first_overlap(&unit->lines->covered, subprogram->code)))
        excuse = EXCUSE_ASSEMBLER_CODE_WITHOUT_ROWS;
    if (excuse)
        lint_excuse(lint, rule, subprogram->code, excuse);
    return excuse != EXCUSE_NONE;
}

/* The entries of a unit's range list that follow a (0, 0) pair. */
typedef struct {
    bool is_read;
    SectionOffset terminator;
    Ranges code; /* a set */
} RangeListTail;

/* The list of another unit may follow, and cover a function that both units define. */
static bool is_in_list_tail(const DebugModel *debug, const SubprogramRange *subprogram, Range gap,
                            RangeListTail *tail)
{
    const Unit *unit = subprogram->unit;
    if (!tail->is_read) {
        tail->is_read = true;
        tail->terminator = ranges_read_after_terminator(
            unit->main_unit, unit->main_unit->code.ranges, &unit->subprogram_code, &tail->code);
        ranges_normalize(&tail->code);
    }
    return ranges_find(&tail->code, gap.start) && !is_listed_by_another_unit(debug, subprogram);
}

static void check_functions_within_unit(Lint *lint, const Unit *unit, const Ranges *fallback)
{
    if (unit->subprograms.count == 0 ||
        (unit->has_invalid_ranges &&
         lint_can_defer_to_rule(lint, RULE_CU_MISSES_FUNCTION, RULE_RANGE_INVALID)))
        return;
    if (!requires_ranges(unit)) {
        lint_excuse_many(lint, RULE_CU_MISSES_FUNCTION, unit->subprograms.items[0].code,
                         unit->subprograms.count, EXCUSE_OPTIONAL_UNIT_RANGES);
        return;
    }
    RangeListTail tail = {};
    vec_each (subprogram, &unit->subprograms) {
        const Range gap = ranges_find_first_gap(&unit->code, subprogram->code);
        if (range_is_empty(gap) ||
            excuse_unlisted_function(lint, RULE_CU_MISSES_FUNCTION, subprogram))
            continue;
        if (range_is_empty(ranges_find_first_gap(fallback, subprogram->code))) {
            lint_excuse(lint, RULE_CU_MISSES_FUNCTION, subprogram->code,
                        EXCUSE_OPTIONAL_UNIT_RANGES);
            continue;
        }
        const size_t next = ranges_find_index(&unit->code, subprogram->code.start);
        const Range nearest =
            unit->code.count == 0 ? (Range){} : unit->code.items[next - (next == unit->code.count)];
        const FindingSpec spec = {
            .rule = RULE_CU_MISSES_FUNCTION,
            .code = gap,
            .section_offset = unit_get_offset(unit),
            .unit = unit,
            .related_locations = {{"the function", subprogram->code,
                                   dwarf_unit_get_position(unit->die_unit, subprogram->die)},
                                  {unit->code.count ? "the unit's nearest range"
                                                    : "the unit has no live range",
                                   nearest, unit_get_offset(unit)}},
        };
        if (is_in_list_tail(lint_get_model(lint)->debug, subprogram, gap, &tail))
            lint_emit(lint, &spec,
                      "the range list of %s ends before this function's entry, at the (0, 0) pair "
                      "at %s+0x%" PRIx64 "; the linker must write (1, 1) for discarded code",
                      unit_get_label(unit), tail.terminator.section, tail.terminator.offset);
        else
            lint_emit(lint, &spec, "%s lies outside the ranges of its unit, %s",
                      range_equals(gap, subprogram->code) ? "the function" : "part of the function",
                      unit_get_label(unit));
    }
    vec_free(&tail.code);
}

static void check_unit_order(Lint *lint, UnsortedSummary *unsorted, const Unit *previous,
                             const Unit *unit)
{
    const Range earlier = get_unit_bounds(previous), later = get_unit_bounds(unit);
    if (later.start >= earlier.end)
        return;
    const FindingSpec spec = {
        .rule = RULE_CU_UNSORTED,
        .code = unit->code.items[0],
        .section_offset = unit_get_offset(unit),
        .unit = unit,
        .related_locations = {{unit_get_label(previous), earlier, unit_get_offset(previous)},
                              {unit_get_label(unit), later, unit_get_offset(unit)}},
    };
    unsorted_summary_add(unsorted, lint, &spec, "%s %s the previous unit, %s", unit_get_label(unit),
                         range_overlaps(earlier, later) ? "interleaves with"
                                                        : "is at a lower address than",
                         unit_get_label(previous));
}

static void check_self_overlap(Lint *lint, const Unit *unit)
{
    Ranges ranges = {};
    vec_append(&ranges, &unit->ranges);
    vec_sort_by(&ranges, start);
    Range furthest = {};
    vec_each (range, &ranges) {
        if (range_overlaps(furthest, *range) && !range_equals(furthest, *range)) {
            const FindingSpec spec = {.rule = RULE_RANGE_OVERLAP,
                                      .code = range_intersect(furthest, *range),
                                      .section_offset = unit_get_offset(unit),
                                      .unit = unit,
                                      .related_locations = {{"first range", .code = furthest},
                                                            {"second range", .code = *range}}};
            lint_emit(lint, &spec, "two DW_AT_ranges entries of %s overlap", unit_get_label(unit));
            break;
        }
        furthest = range->end > furthest.end ? *range : furthest;
    }
    vec_free(&ranges);
}

/* Overlaps across units are reported as cu-overlap, if enabled. Assembly may nest entry points. */
static void check_function_overlaps(Lint *lint, const DebugModel *debug)
{
    const bool checks_across_units =
        !lint_can_defer_to_rule(lint, RULE_RANGE_OVERLAP, RULE_CU_OVERLAP);
    const SubprogramRange *furthest = nullptr;
    vec_each (entry, &debug->subprograms) {
        const SubprogramRange *subprogram = *entry;
        /* The copies of a merged function have the same start, but may differ in size. */
        const bool overlaps =
            furthest &&
            (furthest->unit == subprogram->unit ||
             (checks_across_units && furthest->code.start != subprogram->code.start)) &&
            subprogram->code.start < furthest->code.end &&
            !range_equals(furthest->code, subprogram->code);
        if (overlaps && unit_has_trait(subprogram->unit, TRAIT_HAND_WRITTEN) &&
            (range_encloses(furthest->code, subprogram->code) ||
             range_encloses(subprogram->code, furthest->code))) {
            lint_excuse(lint, RULE_RANGE_OVERLAP, subprogram->code, EXCUSE_NESTED_ASSEMBLY_ENTRY);
        } else if (overlaps) {
            const SectionOffset first_die =
                dwarf_unit_get_position(furthest->unit->die_unit, furthest->die);
            const FindingSpec spec = {
                .rule = RULE_RANGE_OVERLAP,
                .code = range_intersect(furthest->code, subprogram->code),
                .section_offset = first_die,
                .unit = subprogram->unit,
                .related_symbol =
                    model_find_symbol_name(lint_get_model(lint), furthest->code.start),
                .related_locations = {
                    {"first function", furthest->code, first_die},
                    {"second function", subprogram->code,
                     dwarf_unit_get_position(subprogram->unit->die_unit, subprogram->die)}}};
            lint_emit(lint, &spec, "the DW_TAG_subprogram of %s also covers this code",
                      spec.related_symbol ? RELATED_SYMBOL_PLACEHOLDER : "another function");
        }
        if (!furthest || subprogram->code.end > furthest->code.end)
            furthest = subprogram;
    }
}

/* Skips stubs: they come first in memory, but have no names or lines for dead code to hide. */
static const Function *find_first_overlapped_function(const Model *model, Range dead)
{
    const Function *first = model_find_overlapping_function(model, dead), *function = first;
    for (unsigned skipped_count = 0;
         function && function->is_stub && skipped_count < MAX_STUBS_SKIPPED; skipped_count++)
        function = model_find_overlapping_function(model, (Range){function->code.end, dead.end});
    return function ? function : first;
}

/* A discarded function appears in the unit's ranges, its DIE and its line sequence. Report it once.
 */
static void check_discarded_code(Lint *lint, const Unit *unit)
{
    const Model *model = lint_get_model(lint);
    LocatedRange discarded = unit->dead_overlap;
    if (unit->lines && unit->lines->units.count > 0 && unit->lines->units.items[0] == unit)
        dead_overlap_update(&discarded, &model->layout, unit->lines->dead_overlap);
    const Function *function = find_first_overlapped_function(model, discarded.code);
    if (!function)
        return;
    const FindingSpec spec = {
        .rule = RULE_DEAD_CODE_SHADOWS,
        .code = range_intersect(function->code, discarded.code),
        .section_offset = discarded.at,
        .unit = unit,
        .related_locations = {{"discarded code", discarded.code, discarded.at},
                              {"live code", .code = function->code}},
    };
    lint_emit(lint, &spec, "the address range of discarded code in %s overlaps live code",
              unit_get_label(unit));
}

void check_units(Lint *lint)
{
    const DebugModel *debug = lint_get_model(lint)->debug;
    const bool is_linked = lint_get_model(lint)->binary->image->type != ET_REL;
    AttributedRanges ranges = {};
    UnsortedSummary unsorted = {};
    const Unit *previous = nullptr;
    AUTO_FREE Ranges *fallbacks = collect_fallback_ranges(debug);
    vec_each (unit, &debug->units) {
        Ranges *fallback = &fallbacks[unit - debug->units.items];
        check_functions_within_unit(lint, unit, fallback);
        vec_free(fallback);
        check_discarded_code(lint, unit);
        if (unit->code.count == 0)
            continue;
        if (previous && is_linked)
            check_unit_order(lint, &unsorted, previous, unit);
        previous = unit;
        if (!unit->range_owner)
            check_self_overlap(lint, unit);
        /* For a unit that duplicates another's range list, the first range represents all of them.
         */
        for (size_t i = 0; i < (unit->range_owner ? 1 : unit->ranges.count); i++)
            vec_push(&ranges, {{unit->ranges.items[i], unit_get_offset(unit)}, unit});
    }
    unsorted_summary_emit(&unsorted, lint, "unit");
    check_overlaps(lint, (OverlapRule){RULE_CU_OVERLAP, "", .within_unit = false}, &ranges);
    vec_free(&ranges);
    check_function_overlaps(lint, debug);
}
