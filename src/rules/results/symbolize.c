/* Adds the symbol, the unit and the source line to findings. */
#include "../lint_internal.h"

#include "../code/fix.h"
#include "../code/fix_locations.h"
#include "base/parallel.h"
#include "findings/demangling.h"
#include "model/source.h"

constexpr size_t BATCH_SIZE = 256;

typedef struct {
    const Model *model;
    FileReport *report;
} ResolveJob;

/* The strings stored in `finding` still belong to `model`; copy_names duplicates them. */
static void resolve_location(const Model *model, Finding *finding)
{
    const Image *image = model->binary->image;
    const uint64_t address = finding->address = finding->code.start;
    finding->symbol = model_find_symbol_name(model, address);
    const Function *function = finding->unit ? nullptr : model_find_function(model, address);
    if (function && function->unit)
        finding->unit = unit_get_name(function->unit);
    const Section *section =
        image->type == ET_REL ? image_find_section_by_address(image, address) : nullptr;
    if (section) {
        finding->address -= section->memory.start;
        finding->address_section = section->name;
    }
}

static void resolve_batch(void *context, size_t index, unsigned worker)
{
    (void)worker;
    const ResolveJob *job = context;
    Finding *findings = job->report->findings.items;
    for (size_t i = index * BATCH_SIZE;
         i < (index + 1) * BATCH_SIZE && i < job->report->findings.count; i++)
        if (!range_is_empty(findings[i].code))
            resolve_location(job->model, &findings[i]);
}

/* Adjacent findings usually share their names, which can be long, so the last copy is reused. */
typedef struct {
    const char *original, *copy;
} LastCopy;

static void copy_name_cached(LastCopy *last, Arena *text, const char **name)
{
    if (*name != last->original)
        *last = (LastCopy){*name, arena_strdup(text, *name)};
    *name = last->copy;
}

static void copy_names(FileReport *report)
{
    LastCopy symbol = {}, unit = {}, section = {};
    vec_each (finding, &report->findings) {
        copy_name_cached(&symbol, &report->arena, &finding->symbol);
        copy_name_cached(&unit, &report->arena, &finding->unit);
        copy_name_cached(&section, &report->arena, &finding->address_section);
    }
}

static void resolve_excuse_symbols(const Model *model, FileReport *report)
{
    vec_each (excuse, &report->excused)
        if (!range_is_empty(excuse->first_range))
            excuse->symbol = arena_strdup(&report->arena,
                                          model_find_symbol_name(model, excuse->first_range.start));
}

void lint_resolve_locations(Lint *lint)
{
    resolve_excuse_symbols(&lint->model, lint->sink.report);
    FileReport *report = lint->sink.report;
    parallel_for(lint->sink.options->jobs, (report->findings.count + BATCH_SIZE - 1) / BATCH_SIZE,
                 resolve_batch, &(ResolveJob){&lint->model, report});
    copy_names(report);
}

void lint_symbolize_findings(Lint *lint, Finding *const *findings, size_t count)
{
    const unsigned jobs = lint->sink.options->jobs;
    Arena *text = &lint->sink.report->arena;
    findings_demangle(findings, count, jobs, text);
    fix_add_for_missing_fdes(&lint->model, findings, count, text);
    fix_resolve_locations(&lint->model, lint->sink.options, findings, count, text);

    SourceQueries queries = {};
    for (size_t i = 0; i < count; i++) {
        if (!range_is_empty(findings[i]->code))
            vec_push(&queries,
                     {findings[i]->code.start, &findings[i]->source, .use_nearby_line = true});
    }
    model_resolve_source_lines(&lint->model, &queries, jobs, text);
    vec_free(&queries);
}
