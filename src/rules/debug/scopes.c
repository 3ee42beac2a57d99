/* Checks lexical blocks, inlined calls and call sites while their unit is being scanned. */
#include "debug_checks.h"

#include "dwarf/names.h"
#include "dwarf/type.h"

#include <dwarf.h>

typedef struct {
    Range code;
    uint32_t scope;
} ScopeRange;

/* The state for checking the children of one scope. */
typedef struct {
    Ranges set;          /* the scope's own ranges, normalised on demand */
    uint64_t end;        /* the end of the last child range, in DIE order */
    bool is_unsorted;    /* a child range started before `end` */
    ScopeRange furthest; /* the child range with the highest end so far, in address order */
} ChildState;

typedef struct {
    Lint *lint;
    const Unit *unit;
    const LiveScopes *live;
    uint32_t root;                /* the index of the current outermost scope */
    VEC(ChildState) child_states; /* one per scope, starting at `root` */
    bool has_unsorted, has_sets;  /* whether any of `child_states` is unsorted, or has a `set` */
    bool has_inlined_call;        /* in the current outermost scope, so far */
    VEC(ScopeRange) scope_ranges;
} CheckContext;

static ChildState *get_child_state(const CheckContext *check, uint32_t scope)
{
    return &check->child_states.items[scope - check->root];
}

static const Range *get_scope_ranges(const CheckContext *check, const LiveScope *scope)
{
    return check->live->ranges.items + scope->first_range;
}

static SectionOffset get_die_offset(const CheckContext *check, const LiveScope *scope)
{
    return dwarf_unit_get_position(check->unit->die_unit, scope->raw->die);
}

static const char *get_scope_label(const LiveScope *scope)
{
    if (scope->raw->tag == DW_TAG_inlined_subroutine)
        return "DW_TAG_inlined_subroutine";
    return scope->raw->tag == DW_TAG_subprogram ? "DW_TAG_subprogram" : "block";
}

static Range find_first_gap(CheckContext *check, uint32_t parent, Range range)
{
    const LiveScope *scope = &check->live->list.items[parent];
    const Ranges sorted = live_scope_get_ranges(check->live, scope);
    const size_t next = vec_upper_bound(&sorted, start, range.start);
    if (next > 0 && range_encloses(sorted.items[next - 1], range))
        return (Range){};
    Ranges *set = &get_child_state(check, parent)->set;
    if (set->count == 0) {
        check->has_sets = true;
        vec_append(set, &sorted);
        ranges_normalize(set);
    }
    return ranges_find_first_gap(set, range);
}

[[gnu::noinline]] static void check_inside_parent(CheckContext *check, const LiveScope *scope)
{
    const LiveScope *parent = &check->live->list.items[scope->parent];
    const Range *outer = get_scope_ranges(check, parent);
    for (uint32_t i = 0; i < scope->range_count; i++) {
        const Range range = get_scope_ranges(check, scope)[i];
        const Range gap = find_first_gap(check, scope->parent, range);
        if (range_is_empty(gap))
            continue;
        /* Attribute the finding to the function that owns the DIE, wherever the range points. */
        const Range parent_bounds = {outer[0].start, outer[parent->range_count - 1].end};
        const bool starts_inside = gap.start != range.start;
        const FindingSpec spec = {
            .rule = RULE_RANGE_ESCAPES_PARENT,
            .code = starts_inside ? (Range){range.start, gap.start} : outer[0],
            .section_offset = get_die_offset(check, scope),
            .unit = check->unit,
            .related_locations = {{get_scope_label(scope), range, get_die_offset(check, scope)},
                                  {"its parent", parent_bounds, get_die_offset(check, parent)}}};
        lint_emit(check->lint, &spec, "a %s covers %s, outside the ranges of its parent %s",
                  get_scope_label(scope),
                  layout_format_range(&lint_get_model(check->lint)->layout, gap).text,
                  get_scope_label(parent));
        return;
    }
}

static void report_overlap(const CheckContext *check, ScopeRange earlier, ScopeRange later)
{
    const LiveScope *a = &check->live->list.items[earlier.scope];
    const LiveScope *b = &check->live->list.items[later.scope];
    const FindingSpec spec = {
        .rule = RULE_RANGE_OVERLAP,
        .code = range_intersect(earlier.code, later.code),
        .section_offset = get_die_offset(check, b),
        .unit = check->unit,
        .related_locations = {{get_scope_label(a), earlier.code, get_die_offset(check, a)},
                              {get_scope_label(b), later.code, get_die_offset(check, b)}}};
    if (a == b)
        lint_emit(check->lint, &spec, "two ranges of one %s overlap", get_scope_label(a));
    else
        lint_emit(check->lint, &spec, "the ranges of two sibling scopes overlap");
}

