#include "finding_comparison.h"

#include "model/exidx.h"
#include "model/unwind_tables.h"

typedef struct {
    Ranges code;
    size_t count;
    size_t addressless_count;
    bool has_summary;
} RuleFindings;

static bool consume_counterpart(RuleFindings *other, const Finding *finding)
{
    if (finding->is_summary || other->has_summary)
        return other->count > 0;
    if (!range_is_empty(finding->code))
        return ranges_count_covered(&other->code, finding->code) > 0;
    if (other->addressless_count == 0)
        return false;
    other->addressless_count--;
    return true;
}

void collect_unmatched_findings(const FileReport *report, const FileReport *other,
                                FindingList *unmatched)
{
    RuleFindings rules[RULE_COUNT] = {};
    vec_each (finding, &other->findings) {
        RuleFindings *rule = &rules[finding->rule];
        rule->count++;
        rule->addressless_count += range_is_empty(finding->code);
        rule->has_summary |= finding->is_summary;
        vec_push(&rule->code, finding->code);
    }
    for (RuleId rule = 0; rule < RULE_COUNT; rule++)
        ranges_normalize(&rules[rule].code);
    vec_each (finding, &report->findings)
        if (!consume_counterpart(&rules[finding->rule], finding))
            vec_push(unmatched, finding);
    for (RuleId rule = 0; rule < RULE_COUNT; rule++)
        vec_free(&rules[rule].code);
}

/* Returns the set of the functions that have a finding which --fix repairs from the code. */
static Ranges collect_faulty_functions(const Model *model, const FileReport *report)
{
    Ranges functions = {};
    vec_each (finding, &report->findings) {
        if (rule_get_repair_kind(finding->rule) != REPAIR_FROM_CODE)
            continue;
        const Function *function = model_find_overlapping_function(model, finding->code);
        vec_push(&functions, function ? function->code : finding->code);
    }
    ranges_normalize(&functions);
    return functions;
}

/* Whether no byte of `code` has an entry in the table that --fix adds to, or in a run-time table.
 */
static bool lacks_unwind_entry(const Model *model, Range code)
{
    const Unwind *unwind = model->unwind;
    if (range_is_empty(code) || ranges_count_covered(&unwind->index[FRAME_EH].covered, code) > 0)
        return false;
    if (!model->binary->image->arch->has_exidx)
        return true;
    const Function *function = model_find_overlapping_function(model, code);
    return ranges_count_covered(&unwind->index[FRAME_DEBUG].covered, code) == 0 &&
           !(function && model_find_exidx_entry(model, function));
}

static bool is_revealed(const Model *model, const Ranges *faulty_functions, const Finding *finding)
{
    const bool was_faulty = ranges_find(faulty_functions, finding->code.start);
    switch (finding->rule) {
    case RULE_CFI_UNDECIDED: /* a wrong row hides an undecided one */
        return was_faulty || lacks_unwind_entry(model, finding->code);
    case RULE_FDE_PARTIAL:
    case RULE_FDE_MISSING_PART:
    case RULE_FDE_MISSING:
    case RULE_FDE_MISSING_NODEBUG:
        return lacks_unwind_entry(model, finding->code);
    case RULE_SFRAME_WRONG: /* it was excused as a repeat of the finding for .eh_frame */
        return was_faulty;
    case RULE_FDE_DEBUG_ONLY: /* the intended repair on 32-bit ARM */
        return model->binary->image->arch->has_exidx &&
               (was_faulty || lacks_unwind_entry(model, finding->code));
    default:
        return false;
    }
}

void remove_revealed_findings(const Model *model, const FileReport *report, FindingList *findings)
{
    Ranges faulty_functions = collect_faulty_functions(model, report);
    size_t count = 0;
    vec_each (finding, findings)
        if (!is_revealed(model, &faulty_functions, *finding))
            findings->items[count++] = *finding;
    findings->count = count;
    vec_free(&faulty_functions);
}
