/* Classifies the ranges of units and DIEs as live, or as discarded by the linker. */
#include "build.h"

#include "base/parallel.h"
#include "dwarf/ranges.h"
#include "toolchain/naming.h"

#include <dwarf.h>
#include <inttypes.h>

void dead_overlap_update(LocatedRange *dead_overlap, const Layout *layout, LocatedRange dead)
{
    if (dead.code.end > dead_overlap->code.end &&
        !range_is_empty(ranges_find_first_overlap(&layout->code, dead.code)))
        *dead_overlap = dead;
}

/* gold leaves a discarded function at 0 plus its offset, which may be inside live code. */
static bool is_discarded_by_gold(const Unit *unit, const Layout *layout, Range range)
{
    const Range *dead = ranges_find(&unit->dead, range.start);
    if (!dead || !range_encloses(*dead, range))
        return false;
    const Symbol *symbol = layout_find_enclosing_function(layout, range.start);
    if (ranges_find(&unit->code, range.start))
        return symbol && symbol->address != range.start;
    return !symbol || !range_equals(range_from_size(symbol->address, symbol->size), range);
}

bool unit_span_is_live(const Unit *unit, const Layout *layout, Range range)
{
    if (range.start == 0)
        return unit->zero_range_end != 0 && range.end == unit->zero_range_end;
    return layout_is_live(layout, range) && !is_discarded_by_gold(unit, layout, range);
}

bool unit_function_is_live(const Unit *unit, const Layout *layout, Range range)
{
    if (!layout_is_live(layout, range))
        return false;
    return range.start == 0 ? unit->zero_range_end != 0
                            : !is_discarded_by_gold(unit, layout, range);
}

/* Linker tombstones are 0, 1, -1 and -2. gold adds the offset within the discarded section. */
bool unit_is_out_of_range_address(const Unit *unit, const Layout *layout, uint64_t address)
{
    if (address <= 1 ||
        address >= get_address_mask(unit->main_unit->header.format.address_size) - 1 ||
        ranges_find(&layout->code, address))
        return false;
    const Range *dead = ranges_find(&unit->dead, address);
    return !dead || dead->start > 1;
}

RangeLiveness unit_classify_range(Unit *unit, const Layout *layout, LocatedRange range,
                                  bool is_live)
{
    const Range code = range.code;
    if (code.start == code.end)
        return RANGE_EMPTY;
    if (!is_live) {
        dead_overlap_update(&unit->dead_overlap, layout, range);
        return RANGE_DEAD;
    }
    if (code.start < code.end && layout_contains_end(layout, code))
        return RANGE_LIVE;
    if (parse_errors_try_reserve(&unit->errors, PARSE_ERROR_RANGE))
        parse_errors_add(&unit->errors, PARSE_ERROR_RANGE, range.at, "the range %s %s",
                         layout_format_range(layout, code).text,
                         code.end < code.start ? "ends before it starts"
                                               : "extends past the end of executable memory")
            ->code = range_from_size(code.start, 1);
    return RANGE_INVALID;
}

bool layout_has_code_at_zero(const Layout *layout)
{
    return ranges_find(&layout->code, 0) != nullptr;
}

void unit_read_ranges(Unit *unit, const Layout *layout)
{
    const DwarfUnit *main_unit = unit->main_unit;
    Ranges raw_ranges = {};
    unit->has_invalid_ranges = !ranges_read(main_unit, main_unit->header.root, &main_unit->code,
                                            &raw_ranges, &unit->errors);
    vec_each (range, &raw_ranges) {
        *range = layout_resolve_empty_sections(layout, *range);
        const LocatedRange located = {*range,
                                      dwarf_unit_get_position(main_unit, main_unit->header.root)};
        /* unit_resolve_zero_range later removes the live range from `dead`. */
        if (range->start == 0 && layout_has_code_at_zero(layout)) {
            vec_push(&unit->dead, *range);
            continue;
        }
        const RangeLiveness status =
            unit_classify_range(unit, layout, located, layout_is_live(layout, *range));
        if (status == RANGE_LIVE)
            vec_push(&unit->ranges, *range);
        else if (status == RANGE_DEAD)
            vec_push(&unit->dead, *range);
        unit->has_invalid_ranges |= status == RANGE_INVALID;
    }
    vec_free(&raw_ranges);
    vec_append(&unit->code, &unit->ranges);
    ranges_normalize(&unit->code);
    if (!layout_has_code_at_zero(layout))
        ranges_normalize(&unit->dead);
}

typedef struct {
    DebugModel *debug;
    const Layout *layout;
} RangesJob;

static void read_ranges_task(void *context, size_t index, unsigned worker)
{
    (void)worker;
    const RangesJob *job = context;
    Unit *unit = &job->debug->units.items[index];
    if (unit->can_have_code && unit->main_unit->has_root && !unit->range_owner)
        unit_read_ranges(unit, job->layout);
}