static bool is_nested_scope_with_code(const LiveScope *scope)
{
    return scope->raw->tag != DW_TAG_subprogram && scope->range_count > 0;
}

static void track_child_order(CheckContext *check, const LiveScope *scope)
{
    ChildState *child_state = get_child_state(check, scope->parent);
    for (uint32_t i = 0; i < scope->range_count; i++) {
        child_state->is_unsorted |= get_scope_ranges(check, scope)[i].start < child_state->end;
        child_state->end = get_scope_ranges(check, scope)[i].end;
    }
    check->has_unsorted |= child_state->is_unsorted;
}

/* Emits at most one finding per function: an oversized scope overlaps all that follow it. */
static void check_siblings(CheckContext *check)
{
    check->scope_ranges.count = 0;
    for (uint32_t index = check->root; index < check->root + check->child_states.count; index++) {
        const LiveScope *scope = &check->live->list.items[index];
        if (is_nested_scope_with_code(scope) && get_child_state(check, scope->parent)->is_unsorted)
            for (uint32_t i = 0; i < scope->range_count; i++)
                vec_push(&check->scope_ranges, {get_scope_ranges(check, scope)[i], index});
    }
    vec_sort_by(&check->scope_ranges, code.start);
    vec_each (scope_range, &check->scope_ranges) {
        ScopeRange *furthest =
            &get_child_state(check, check->live->list.items[scope_range->scope].parent)->furthest;
        if (scope_range->code.start < furthest->code.end &&
            range_overlaps(scope_range->code, furthest->code) &&
            !range_equals(scope_range->code, furthest->code)) {
            report_overlap(check, *furthest, *scope_range);
            break;
        }
        if (scope_range->code.end > furthest->code.end)
            *furthest = *scope_range;
    }
}

static bool has_unnamed_origin(const CheckContext *check, const LiveScope *scope)
{
    return !scope->has_named_origin &&
           die_get_name_state(die_resolve_reference(check->unit->die_unit,
                                                    scope_get_origin(scope->raw))) == NAME_ABSENT;
}

[[gnu::cold]] static void report_inlined_call(const CheckContext *check, const LiveScope *scope,
                                              RuleId rule, const char *message)
{
    const FindingSpec spec = {.rule = rule,
                              .code = get_scope_ranges(check, scope)[0],
                              .section_offset = get_die_offset(check, scope),
                              .unit = check->unit};
    lint_emit(check->lint, &spec, "%s", message);
}

static void check_inlined_call(const CheckContext *check, const LiveScope *scope)
{
    if (!scope->raw->has_name && scope->raw->origin_kind == VALUE_NONE)
        report_inlined_call(
            check, scope, RULE_INLINE_NO_ORIGIN,
            "a DW_TAG_inlined_subroutine has neither DW_AT_name nor DW_AT_abstract_origin");
    else if (!scope->raw->has_name && has_unnamed_origin(check, scope))
        report_inlined_call(
            check, scope, RULE_INLINE_NO_NAME,
            "the DW_AT_abstract_origin of a DW_TAG_inlined_subroutine resolves to no name");
    const bool has_file =
        scope->raw->has_call_file &&
        (scope->raw->call_file != 0 || check->unit->die_unit->header.format.version >= 5);
    if (!has_file || scope->raw->call_line == 0)
        report_inlined_call(check, scope, RULE_INLINE_NO_CALL_SITE,
                            has_file
                                ? "DW_AT_call_line of a DW_TAG_inlined_subroutine is missing or 0"
                                : "DW_AT_call_file of a DW_TAG_inlined_subroutine is missing or 0");
}

/* A tool that moves a function leaves all of its DW_AT_entry_pc stale, so one call is checked.
 * gcc often puts the entry outside the call's own ranges, but not outside the function. */
