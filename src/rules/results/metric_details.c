/* Per-function and per-unit metrics, computed on request. */
#include "../lint_internal.h"

#include "base/demangle.h"
#include "base/sort.h"
#include "dwarf/die.h"
#include "model/debug.h"
#include "model/source.h"

void lint_begin_metric_details(Lint *lint)
{
    MetricDetails *details = &lint->sink.report->metric_details;
    vec_reserve(&details->functions, lint->model.functions.count);
    vec_each (function, &lint->model.functions)
        vec_push(&details->functions, {.code = function->code});
}

void lint_mark_frame_pointer_required(Lint *lint, const Function *function)
{
    const MetricDetails *details = &lint->sink.report->metric_details;
    const size_t index = (size_t)(function - lint->model.functions.items);
    if (index < details->functions.count)
        details->functions.items[index].needs_frame_pointer = true;
}

static Linkage get_linkage(const Symbol *symbol)
{
    if (!symbol || symbol->binding == STB_LOCAL)
        return LINKAGE_LOCAL;
    return symbol->binding == STB_GLOBAL ? LINKAGE_GLOBAL : LINKAGE_WEAK;
}

static const char *get_lto_source_name(const Function *function)
{
    const char *name = function->unit ? unit_get_name(function->unit) : nullptr;
    if (!name || strcmp(name, "<artificial>") != 0)
        return nullptr;
    const DwarfUnit *unit =
        die_get_declaration((DieRef){function->unit->die_unit, function->die}).last.unit;
    return unit ? unit->name : nullptr;
}

static Ranges get_line_zero_ranges(const Function *function)
{
    const LineTable *table = function->unit ? function->unit->lines : nullptr;
    return table ? ranges_get_overlapping(&table->line_zero, function->code) : (Ranges){};
}

static void fill_function_row(const Model *model, const Function *function, FunctionMetrics *row,
                              Arena *text)
{
    const Image *image = model->binary->image;
    row->address = function->code.start;
    row->symbol = arena_strdup(text, model_find_symbol_name(model, row->address));
    row->declaring_unit = arena_strdup(text, get_lto_source_name(function));
    row->linkage = get_linkage(function->symbol);
    const Section *section =
        image->type == ET_REL ? image_find_section_by_address(image, row->address) : nullptr;
    if (section) {
        row->address -= section->memory.start;
        row->address_section = arena_strdup(text, section->name);
    }
    const Ranges line_zero = get_line_zero_ranges(function);
    row->line_zero_size = ranges_count_covered(&line_zero, function->code);
}

static const char *get_source_name(const Model *model, const Function *function)
{
    if (function->unit)
        return unit_get_name(function->unit);
    const bool has_source_symbol = function->symbol && !function->is_stub;
    return has_source_symbol ? symbol_get_source_file(model->binary, function->symbol) : nullptr;
}

static const char *get_producer_string(const Function *function)
{
    return function->unit && function->unit->die_unit ? function->unit->die_unit->producer
                                                      : nullptr;
}

/* Groups functions into rows. Units sort first, then STT_FILE source files, then the rest. */
static uint64_t get_unit_key(const Model *model, const Function *function)
{
    if (function->unit)
        return (uint64_t)(function->unit - model->debug->units.items);
    const uint64_t units = model->debug ? model->debug->units.count : 0;
    return get_source_name(model, function) ? units + function->symbol->file_symbol_index
                                            : UINT64_MAX;
}

typedef struct {
    uint64_t key;
    size_t function;
} UnitMember;

static void sum_unit_metrics(const Model *model, MetricDetails *details, Arena *text)
{
    VEC(UnitMember) members = {};
    for (size_t i = 0; i < details->functions.count; i++)
        vec_push(&members, {get_unit_key(model, &model->functions.items[i]), i});
    vec_sort_by(&members, key);
    vec_each (member, &members) {
        const Function *function = &model->functions.items[member->function];
        if (member == members.items || member[-1].key != member->key)
            vec_push(&details->units,
                     {.name = arena_strdup(text, get_source_name(model, function)),
                      .producer = arena_strdup(text, get_producer_string(function)),
                      .has_debug_info = function->unit != nullptr});
        FunctionMetrics *row = &details->functions.items[member->function];
        row->unit_index = details->units.count - 1;
        UnitMetrics *unit = &details->units.items[row->unit_index];
        unit->function_count++;
        unit->size += range_get_size(row->code);
        unit->line_zero_size += row->line_zero_size;
        coverage_add_all(unit->coverage, row->coverage);
    }
    vec_free(&members);
}

void lint_finish_metric_details(Lint *lint)
{
    const Model *model = &lint->model;
    FileReport *report = lint->sink.report;
    MetricDetails *details = &report->metric_details;
    if (report->error)
        metric_details_deinit(details);
    for (size_t i = 0; i < details->functions.count; i++)
        fill_function_row(model, &model->functions.items[i], &details->functions.items[i],
                          &report->arena);
    sum_unit_metrics(model, details, &report->arena);
}

/* `queries` points into the range list of `row`, so the list is completed first. */
static void collect_line_zero_ranges(const Function *function, FunctionMetrics *row,
                                     SourceQueries *queries)
{
    const Ranges line_zero = get_line_zero_ranges(function);
    vec_each (range, &line_zero) {
        const Range overlap = range_intersect(*range, function->code);
        vec_push(&row->line_zero_ranges,
                 {.address = row->address + (overlap.start - function->code.start),
                  .size = range_get_size(overlap)});
    }
    vec_each (overlap, &row->line_zero_ranges)
        vec_push(queries, {function->code.start + (overlap->address - row->address),
                           &overlap->previous_line, .use_nearby_line = true});
}

void lint_symbolize_functions(Lint *lint, const FunctionMetricsList *functions)
{
    FileReport *report = lint->sink.report;
    SourceQueries queries = {};
    vec_each (item, functions) {
        FunctionMetrics *row = *item;
        if (row->symbol) {
            AUTO_FREE char *name = demangle_symbol(row->symbol);
            row->name = arena_strdup(&report->arena, name);
        }
        if (row->line_zero_ranges.count == 0)
            collect_line_zero_ranges(
                &lint->model.functions.items[row - report->metric_details.functions.items], row,
                &queries);
    }
    if (queries.count > 0)
        model_resolve_source_lines(&lint->model, &queries, lint->sink.options->jobs,
                                   &report->arena);
    vec_free(&queries);
}
