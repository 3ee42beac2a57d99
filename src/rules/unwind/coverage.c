/* Checks that the unwind tables cover every byte of each function. */
#include "unwind_checks.h"

#include "base/sort.h"
#include "model/exidx.h"
#include "model/probe.h"
#include "toolchain/naming.h"

#include <inttypes.h>

typedef struct {
    uint64_t unit; /* the Unit pointer, as a sort key */
    const Function *function;
} DebugOnlyFunction;

typedef VEC(DebugOnlyFunction) DebugOnlyList;

/* Consecutive functions without an unwind entry, reported in one finding. */
typedef struct {
    const Function *first;
    uint64_t end;
    size_t count;
} UncoveredRun;

typedef struct {
    Lint *lint;
    const Model *model;
    Ranges covered; /* by the FDEs of both sections */
    bool is_bare_metal;
    Range go_code;
    UncoveredRun run;
    DebugOnlyList debug_only;
} CheckContext;

constexpr unsigned MAX_PROBED_GAPS = 16; /* per function; each probe may decode all of it */
constexpr uint64_t TOC_SETUP_BYTES = 8;
EXCUSE_STATES_VALUE(TOC_SETUP_BYTES, 8, EXCUSE_LOCAL_ENTRY_POINT);

/* Returns the FDE that .eh_frame_hdr lists for `function`, even if it does not cover it; or null.
 */
static const Fde *find_listed_fde(const Unwind *unwind, const Function *function)
{
    const SearchEntry *entry = frame_header_search_libgcc(&unwind->header, function->code.start);
    return entry && entry->start == function->code.start
               ? unwind_find_fde_by_entry_address(unwind, entry->fde)
               : nullptr;
}

static bool can_probe(const Model *model)
{
    return model->binary->has_code && model->binary->image->arch->decode;
}

/* Whether an instruction in `range` makes a call or changes the stack pointer. */
static bool has_frame_use(const Model *model, const Function *function, Range range)
{
    ProbeRequest request = {.entry = {function->code.start, model_is_thumb(model, function)},
                            .bounds = function->code,
                            .frame_use_range = range,
                            .is_single_function = true,
                            .stops_at_frame_use = true};
    const ProbeResult probe = probe_code(&model->layout, request, nullptr);
    if (!range_is_empty(probe.frame_use) || !probe.has_indirect_jump)
        return !range_is_empty(probe.frame_use);
    /* The cases of a jump table follow the code that the probe has reached. */
    request.entry.address = probe_skip_padding(
        &model->layout,
        (Range){range_contains(range, probe.end) ? probe.end : range.start, range.end});
    request.stops_at_frame_use = false;
    const ProbeResult cases = probe_code(&model->layout, request, nullptr);
    return cases.has_direct_call && !cases.is_invalid && !range_is_empty(cases.frame_use);
}

/* Whether `part` uses a stack frame, on an architecture where compilers emit CFI by default. */
static bool needs_unwind_entry(const Model *model, const Function *function, Range range)
{
    return model->binary->image->arch->unwinds_by_default && can_probe(model) &&
           has_frame_use(model, function, range);
}

static void emit_missing_fde(Lint *lint, const Model *model, const Function *function, RuleId rule)
{
    const bool has_exidx = model->binary->image->arch->has_exidx;
    FindingSpec spec = {.rule = rule,
                        .code = function->code,
                        .section_offset = {has_exidx ? ".ARM.exidx" : ".eh_frame", NO_OFFSET}};
    const Fde *listed = find_listed_fde(model->unwind, function);
    const ExidxEntry *entry = unwind_find_exidx_entry(model->unwind, function->code.start);
    if (listed) {
        spec.section_offset = fde_get_position(listed);
        spec.related_locations[0] =
            (RelatedLocation){"function", function->code, {nullptr, NO_OFFSET}};
        spec.related_locations[1] = (RelatedLocation){"FDE", listed->code, spec.section_offset};
        lint_emit(lint, &spec,
                  "no FDE covers this function: the FDE that .eh_frame_hdr lists for it %s",
                  range_is_empty(listed->code) ? "has an empty range" : "covers other addresses");
    } else if (entry && entry->kind == EXIDX_CANNOT_UNWIND) {
        spec.section_offset = entry->position;
        lint_emit(lint, &spec,
                  "no FDE covers this function, and .ARM.exidx says it cannot unwind%s%s",
                  entry->unwind_error ? ": " : "", entry->unwind_error ? entry->unwind_error : "");
    } else {
        lint_emit(lint, &spec, "no FDE%s covers this function",
                  has_exidx ? " or .ARM.exidx entry" : "");
    }
}

