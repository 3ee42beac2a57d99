/* Checks libdw's results for the first and last byte of each function against the tables. */
#include "query/libdw.h"

#include "model/debug.h"
#include "model/source.h"
#include "rules/checks.h"

#include <inttypes.h>

constexpr size_t QUERIES_PER_FUNCTION = 2;

typedef struct {
    Lint *lint;
    const Model *model;
    Bitmap listed_units; /* by unit index: the units with a set in .debug_aranges */
    CfiReader reader;
} LibdwComparison;

static FindingSpec make_spec(const LibdwLookup *result)
{
    return (FindingSpec){.rule = RULE_LIBDW_DISAGREES, .code = range_from_size(result->address, 1)};
}

/* Each compare_* predicate returns whether it reported or excused the function. */

static bool compare_unit(LibdwComparison *comparison, const Function *function,
                         const LibdwLookup *result)
{
    const DebugModel *debug = comparison->model->debug;
    const FindingSpec spec = make_spec(result);
    if (!result->has_unit) {
        const RuleId aranges_rule = dwarf_get_section_size(&debug->main.file, DEBUG_ARANGES) == 0
                                        ? RULE_ARANGES_ABSENT
                                        : RULE_ARANGES_MISSING_UNIT;
        if (bitmap_has(&comparison->listed_units,
                       (uint64_t)(function->unit - debug->units.items)) ||
            !lint_can_defer_to_rule(comparison->lint, spec.rule, aranges_rule))
            lint_emit(comparison->lint, &spec, "libdw finds no unit for this function");
        else
            lint_excuse(comparison->lint, spec.rule, function->code, EXCUSE_LIBDW_NEEDS_ARANGES);
        return true;
    }
    const Unit *unit = debug_find_unit(debug, result->unit_offset);
    if (function->is_merged)
        lint_excuse(comparison->lint, spec.rule, function->code, EXCUSE_LIBDW_MERGED_FUNCTION);
    else if (unit != function->unit)
        lint_emit(comparison->lint, &spec, "libdw attributes this function to %s, expected %s",
                  unit ? unit_get_label(unit) : "an unreadable unit",
                  unit_get_label(function->unit));
    return function->is_merged || unit != function->unit;
}

static bool compare_line(Lint *lint, SourceLine expected, const LibdwLookup *result)
{
    if (!expected.file || (result->has_line && result->line == expected.line))
        return false;
    const FindingSpec spec = make_spec(result);
    if (result->has_line)
        lint_emit(lint, &spec, "libdw returns %s:%" PRIu32 ", but the line table has line %" PRIu32,
                  result->file, result->line, expected.line);
    else
        lint_emit(lint, &spec, "libdw returns no line, but the line table has line %" PRIu32,
                  expected.line);
    return true;
}

/* libdw represents register plus offset as an expression, so the two forms may be equivalent. */
static bool is_same_cfa(CfiRule expected, CfiRule actual)
{
    if (expected.kind == CFI_REGISTER)
        return actual.kind == CFI_REGISTER && expected.reg == actual.reg &&
               expected.offset == actual.offset;
    return expected.kind == CFI_UNSET || actual.kind != CFI_UNSET;
}

static bool compare_frame(LibdwComparison *comparison, const LibdwLookup *result)
{
    const Unwind *unwind = comparison->model->unwind;
    const Fde *fde = unwind_find_fde(unwind, FRAME_EH, result->address);
    if (!fde && !(fde = unwind_find_fde(unwind, FRAME_DEBUG, result->address)))
        return false;
    cfi_start_fde(&comparison->reader, fde);
    const CfiRow *row = cfi_seek_row(&comparison->reader, result->address);
    if (!row || (result->has_frame && is_same_cfa(row->cfa, result->cfa)))
        return false;
    FindingSpec spec = make_spec(result);
    spec.section_offset = fde_get_position(fde);
    lint_emit(comparison->lint, &spec,
              result->has_frame ? "libdw returns a CFA rule that differs from the one in %s"
                                : "libdw returns no CFI row, but %s has one",
              spec.section_offset.section);
    return true;
}

static void compare_function(LibdwComparison *comparison, const Function *function,
                             const LibdwLookup *results, const SourceLine *lines)
{
    for (size_t i = 0; function->unit && i < QUERIES_PER_FUNCTION; i++)
        if (compare_unit(comparison, function, &results[i]) ||
            compare_line(comparison->lint, lines[i], &results[i]))
            break;
    for (size_t i = 0; i < QUERIES_PER_FUNCTION; i++)
        if (compare_frame(comparison, &results[i]))
            break;
}

static Bitmap find_listed_units(const DebugModel *debug)
{
    if (!debug)
        return bitmap_new(0);
    Bitmap listed = bitmap_new(debug->units.count);
    vec_each (set, &debug->aranges.sets) {
        const Unit *unit = debug_find_unit(debug, set->unit_offset);
        if (unit)
            bitmap_add(&listed, (uint64_t)(unit - debug->units.items));
    }
    return listed;
}

static void compare_all_functions(Lint *lint, const Model *model, const LibdwLookups *results,
                                  size_t count)
{
    AUTO_FREE SourceLine *lines = mem_alloc(count, sizeof *lines);
    SourceQueries queries = {};
    for (size_t i = 0; i < count; i++)
        vec_push(&queries, {results->items[i].address, &lines[i], false});
    Arena text = {};
    model_resolve_source_lines(model, &queries, lint_get_options(lint)->jobs, &text);

    LibdwComparison comparison = {lint, model, .listed_units = find_listed_units(model->debug)};
    for (size_t i = 0; i + QUERIES_PER_FUNCTION <= count; i += QUERIES_PER_FUNCTION)
        compare_function(&comparison, &model->functions.items[i / QUERIES_PER_FUNCTION],
                         &results->items[i], &lines[i]);
    cfi_deinit(&comparison.reader);
    bitmap_free(&comparison.listed_units);
    arena_deinit(&text);
    vec_free(&queries);
}

void check_libdw(Lint *lint)
{
    const Model *model = lint_get_model(lint);
    if (!lint_is_rule_enabled(lint, RULE_LIBDW_DISAGREES) || model->binary->image->type == ET_REL)
        return;
    LibdwLookups results = {};
    vec_each (function, &model->functions) {
        vec_push(&results, {.address = function->code.start});
        vec_push(&results, {.address = function->code.end - 1});
    }
    const LibdwStatus outcome = libdw_lookup_addresses(model->binary, &results);
    compare_all_functions(lint, model, &results, outcome.completed_count);
    if (outcome.error) {
        lint_reject_file(lint, "cannot start a subprocess to query libdw: %s",
                         strerror(outcome.error));
    } else if (outcome.completed_count < results.count) {
        const FindingSpec spec = make_spec(&results.items[outcome.completed_count]);
        lint_emit(lint, &spec,
                  "libdw crashed or timed out at this address; later addresses were not queried");
    }
    vec_free(&results);
}
