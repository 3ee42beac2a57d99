/* Collects a unit's functions and call sites from its scan, and separates live from dead scopes. */
#include "build.h"

#include "base/sort.h"

#include <dwarf.h>

typedef struct {
    Unit *unit;
    const Layout *layout;
    const DieScan *scan;
    LiveScopes *live;
} ScopeCollector;

static RangeLiveness classify_range(const ScopeCollector *collector, const LiveScope *scope,
                                    Range code, bool is_live)
{
    const LocatedRange located = {
        code, dwarf_unit_get_position(collector->unit->die_unit, scope->raw->die)};
    return unit_classify_range(collector->unit, collector->layout, located, is_live);
}

/* Capacity for all of the scan's ranges is reserved, so views of earlier scopes stay valid. */
static void add_live_range(const ScopeCollector *collector, LiveScope *scope, Range range)
{
    collector->live->ranges.items[collector->live->ranges.count++] = range;
    scope->range_count++;
}

/* The DIE of an overridden weak symbol has the overriding symbol's address, but its own size. */
static bool is_overridden(const ScopeCollector *collector, const Scope *raw, Range range)
{
    const Unit *unit = collector->unit;
    if (!unit_has_trait(unit, TRAIT_DIES_FROM_SYMBOLS) || range.start == 0 ||
        ranges_find(&unit->code, range.start))
        return false;
    const char *name = die_get_names((DieRef){unit->die_unit, raw->die}).name;
    const SymbolAliases aliases = layout_find_aliases(collector->layout, range.start);
    for (size_t i = 0; name && i < aliases.count && i < MAX_ALIAS_CANDIDATES; i++)
        if (strcmp(aliases.items[i].name, name) == 0)
            return aliases.items[i].size != range_get_size(range);
    return false;
}

static DieNames intern_function_names(const Unit *unit, const Scope *function)
{
    return dwarf_unit_retain_names(unit->die_unit,
                                   die_get_names((DieRef){unit->die_unit, function->die}));
}

[[gnu::noinline]] static void collect_function(const ScopeCollector *collector, LiveScope *scope)
{
    Unit *unit = collector->unit;
    const Scope *raw = scope->raw;
    DieNames names = {};
    for (uint32_t i = 0; i < raw->range_count; i++) {
        const Range range = collector->scan->ranges.items[raw->first_range + i];
        if (is_overridden(collector, raw, range)) {
            parse_errors_excuse(&unit->errors, PARSE_ERROR_RANGE, range,
                                EXCUSE_ASSEMBLER_OVERRIDDEN_SYMBOL);
            scope->has_dead_range = true;
            continue;
        }
        const bool is_live = unit_function_is_live(unit, collector->layout, range);
        const RangeLiveness status = classify_range(collector, scope, range, is_live);
        if (status == RANGE_EMPTY && is_live)
            vec_push(&unit->empty_functions, range.start);
        if (status == RANGE_DEAD &&
            unit_is_out_of_range_address(unit, collector->layout, range.start))
            vec_push(&unit->out_of_range_subprograms,
                     {range, unit, raw->die, raw->end, intern_function_names(unit, raw),
                      .is_fragment = i > 0});
        if (status != RANGE_LIVE) {
            scope->has_dead_range |= status != RANGE_EMPTY || !is_live;
            continue;
        }
        if (scope->range_count == 0)
            names = intern_function_names(unit, raw);
        add_live_range(collector, scope, range);
        vec_push(&unit->subprograms,
                 {range, unit, raw->die, raw->end, names, .is_fragment = i > 0});
        vec_push(&unit->subprogram_code, range);
    }
}

static bool contains_address(const Ranges *sorted, uint64_t address)
{
    const size_t next = vec_upper_bound(sorted, start, address);
    return next > 0 && address < sorted->items[next - 1].end;
}

/* If the function has no discarded range, a range outside it is an error and not dead code, so it
 * is retained for the rules to report. */
[[gnu::noinline]] static void collect_inner_scope(const ScopeCollector *collector, LiveScope *scope,
                                                  const LiveScope *parent)
{
    const Ranges outer = live_scope_get_ranges(collector->live, parent);
    for (uint32_t i = 0; i < scope->raw->range_count; i++) {
        const Range range = collector->scan->ranges.items[scope->raw->first_range + i];
        if (range.start == range.end ||
            (parent->has_dead_range && !contains_address(&outer, range.start)))
            continue;
        const bool is_in_first_range =
            range.start < range.end && range_encloses(outer.items[0], range);
        const bool is_in_code =
            is_in_first_range || ranges_find(&collector->layout->code, range.start);
        const bool is_outside_code = range.start < range.end && !is_in_code;
        const bool is_live = is_in_code || !parent->has_dead_range;
        if (is_in_first_range || is_outside_code ||
            classify_range(collector, scope, range, is_live) == RANGE_LIVE)
            add_live_range(collector, scope, range);
        else
            scope->has_dead_range = true;
    }
}