[[gnu::noinline]] static void check_entry_pc(const CheckContext *check, const LiveScope *scope)
{
    const DwarfUnit *unit = check->unit->die_unit;
    const LiveScope *function = scope;
    while (function->raw->tag != DW_TAG_subprogram)
        function = &check->live->list.items[function->parent];
    TypeDie die;
    uint64_t entry;
    if (scope->has_dead_range || !type_die_read((DieRef){unit, scope->raw->die}, &die) ||
        !dwarf_unit_get_address(unit, type_die_get_value(&die, TYPE_FIELD_ENTRY_PC), &entry))
        return;
    const Ranges ranges = live_scope_get_ranges(check->live, function);
    const size_t next = vec_upper_bound(&ranges, start, entry);
    if (next > 0 && entry <= ranges.items[next - 1].end)
        return;
    const FindingSpec spec = {.rule = RULE_RANGE_ESCAPES_PARENT,
                              .code = get_scope_ranges(check, scope)[0],
                              .section_offset = get_die_offset(check, scope),
                              .unit = check->unit};
    lint_emit(check->lint, &spec,
              "DW_AT_entry_pc of a DW_TAG_inlined_subroutine is %s, outside its function",
              layout_format_address(&lint_get_model(check->lint)->layout, entry).text);
}

static bool is_call_site(const LiveScope *scope)
{
    return scope->raw->tag == DW_TAG_call_site || scope->raw->tag == DW_TAG_GNU_call_site;
}

static void report_call_site_without_function(const CheckContext *check, const LiveScope *scope)
{
    const Range call = range_from_size(scope->raw->return_address - 1, 1);
    const bool is_live =
        scope->raw->is_readable && layout_is_live(&lint_get_model(check->lint)->layout, call);
    const FindingSpec spec = {.rule = RULE_CALL_SITE_INVALID,
                              .code = is_live ? call : (Range){},
                              .section_offset = get_die_offset(check, scope),
                              .unit = check->unit};
    lint_emit(check->lint, &spec, "%s is not inside any DW_TAG_subprogram",
              dwarf_format_tag(scope->raw->tag).text);
}

static void finish_function(CheckContext *check)
{
    if (check->has_unsorted)
        check_siblings(check);
    for (size_t i = 0; check->has_sets && i < check->child_states.count; i++)
        if (check->child_states.items[i].set.items)
            vec_free(&check->child_states.items[i].set);
    check->has_unsorted = check->has_sets = check->has_inlined_call = false;
    check->root += (uint32_t)check->child_states.count;
    check->child_states.count = 0;
}

void check_scopes(void *lint, const Unit *unit, const LiveScopes *live)
{
    CheckContext check = {lint, unit, live, .root = 0};
    vec_reserve(&check.child_states, live->list.count);
    vec_each (scope, &live->list) {
        if (scope->parent == NO_SCOPE)
            finish_function(&check);
        *vec_add(&check.child_states) = (ChildState){};
        if (is_call_site(scope) && scope->parent == NO_SCOPE && !scope->raw->is_in_function)
            report_call_site_without_function(&check, scope);
        if (!is_nested_scope_with_code(scope))
            continue;
        if (scope->range_count > 1 ||
            !range_encloses(*get_scope_ranges(&check, &live->list.items[scope->parent]),
                            *get_scope_ranges(&check, scope)))
            check_inside_parent(&check, scope);
        track_child_order(&check, scope);
        if (scope->raw->tag != DW_TAG_inlined_subroutine)
            continue;
        check_inlined_call(&check, scope);
        if (!check.has_inlined_call)
            check_entry_pc(&check, scope);
        check.has_inlined_call = true;
    }
    finish_function(&check);
    vec_free(&check.scope_ranges);
    vec_free(&check.child_states);
    check_parameters(lint, unit, live);
}

/* Return addresses inside the function are checked against the machine code, in calls.c. */
void check_out_of_range_call_sites(Lint *lint)
{
    const Model *model = lint_get_model(lint);
    vec_each (unit, &model->debug->units) {
        vec_each (out_of_range, &unit->out_of_scope_call_sites) {
            if (ranges_find(&unit->subprogram_code, out_of_range->site.return_address - 1))
                continue;
            const FindingSpec spec = {
                .rule = RULE_CALL_SITE_INVALID,
                .code = out_of_range->scope,
                .section_offset = dwarf_unit_get_position(unit->die_unit, out_of_range->site.die),
                .unit = unit};
            lint_emit(
                lint, &spec, "a call site DIE has return address %s, outside its function",
                layout_format_address(&model->layout, out_of_range->site.return_address).text);
        }
    }
}
