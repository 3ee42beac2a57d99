/* Sets the code that each finding affects, the toolchain that made it, and its remedy. */
#include "../lint_internal.h"

#include "model/debug.h"
#include "toolchain/remedies.h"

/* Units can share the suffixes of one long string. */
constexpr size_t MAX_PRODUCER_LENGTH = 4096;
constexpr size_t MAX_PRODUCERS = 1000;

static Range get_affected_code(const Finding *finding, const Function *function)
{
    if (rule_has_trait(finding->rule, TRAIT_AFFECTS_FILE))
        return (Range){0, UINT64_MAX};
    /* A row that is only wrong between calls usually ends within a few instructions. */
    if (function && rule_has_trait(finding->rule, TRAIT_AFFECTS_REST_OF_FUNCTION) &&
        rule_table[finding->rule].severity == SEVERITY_ERROR)
        return (Range){finding->code.start, function->code.end};
    return finding->code;
}

static const Function *find_function(const Model *model, const Finding *finding)
{
    return range_is_empty(finding->code) ? nullptr
                                         : model_find_function(model, finding->code.start);
}

/* The toolchain of the functions that have neither a unit nor an FDE. */
static const Toolchain *find_assembler(const Model *model, const FileReport *report)
{
    Ranges functions = {};
    vec_each (finding, &report->findings) {
        const Function *function = rule_get_remedy_topic(finding->rule) == REMEDY_MISSING_CFI
                                       ? find_function(model, finding)
                                       : nullptr;
        if (function && !function->unit)
            vec_push(&functions, function->code);
    }
    const Toolchain *toolchain =
        functions.count ? toolchain_find_for_assembly(model->binary->image, &functions) : nullptr;
    vec_free(&functions);
    return toolchain;
}

static void set_toolchain(Finding *finding, const Toolchain *toolchain)
{
    const RemedyTopic topic = rule_get_remedy_topic(finding->rule);
    finding->toolchain = toolchain ? toolchain->name : nullptr;
    finding->remedy =
        toolchain && topic < REMEDY_TOPIC_COUNT ? toolchain->remedies[topic] : nullptr;
}

static void attribute_findings(const Model *model, FileReport *report)
{
    const Image *image = model->binary->image;
    const Toolchain *linker = toolchain_find_for_image(image);
    const bool made_all_code = linker && linker->omits_eh_frame;
    const Toolchain *assembler = made_all_code ? nullptr : find_assembler(model, report);
    if (!linker && image->type == ET_REL)
        linker = assembler;
    const Unit *previous_unit = nullptr;
    const Toolchain *unit_toolchain = nullptr;
    vec_each (finding, &report->findings) {
        const Function *function = find_function(model, finding);
        const RemedyTopic topic = rule_get_remedy_topic(finding->rule);
        finding->affected_code = get_affected_code(finding, function);
        if (function && function->unit) {
            if (function->unit != previous_unit)
                unit_toolchain =
                    toolchain_find_for_producer(unit_get_producer_text(function->unit));
            previous_unit = function->unit;
            set_toolchain(finding, unit_toolchain);
        } else if (topic == REMEDY_MISSING_CFI) {
            set_toolchain(finding, made_all_code ? linker : assembler);
        } else if (topic < REMEDY_TOPIC_COUNT && !model->binary->supplement.error_message) {
            set_toolchain(finding, linker);
        }
    }
}

static int compare_strings(const void *a, const void *b)
{
    return strncmp(*(const char *const *)a, *(const char *const *)b, MAX_PRODUCER_LENGTH);
}

static void collect_producers(const DebugModel *debug, FileReport *report)
{
    VEC(const char *) all = {};
    vec_each (unit, &debug->units) {
        const char *producer = unit_get_producer_text(unit);
        if (producer && (!all.count || producer != *vec_last(&all)))
            vec_push(&all, producer);
    }
    if (all.count)
        qsort((void *)all.items, all.count, sizeof *all.items, compare_strings);
    for (size_t i = 0; i < all.count && report->producers.count < MAX_PRODUCERS; i++)
        if (i == 0 || strncmp(all.items[i], all.items[i - 1], MAX_PRODUCER_LENGTH) != 0)
            vec_push(&report->producers,
                     arena_printf(&report->arena, "%.*s", (int)MAX_PRODUCER_LENGTH, all.items[i]));
    vec_free(&all);
}

void lint_attribute_findings(Lint *lint)
{
    const Model *model = &lint->model;
    FileReport *report = lint->sink.report;
    vec_each (range, &model->layout.code)
        report->code_size += range_get_size(*range);
    if (model->debug)
        collect_producers(model->debug, report);
    if (report->findings.count)
        attribute_findings(model, report);
}
