#include "unwind_checks.h"

#include "rules/checks.h"

/* Returns false, and marks the affected rules as skipped, if some unwind entries may be unknown. */
static bool check_tables_complete(Lint *lint, const Model *model)
{
    const Unwind *unwind = model->unwind;
    if (unwind->unavailable_reason)
        lint_skip_rules(lint, NEEDS_FRAMES, "%s", unwind->unavailable_reason);
    else if (unwind->has_unattributed_entries)
        lint_skip_rules(lint, NEEDS_ALL_FDES, "an unwind table cannot be read in full");
    else if (unwind->has_orc)
        lint_skip_rules(lint, NEEDS_ALL_FDES,
                        "this Linux kernel code unwinds by ORC tables, not by FDEs");
    else
        return true;
    return false;
}

void check_unwind(Lint *lint)
{
    const Model *model = lint_get_model(lint);
    lint_emit_parse_errors(lint, &model->unwind->errors, nullptr);
    check_frame_entries(lint, model);
    check_personalities(lint, model);
    check_extab(lint, model);
    check_sframes(lint, model);
    check_frame_coverage(lint, model, check_tables_complete(lint, model));
    if (model->binary->has_code && model->binary->image->type != ET_REL) {
        check_fde_lookup(lint, model);
        check_exidx_lookup(lint, model);
    }
}
