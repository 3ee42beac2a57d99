#include "lint_internal.h"

#include <assert.h>
#include <inttypes.h>

const Model *lint_get_model(const Lint *lint)
{
    return &lint->model;
}

const CodeObserver *lint_get_code_observer(const Lint *lint)
{
    return lint->code_observer.context ? &lint->code_observer : nullptr;
}

const LintOptions *lint_get_options(const Lint *lint)
{
    return lint->sink.options;
}

bool lint_is_rule_enabled(const Lint *lint, RuleId rule)
{
    return sink_is_rule_enabled(&lint->sink, rule);
}

bool lint_can_defer_to_rule(const Lint *lint, RuleId rule, RuleId other)
{
    const RuleSetting *settings = lint->sink.options->rules;
    const int difference = (int)settings[rule].severity - (int)settings[other].severity;
    const int default_difference = (int)rule_table[rule].severity - (int)rule_table[other].severity;
    return settings[other].enabled && (difference <= 0 || difference <= default_difference);
}

/* Returns null if `location` has no label. The caller frees the result. */
static char *format_related_location(const Lint *lint, const RelatedLocation *location)
{
    if (!location->label)
        return nullptr;
    const Layout *layout = &lint->model.layout;
    AUTO_FREE char *code =
        range_is_empty(location->code)
            ? mem_strdup("")
            : mem_printf("  %s", layout_format_range(layout, location->code).text);
    if (!location->section_offset.section || location->section_offset.offset == NO_OFFSET)
        return mem_printf("%s%s", location->label, code);
    return mem_printf("%s%s  %s+0x%" PRIx64, location->label, code,
                      location->section_offset.section, location->section_offset.offset);
}

void lint_emit(Lint *lint, const FindingSpec *spec, const char *format, ...)
{
    if (!lint_is_rule_enabled(lint, spec->rule))
        return;
    AUTO_FREE char *first = format_related_location(lint, &spec->related_locations[0]);
    AUTO_FREE char *second = format_related_location(lint, &spec->related_locations[1]);
    const Finding draft = {.rule = spec->rule,
                           .code = spec->code,
                           .section_offset = spec->section_offset,
                           .unit = spec->unit ? unit_get_name(spec->unit) : nullptr,
                           .related_symbol = spec->related_symbol,
                           .is_summary = spec->is_summary,
                           .fix = spec->fix,
                           .related_locations = {first, second}};
    va_list args;
    va_start(args, format);
    sink_vemit(&lint->sink, &draft, format, args);
    va_end(args);
}

void lint_emit_parse_errors(Lint *lint, const ParseErrors *errors, const Unit *unit)
{
    static const RuleId rules[PARSE_ERROR_KIND_COUNT] = {
        [PARSE_ERROR_UNIT] = RULE_UNIT_MALFORMED,
        [PARSE_ERROR_ABBREV] = RULE_ABBREV_MALFORMED,
        [PARSE_ERROR_DIE] = RULE_DIE_MALFORMED,
        [PARSE_ERROR_REFERENCE] = RULE_DIE_BAD_REFERENCE,
        [PARSE_ERROR_OFFSET] = RULE_DIE_BAD_OFFSET,
        [PARSE_ERROR_ATTRIBUTE] = RULE_DIE_BAD_ATTRIBUTE,
        [PARSE_ERROR_LOCATION] = RULE_LOCATION_MALFORMED,
        [PARSE_ERROR_LOCATION_SIZE] = RULE_LOCATION_WRONG_SIZE,
        [PARSE_ERROR_LOCATION_RANGE] = RULE_LOCATION_BAD_RANGE,
        [PARSE_ERROR_LOCATION_SLOT] = RULE_LOCATION_SLOT_CONFLICT,
        [PARSE_ERROR_LOCATION_ADDRESS] = RULE_LOCATION_WRONG_ADDRESS,
        [PARSE_ERROR_NAME] = RULE_DIE_BAD_NAME,
        [PARSE_ERROR_TYPE_MEMBER] = RULE_TYPE_MEMBER_OVERLAP,
        [PARSE_ERROR_TYPE_SIZE] = RULE_TYPE_WRONG_SIZE,
        [PARSE_ERROR_TYPE_ENCODING] = RULE_TYPE_WRONG_ENCODING,
        [PARSE_ERROR_FILE_INDEX] = RULE_LINE_BAD_FILE,
        [PARSE_ERROR_RANGE] = RULE_RANGE_INVALID,
        [PARSE_ERROR_ARANGES] = RULE_ARANGES_MALFORMED,
        [PARSE_ERROR_LINE] = RULE_LINE_MALFORMED,
        [PARSE_ERROR_INDEX] = RULE_INDEX_MISMATCH,
        [PARSE_ERROR_FRAME] = RULE_FRAME_MALFORMED,
        [PARSE_ERROR_LSDA] = RULE_LSDA_INVALID,
        [PARSE_ERROR_MACRO] = RULE_MACRO_MALFORMED,
        [PARSE_ERROR_LINE_NEGATIVE] = RULE_LINE_NEGATIVE,
        [PARSE_ERROR_LINE_OPCODE] = RULE_LINE_UNKNOWN_OPCODE,
        [PARSE_ERROR_LOCATION_INVERTED] = RULE_LOCATION_BACKWARDS,
    };
    vec_each (excused, &errors->excused)
        lint_excuse_many(lint, rules[excused->kind], excused->first, excused->count,
                         excused->excuse);
    vec_each (error, &errors->list) {
        if (error->kind == PARSE_ERROR_LIMIT)
            lint_reject_file(lint, "%s", error->message);
        else
            lint_emit(lint,
                      &(FindingSpec){.rule = rules[error->kind],
                                     .code = error->code,
                                     .section_offset = error->position,
                                     .unit = unit},
                      "%s", error->message);
    }
}

void lint_reject_file(Lint *lint, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *limit = mem_vprintf(format, args);
    va_end(args);
    sink_reject_file(&lint->sink, limit);
}

void lint_skip_rules(Lint *lint, unsigned needs, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *reason = mem_vprintf(format, args);
    va_end(args);
    for (RuleId rule = 0; rule < RULE_COUNT; rule++)
        if (rule_table[rule].needs & needs)
            sink_skip_rule(&lint->sink, rule, reason);
}

void lint_skip_rule(Lint *lint, RuleId rule, const char *reason)
{
    sink_skip_rule(&lint->sink, rule, reason);
}

void lint_add_metric(Lint *lint, CoverageId metric, Coverage amount)
{
    sink_add_coverage(&lint->sink, metric, amount);
}

void lint_add_function_metric(Lint *lint, CoverageId metric, const Function *function,
                              Coverage amount)
{
    const size_t index = (size_t)(function - lint->model.functions.items);
    assert(index < lint->model.functions.count);
    sink_add_function_coverage(&lint->sink, metric, index, amount);
}

void lint_excuse(Lint *lint, RuleId rule, Range code, ExcuseId excuse)
{
    lint_excuse_many(lint, rule, code, 1, excuse);
}

void lint_excuse_many(Lint *lint, RuleId rule, Range first, uint64_t count, ExcuseId excuse)
{
    sink_add_excuse(&lint->sink, &(Excuse){rule, excuse, count, .first_range = first});
}

void lint_count_undecided(Lint *lint, uint64_t function_count)
{
    sink_add_undecided(&lint->sink, function_count);
}