static void flush_uncovered_run(CheckContext *check)
{
    const UncoveredRun run = check->run;
    check->run = (UncoveredRun){};
    if (run.count == 1) {
        emit_missing_fde(check->lint, check->model, run.first, RULE_FDE_MISSING_NODEBUG);
    } else if (run.count > 1) {
        const bool has_exidx = check->model->binary->image->arch->has_exidx;
        const FindingSpec spec = {
            .rule = RULE_FDE_MISSING_NODEBUG,
            .code = {run.first->code.start, run.end},
            .section_offset = {has_exidx ? ".ARM.exidx" : ".eh_frame", NO_OFFSET}};
        lint_emit(check->lint, &spec, "no unwind entry covers this function or the next %zu",
                  run.count - 1);
    }
}

/* Where unwind tables are not the default, whole objects lack them, so a stripped file has runs. */
static void extend_uncovered_run(CheckContext *check, const Function *function)
{
    if (check->run.count++ == 0)
        check->run.first = function;
    check->run.end = function->code.end;
    if (check->model->layout.symbol_source == SYMBOLS_FULL)
        flush_uncovered_run(check);
}

/* Only a debugger unwinds bare-metal code, and it needs no table for frameless functions. */
static void check_missing_on_bare_metal(const CheckContext *check, const Function *function)
{
    const Model *model = check->model;
    if (function->unit && (!can_probe(model) || has_frame_use(model, function, function->code)))
        emit_missing_fde(check->lint, model, function, RULE_FDE_MISSING);
    else
        lint_excuse(check->lint, RULE_FDE_MISSING, function->code, EXCUSE_BARE_METAL);
}

static void check_missing_fde(CheckContext *check, const Function *function)
{
    Lint *lint = check->lint;
    const Model *model = check->model;
    const bool is_go = range_contains(check->go_code, function->code.start);
    if (check->is_bare_metal)
        check_missing_on_bare_metal(check, function);
    else if (function->unit || (!is_go && needs_unwind_entry(model, function, function->code)))
        emit_missing_fde(lint, model, function, RULE_FDE_MISSING);
    else if (is_go && (!function->symbol || check->go_code.end != UINT64_MAX))
        lint_excuse(lint, RULE_FDE_MISSING, function->code, EXCUSE_GO_WITHOUT_FDE);
    else if (!model->binary->image->arch->unwinds_by_default)
        extend_uncovered_run(check, function);
    else if (!function->symbol)
        lint_excuse(lint, RULE_FDE_MISSING_NODEBUG, function->code, EXCUSE_UNNAMED_FRAMELESS_CODE);
    else
        emit_missing_fde(lint, model, function, RULE_FDE_MISSING_NODEBUG);
}

static RuleId select_gap_rule(Lint *lint, const Model *model, const Function *function, Range range)
{
    if (!needs_unwind_entry(model, function, range))
        return RULE_FDE_PARTIAL;
    const bool may_start_thread =
        !function->symbol || name_is_clone_wrapper(function->symbol->name);
    if (!may_start_thread || !probe_starts_with_system_call(&model->layout, range))
        return lint_can_defer_to_rule(lint, RULE_FDE_PARTIAL, RULE_FDE_MISSING_PART) ||
                       !lint_is_rule_enabled(lint, RULE_FDE_PARTIAL)
                   ? RULE_FDE_MISSING_PART
                   : RULE_FDE_PARTIAL;
    /* An FDE here would unwind the new thread with its parent's rules. */
    lint_excuse(lint, RULE_FDE_MISSING_PART, range, EXCUSE_CLONE_SYSTEM_CALL);
    return RULE_FDE_PARTIAL;
}

/* A symbol's size may include a literal pool, or a ppc64 traceback table, which starts with 0. */
static bool is_data_start(const Layout *layout, uint64_t address)
{
    const Image *image = layout->binary->image;
    if (image->arch->zero_word_ends_code) {
        Cursor cursor = cursor_create(image_get_bytes(image, address), 0, image->big_endian);
        return cursor_read_u32(&cursor) == 0 && !cursor.error;
    }
    const size_t first = vec_lower_bound(&layout->other_symbols, address, address);
    for (size_t i = first; i < layout->other_symbols.count && i - first < MAX_ALIAS_CANDIDATES;
         i++) {
        const Symbol *symbol = &layout->other_symbols.items[i];
        if (symbol->address == address && strncmp(symbol->name, "$d", 2) == 0)
            return true;
    }
    return false;
}

