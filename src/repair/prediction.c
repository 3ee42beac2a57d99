#include "repair/prediction.h"

#include "base/sort.h"
#include "refusals.h"
#include "repair/tables.h"

constexpr uint64_t MAX_ANALYZED_CODE_SIZE = 2 << 20;

static bool is_refused(const Input *input, const Binary *binary)
{
    AUTO_FREE char *reason = refusal_check_input(input, binary);
    AUTO_FREE char *path = reason ? nullptr : realpath(input_get_file_path(input), nullptr);
    if (!path)
        return true;
    reason = refusal_check_contents(binary->image, path);
    return reason != nullptr;
}

static bool has_finding_of_kind(const FileReport *report, RepairKind kind)
{
    vec_each (finding, &report->findings)
        if (rule_get_repair_kind(finding->rule) == kind)
            return true;
    return false;
}

static bool is_aranges_rule(RuleId rule)
{
    return strncmp(rule_table[rule].name, "aranges-", strlen("aranges-")) == 0;
}

static bool has_small_code(const Image *image)
{
    uint64_t size = 0;
    vec_each (section, &image->sections)
        size += section->flags & SHF_EXECINSTR ? section->bytes.size : 0;
    return size <= MAX_ANALYZED_CODE_SIZE;
}

static bool is_code_repaired(const TableRepair *repair, const Model *model, Range code)
{
    const Function *function = model_find_overlapping_function(model, code);
    if (!function || !(table_repair_changes_section(repair, REPAIRED_EH_FRAME) ||
                       table_repair_changes_section(repair, REPAIRED_DEBUG_FRAME) ||
                       table_repair_changes_section(repair, REPAIRED_SFRAME)))
        return false;
    const UnfixedFunctions *unfixed = table_repair_get_unfixed(repair);
    const size_t index = vec_lower_bound(unfixed, address, function->code.start);
    return index == unfixed->count || (unfixed->items[index].address >= function->code.end &&
                                       unfixed->items[index].address >= code.end);
}

/* Without `repair`, every finding of a repairable rule is marked. */
static void mark_findings(const TableRepair *repair, const Model *model, FileReport *report)
{
    const Binary *binary = model->binary;
    vec_each (finding, &report->findings) {
        const RepairKind kind = rule_get_repair_kind(finding->rule);
        /* --fix does not rewrite a separate debug file. */
        if (kind == REPAIR_FROM_TABLES)
            finding->is_repairable =
                !is_aranges_rule(finding->rule) || binary->dwarf == binary->image;
        else if (kind == REPAIR_FROM_CODE)
            finding->is_repairable = !repair || is_code_repaired(repair, model, finding->code);
    }
}

Lint *lint_and_predict_repairs(const Input *input, const Binary *binary, const LintOptions *options,
                               FileReport *report, bool *is_estimated)
{
    TableRepair *repair = binary->image->type != ET_REL && has_small_code(binary->image)
                              ? table_repair_new(options->jobs)
                              : nullptr;
    Lint *lint = lint_run_observed(binary, options, report,
                                   repair ? table_repair_get_observer(repair) : (CodeObserver){});
    const bool needs_code = has_finding_of_kind(report, REPAIR_FROM_CODE);
    if (!report->error && (needs_code || has_finding_of_kind(report, REPAIR_FROM_TABLES)) &&
        !is_refused(input, binary)) {
        if (repair && needs_code)
            table_repair_finish(repair, lint_get_model(lint));
        mark_findings(repair, lint_get_model(lint), report);
        *is_estimated = needs_code && !repair;
    }
    table_repair_free(repair);
    return lint;
}