typedef struct {
    uint64_t list_offset;
    Unit *unit;
} RangeListUse;

typedef VEC(RangeListUse) RangeListUses;

static RangeListUses collect_range_list_uses(const DebugModel *debug)
{
    RangeListUses uses = {};
    vec_each (unit, &debug->units) {
        const DwarfUnit *main_unit = unit->main_unit;
        if (unit->can_have_code && main_unit->code.ranges.kind != VALUE_NONE)
            vec_push(&uses,
                     {dwarf_unit_find_range_list(main_unit, main_unit->code.ranges).position.offset,
                      unit});
    }
    vec_sort_by(&uses, list_offset);
    return uses;
}

static bool is_same_range_list(const RangeListUse *first, const RangeListUse *second)
{
    const DwarfUnit *a = first->unit->main_unit, *b = second->unit->main_unit;
    return first->list_offset == second->list_offset && first->list_offset != NO_OFFSET &&
           a->base_address == b->base_address && a->addresses.base == b->addresses.base &&
           a->header.format.version == b->header.format.version;
}

bool units_share_range_list(const DebugModel *debug)
{
    RangeListUses uses = collect_range_list_uses(debug);
    bool is_shared = false;
    for (size_t i = 1; i < uses.count; i++)
        is_shared |= is_same_range_list(&uses.items[i - 1], &uses.items[i]);
    vec_free(&uses);
    return is_shared;
}

/* Any number of units may reference one range list, which is then read once. */
static void assign_range_owners(DebugModel *debug)
{
    RangeListUses uses = collect_range_list_uses(debug);
    for (size_t first = 0, i = 1; i < uses.count; i++) {
        if (is_same_range_list(&uses.items[first], &uses.items[i]))
            uses.items[i].unit->range_owner = uses.items[first].unit;
        else
            first = i;
    }
    vec_free(&uses);
}

void units_read_ranges(DebugModel *debug, const Layout *layout, unsigned jobs)
{
    if (!layout_has_code_at_zero(layout))
        assign_range_owners(debug);
    parallel_for(jobs, debug->units.count, read_ranges_task, &(RangesJob){debug, layout});
    vec_each (unit, &debug->units) {
        if (!unit->range_owner)
            continue;
        unit->ranges = unit->range_owner->ranges;
        unit->code = unit->range_owner->code;
        unit->dead = unit->range_owner->dead;
        unit->has_invalid_ranges = unit->range_owner->has_invalid_ranges;
    }
}

/* Summary of the unit's subprograms at address 0. */
typedef struct {
    bool has_function;
    uint64_t live_end; /* end of the function that matches the symbol at 0; or 0 */
} ZeroAddressFunctions;

static ZeroAddressFunctions find_zero_address_functions(const Unit *unit, const Layout *layout,
                                                        const DieScan *scan)
{
    ZeroAddressFunctions at_zero = {};
    vec_each (scope, &scan->scopes) {
        for (uint32_t i = 0; scope->tag == DW_TAG_subprogram && i < scope->range_count; i++) {
            const Range range = scan->ranges.items[scope->first_range + i];
            if (range.start != 0 || range.end == 0)
                continue;
            at_zero.has_function = true;
            Budget *budget = unit->main_unit->file->budget;
            if (!layout_is_live(layout, range) || budget_is_exhausted(budget))
                continue;
            const SymbolAliases aliases = layout_find_aliases(layout, 0);
            budget_charge(budget, aliases.count);
            if (aliases.count == 0 ||
                names_match_any_symbol(die_get_names((DieRef){unit->die_unit, scope->die}),
                                       aliases))
                at_zero.live_end = range.end;
        }
    }
    return at_zero;
}

static bool ends_between_functions(const Layout *layout, Range range)
{
    const Symbol *symbol = layout_find_enclosing_function(layout, range.end);
    return layout_contains_end(layout, range) && (!symbol || symbol->address == range.end);
}

void unit_resolve_zero_range(Unit *unit, const Layout *layout, const DieScan *scan)
{
    if (!layout_has_code_at_zero(layout))
        return;
    const ZeroAddressFunctions at_zero = find_zero_address_functions(unit, layout, scan);
    Range *live = nullptr;
    vec_each (range, &unit->dead) {
        if (range->start != 0 || range->end == 0 || (at_zero.has_function && !at_zero.live_end))
            continue;
        if (range->end == at_zero.live_end ||
            (!live && range->end > at_zero.live_end && ends_between_functions(layout, *range)))
            live = range;
    }
    unit->zero_range_end = live ? live->end : at_zero.live_end;
    if (live) {
        vec_push(&unit->ranges, *live);
        vec_push(&unit->code, *live);
        ranges_normalize(&unit->code);
        *live = (Range){};
    }
    ranges_normalize(&unit->dead);
    vec_each (range, &unit->dead)
        dead_overlap_update(&unit->dead_overlap, layout,
                            (LocatedRange){*range, unit_get_offset(unit)});
}
