/* The interface through which rules report results. It wraps FindingSink and is thread-safe. */
#pragma once

#include "dwarf/parse_error.h"
#include "rules/lint.h"

/* A labelled location shown with a finding, such as one of two conflicting ranges. */
typedef struct {
    const char *label;
    Range code;
    SectionOffset section_offset;
} RelatedLocation;

/* Describes a finding to lint_emit. Only `rule` is required. */
typedef struct {
    RuleId rule;
    Range code;
    SectionOffset section_offset;
    const Unit *unit; /* defaults to the unit of the function at `code` */
    const char
        *related_symbol; /* the symbol that replaces RELATED_SYMBOL_PLACEHOLDER in the message */
    RelatedLocation related_locations[2];
    Fix fix;
    bool is_summary; /* see Finding */
} FindingSpec;

/* Emits a finding, unless `spec->rule` is disabled. Copies all strings. */
PRINTF(3, 4) void lint_emit(Lint *lint, const FindingSpec *spec, const char *format, ...);

/* Emits each parse error under the rule for its kind. `unit` may be null. */
void lint_emit_parse_errors(Lint *lint, const ParseErrors *errors, const Unit *unit);

/* Marks each enabled rule with a requirement in `needs` as skipped, for all or part of the file. */
PRINTF(3, 4) void lint_skip_rules(Lint *lint, unsigned needs, const char *format, ...);
/* Like lint_skip_rules, for one rule. */
void lint_skip_rule(Lint *lint, RuleId rule, const char *reason);

/* Records a finding of `rule` at `code` as excused. `code` may be empty. */
void lint_excuse(Lint *lint, RuleId rule, Range code, ExcuseId excuse);
/* Like lint_excuse, for `count` occurrences. `first` is the range of the first one. */
void lint_excuse_many(Lint *lint, RuleId rule, Range first, uint64_t count, ExcuseId excuse);

/* Adds `function_count` to the functions whose CFI was neither verified nor refuted. */
void lint_count_undecided(Lint *lint, uint64_t function_count);

/* Rejects the file. The message names the limit that it exceeds. */
PRINTF(2, 3) void lint_reject_file(Lint *lint, const char *format, ...);

/* Adds `amount` to `metric`. Metrics are counted regardless of which rules are enabled. */
void lint_add_metric(Lint *lint, CoverageId metric, Coverage amount);
/* Like lint_add_metric, and attributes `amount` to `function`. The model must be complete. */
void lint_add_function_metric(Lint *lint, CoverageId metric, const Function *function,
                              Coverage amount);
/* Records that `function` needs a frame pointer regardless of compiler flags. */
void lint_mark_frame_pointer_required(Lint *lint, const Function *function);

/*
 * Whether `rule` may stay silent about a defect that `other` reports: `other` is enabled, and the
 * options have not lowered its severity relative to that of `rule`.
 */
bool lint_can_defer_to_rule(const Lint *lint, RuleId rule, RuleId other);

/* Lets a rule skip expensive work when it is disabled. */
bool lint_is_rule_enabled(const Lint *lint, RuleId rule);
const LintOptions *lint_get_options(const Lint *lint);
const CodeObserver *lint_get_code_observer(const Lint *lint);