/* A symbol's size may also include strings, which are unreachable and do not decode as code. */
static bool is_trailing_data(const Model *model, const Function *function, Range tail)
{
    if (is_data_start(&model->layout, tail.start))
        return true;
    if (!can_probe(model))
        return false;
    const bool is_thumb = model_is_thumb(model, function);
    ProbeRequest request = {
        {function->code.start, is_thumb}, function->code, tail, .is_single_function = true};
    const ProbeResult from_entry = probe_code(&model->layout, request, nullptr);
    request.entry.address = probe_skip_padding(&model->layout, tail);
    return from_entry.end <= tail.start && !from_entry.has_indirect_jump &&
           !from_entry.is_invalid &&
           (is_data_start(&model->layout, request.entry.address) ||
            probe_code(&model->layout, request, nullptr).is_invalid);
}

/* Returns an excuse if `gap` cannot affect a backtrace, or EXCUSE_NONE. */
static ExcuseId find_gap_excuse(const Model *model, const Function *function, Range gap)
{
    if (gap.end == function->code.end) {
        const bool is_padding =
            can_probe(model) && probe_skip_padding(&model->layout, gap) == gap.end;
        return is_padding || is_trailing_data(model, function, gap)
                   ? EXCUSE_TRAILING_PADDING_OR_DATA
                   : EXCUSE_NONE;
    }
    if (model->binary->image->arch->descriptor_section && gap.start == function->code.start &&
        range_get_size(gap) == TOC_SETUP_BYTES && !needs_unwind_entry(model, function, gap))
        return EXCUSE_LOCAL_ENTRY_POINT;
    return EXCUSE_NONE;
}

static Range find_unexcused_gap(const CheckContext *check, const Function *function, uint64_t start)
{
    for (Range rest = {start, function->code.end}; !range_is_empty(rest);) {
        const Range gap = ranges_find_first_gap(&check->covered, rest);
        const ExcuseId excuse =
            range_is_empty(gap) ? EXCUSE_NONE : find_gap_excuse(check->model, function, gap);
        if (!excuse)
            return gap;
        lint_excuse(check->lint, RULE_FDE_PARTIAL, gap, excuse);
        rest.start = gap.end;
    }
    return (Range){0, 0};
}

static void check_partial_coverage(const CheckContext *check, const Function *function)
{
    Lint *lint = check->lint;
    const Model *model = check->model;
    Range gap = function->has_inferred_end
                    ? (Range){0, 0}
                    : find_unexcused_gap(check, function, function->code.start);
    if (range_is_empty(gap))
        return;
    /* A gap without a frame must not hide a later one with a call. */
    RuleId rule = select_gap_rule(lint, model, function, gap);
    Range next_gap = gap;
    for (unsigned i = 1; i < MAX_PROBED_GAPS && rule == RULE_FDE_PARTIAL; i++) {
        next_gap = find_unexcused_gap(check, function, next_gap.end);
        if (range_is_empty(next_gap))
            break;
        rule = select_gap_rule(lint, model, function, next_gap);
        if (rule != RULE_FDE_PARTIAL)
            gap = next_gap;
    }
    const uint64_t covered_address =
        ranges_find_first_overlap(&check->covered, function->code).start;
    const Fde *fde = unwind_find_fde(model->unwind, FRAME_EH, covered_address);
    if (!fde)
        fde = unwind_find_fde(model->unwind, FRAME_DEBUG, covered_address);
    const FindingSpec spec = {
        .rule = rule,
        .code = gap,
        .section_offset = fde_get_position(fde),
        .related_locations = {{"function", function->code, {nullptr, NO_OFFSET}},
                              {"FDE", fde->code, fde_get_position(fde)}}};
    lint_emit(lint, &spec, "no FDE covers these %" PRIu64 " of the function's %" PRIu64 " bytes",
              range_get_size(gap), range_get_size(function->code));
}

static void emit_debug_only(Lint *lint, DebugOnlyList *list)
{
    vec_sort_by(list, unit);
    for (size_t first = 0, end; first < list->count; first = end) {
        end = vec_upper_bound(list, unit, list->items[first].unit);
        const FindingSpec spec = {.rule = RULE_FDE_DEBUG_ONLY,
                                  .code = list->items[first].function->code,
                                  .section_offset = {".debug_frame", NO_OFFSET}};
        if (end - first == 1)
            lint_emit(lint, &spec,
                      "this function's FDE is only in .debug_frame, which is not loaded");
        else
            lint_emit(lint, &spec,
                      "the FDEs of this function and %zu more %s are only in "
                      ".debug_frame, which is not loaded",
                      end - first - 1,
                      list->items[first].function->unit ? "of its unit" : "without debug info");
    }
}

static bool overlaps_any(const Ranges *set, Range range)
{
    return !range_is_empty(ranges_find_first_overlap(set, range));
}

