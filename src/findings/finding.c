#include "findings/finding.h"

void file_report_init(FileReport *report, const char *path)
{
    *report = (FileReport){};
    report->path = arena_strdup(&report->arena, path);
}

void file_report_deinit(FileReport *report)
{
    vec_free(&report->findings);
    vec_free(&report->producers);
    vec_free(&report->skipped);
    vec_free(&report->excused);
    metric_details_deinit(&report->metric_details);
    arena_deinit(&report->arena);
}

bool file_report_is_rule_skipped(const FileReport *file, RuleId rule)
{
    vec_each (skip, &file->skipped)
        if (skip->rule == rule)
            return true;
    return false;
}

Fix fix_copy(Fix fix, Arena *arena)
{
    if (!fix.count)
        return (Fix){};
    FixStep *steps = arena_copy(arena, fix.steps, fix.count * sizeof *steps);
    for (size_t i = 0; i < fix.count; i++)
        steps[i].directives = arena_strdup(arena, steps[i].directives);
    fix.steps = steps;
    return fix;
}

RepairKind rule_get_repair_kind(RuleId rule)
{
    switch (rule) {
    case RULE_ARANGES_MALFORMED:
    case RULE_ARANGES_MISMATCH:
    case RULE_ARANGES_OVERLAP:
    case RULE_ARANGES_MISSING_UNIT:
    case RULE_ARANGES_EARLY_TERMINATOR:
    case RULE_ARANGES_UNSORTED:
    case RULE_ARANGES_ABSENT:
    case RULE_FDE_UNREACHABLE:
    case RULE_FRAME_NO_HEADER:
    case RULE_FRAME_NO_TABLE:
    case RULE_FRAME_UNTERMINATED:
        return REPAIR_FROM_TABLES;
    case RULE_FDE_MISSING:
    case RULE_FDE_MISSING_NODEBUG:
    case RULE_FDE_MISSING_PART:
    case RULE_FDE_DEBUG_ONLY:
    case RULE_FDE_PARTIAL:
    case RULE_FDE_MISPLACED:
    case RULE_FDE_OVERLAP:
    case RULE_FRAME_CONFLICT:
    case RULE_CFI_WRONG_AT_CALL:
    case RULE_CFI_WRONG_SAVE:
    case RULE_CFI_MISSING_SAVE:
    case RULE_CFI_WRONG_BETWEEN_CALLS:
    case RULE_CFI_UNKNOWN_BASE:
    case RULE_SFRAME_WRONG:
        return REPAIR_FROM_CODE;
    default:
        return REPAIR_NONE;
    }
}