static void collect_call_site(const ScopeCollector *collector, const Scope *site,
                              const LiveScope *parent)
{
    if (!site->is_readable)
        return;
    const Ranges outer = live_scope_get_ranges(collector->live, parent);
    const bool is_inside = contains_address(&outer, site->return_address - 1);
    const CallSite call_site = {site->return_address, site->die};
    if (!site->is_tail_call && (is_inside || !parent->has_dead_range))
        vec_push(&collector->unit->call_sites, call_site);
    if (!is_inside && !parent->has_dead_range)
        vec_push(&collector->unit->out_of_scope_call_sites, {call_site, outer.items[0]});
}

/* The children of a scope whose ranges are all empty are reparented to the enclosing scope. */
static bool is_transparent(const LiveScope *scope)
{
    return scope->raw->tag != DW_TAG_subprogram && scope->range_count == 0 &&
           !scope->has_dead_range && scope->raw->is_readable && scope->parent != NO_SCOPE;
}

/* The common case: a single range inside the first range of `parent`. */
static bool is_in_first_parent_range(const ScopeCollector *collector, const Scope *raw,
                                     const LiveScope *parent)
{
    if (raw->range_count != 1 || parent->has_dead_range)
        return false;
    const Range range = collector->scan->ranges.items[raw->first_range];
    return range.start < range.end &&
           range_encloses(collector->live->ranges.items[parent->first_range], range);
}

static void collect_scope(const ScopeCollector *collector, LiveScope *scope)
{
    const LiveScope *scopes = collector->live->list.items;
    const uint16_t tag = scope->raw->tag;
    if (tag == DW_TAG_subprogram) {
        collect_function(collector, scope);
        return;
    }
    if (scope->parent != NO_SCOPE && is_transparent(&scopes[scope->parent]))
        scope->parent = scopes[scope->parent].parent;
    const LiveScope *parent = scope->parent == NO_SCOPE ? nullptr : &scopes[scope->parent];
    if (!parent || parent->range_count == 0) {
        scope->has_dead_range = true;
        return;
    }
    scope->has_dead_range = parent->has_dead_range;
    if (tag == DW_TAG_call_site || tag == DW_TAG_GNU_call_site)
        collect_call_site(collector, scope->raw, parent);
    else if (is_in_first_parent_range(collector, scope->raw, parent))
        add_live_range(collector, scope, collector->scan->ranges.items[scope->raw->first_range]);
    else
        collect_inner_scope(collector, scope, parent);
}

void unit_collect_scopes(Unit *unit, const Layout *layout, const DieScan *scan, LiveScopes *live)
{
    const ScopeCollector collector = {unit, layout, scan, live};
    live->scan = scan;
    live->list.count = live->ranges.count = 0;
    vec_reserve(&live->list, scan->scopes.count + 1);
    vec_reserve(&live->ranges, scan->ranges.count + 1);
    unit_resolve_zero_range(unit, layout, scan);
    vec_each (raw, &scan->scopes) {
        LiveScope *scope = &live->list.items[live->list.count++];
        *scope = (LiveScope){raw, raw->parent, .first_range = (uint32_t)live->ranges.count};
        collect_scope(&collector, scope);
        if (scope->range_count > 1) {
            const Ranges ranges = live_scope_get_ranges(live, scope);
            vec_sort_by(&ranges, start);
        }
    }
}

void unit_finish_scopes(Unit *unit)
{
    ranges_normalize(&unit->subprogram_code);
    vec_sort_by(&unit->call_sites, return_address);
    vec_sort_by(&unit->locations, start);
    vec_trim(&unit->locations);
    if (unit->die_unit->group)
        unit_cache_variable_info(unit);
}

void unit_free_scopes(Unit *unit)
{
    vec_free(&unit->out_of_range_subprograms);
    vec_free(&unit->subprogram_code);
    vec_free(&unit->empty_functions);
    vec_free(&unit->call_sites);
    vec_free(&unit->out_of_scope_call_sites);
    vec_free(&unit->locations);
    vec_free(&unit->variables);
    vec_free(&unit->static_variables);
    inline_tree_deinit(&unit->inline_tree);
}