/* Whether .eh_frame has an FDE for `function` that the search table, if any, resolves to. */
static bool unwinds_at_run_time(const Model *model, const Function *function)
{
    const Unwind *unwind = model->unwind;
    const Fde *fde = unwind_find_fde(unwind, FRAME_EH, function->code.start);
    if (!fde || model->binary->image->arch->has_exidx)
        return false;
    if (model->binary->image->type == ET_REL)
        return true;
    if (!unwind->header_section.name) /* only a static program registers its frames itself */
        return unwind->runtime_table && !image_find_segment(model->binary->image, PT_DYNAMIC);
    const SearchEntry *entry = frame_header_search_libgcc(&unwind->header, function->code.start);
    const Fde *found = entry ? unwind_find_fde_by_entry_address(unwind, entry->fde) : fde;
    return found && range_contains(found->code, function->code.start);
}

static void check_fde_loaded(CheckContext *check, const Function *function)
{
    if (overlaps_any(&check->model->unwind->index[FRAME_EH].covered, function->code))
        return;
    const Image *image = check->model->binary->image;
    const Producer *producer =
        function->unit ? unit_get_producer(function->unit) : producer_get_without_unit(image, true);
    if (producer_has_trait(producer, TRAIT_OWN_UNWINDER))
        return;
    if (check->is_bare_metal)
        lint_excuse(check->lint, RULE_FDE_DEBUG_ONLY, function->code, EXCUSE_BARE_METAL);
    else if (!function->unit && !image->arch->unwinds_by_default)
        lint_excuse(check->lint, RULE_FDE_DEBUG_ONLY, function->code,
                    EXCUSE_NO_DEFAULT_UNWIND_TABLES);
    else
        vec_push(&check->debug_only, {(uintptr_t)function->unit, function});
}

static void excuse_unexplained(Lint *lint, const Ranges *unexplained)
{
    if (unexplained->count > 0)
        lint_excuse_many(lint, RULE_FDE_MISSING, unexplained->items[0], unexplained->count,
                         EXCUSE_UNREFERENCED_BYTES);
}

void check_frame_coverage(Lint *lint, const Model *model, bool all_entries_known)
{
    const Unwind *unwind = model->unwind;
    if (unwind->unavailable_reason)
        return;
    CheckContext check = {.lint = lint,
                          .model = model,
                          .is_bare_metal = runs_without_unwinder(model),
                          .go_code = find_stripped_go_code(model)};
    for (FrameKind kind = 0; kind < FRAME_KIND_COUNT; kind++)
        vec_append(&check.covered, &unwind->index[kind].covered);
    ranges_normalize(&check.covered);
    Ranges misplaced = {};
    if (all_entries_known && lint_is_rule_enabled(lint, RULE_FDE_MISPLACED))
        misplaced = check_misplaced_fdes(lint, model);

    vec_each (function, &model->functions) {
        if (range_is_empty(function->code))
            continue;
        const bool has_exidx_entry = model_find_exidx_entry(model, function) != nullptr;
        const bool has_fde = overlaps_any(&check.covered, function->code);
        if (has_fde || has_exidx_entry)
            flush_uncovered_run(&check);
        if (function->is_stub) {
            if (all_entries_known && !has_fde && !has_exidx_entry)
                lint_excuse(lint, RULE_FDE_MISSING, function->code, EXCUSE_STUB_WITHOUT_FDE);
            continue;
        }
        const bool has_runtime_entry = has_exidx_entry || unwinds_at_run_time(model, function);
        lint_add_function_metric(lint, COVERAGE_RUNTIME_UNWIND, function,
                                 (Coverage){has_runtime_entry, 1});
        lint_add_function_metric(lint, COVERAGE_UNWIND, function,
                                 (Coverage){has_fde || has_exidx_entry, 1});
        if (!all_entries_known || has_exidx_entry ||
            (overlaps_any(&unwind->malformed_code, function->code) &&
             lint_can_defer_to_rule(lint, RULE_FDE_MISSING, RULE_FRAME_MALFORMED)) ||
            (ranges_find(&misplaced, function->code.start) &&
             lint_can_defer_to_rule(lint, RULE_FDE_MISSING, RULE_FDE_MISPLACED)))
            continue;
        if (!has_fde) {
            check_missing_fde(&check, function);
            continue;
        }
        check_partial_coverage(&check, function);
        check_fde_loaded(&check, function);
    }
    flush_uncovered_run(&check);
    emit_debug_only(lint, &check.debug_only);
    if (all_entries_known && model->binary->has_code)
        excuse_unexplained(lint, &model->gaps);
    vec_free(&misplaced);
    vec_free(&check.debug_only);
    vec_free(&check.covered);
}
