/* Checks personality routines and LSDAs. */
#include "unwind_checks.h"

#include "rules/checks.h"
#include "toolchain/routines.h"

#include <dwarf.h>

static void emit_lsda_error(Lint *lint, const Model *model, const Fde *fde,
                            const LsdaCheckResult *result)
{
    const LsdaError *error = &result->error;
    FindingSpec spec = {.rule = RULE_LSDA_INVALID,
                        .code = fde->code,
                        .section_offset = {result->section, error->offset}};
    if (error->site.code.end == 0) {
        lint_emit(lint, &spec, "cannot parse this function's LSDA (exception table): %s",
                  error->error_message);
        return;
    }
    const uint64_t landing_pad = error->site.landing_pad;
    AUTO_FREE char *label =
        landing_pad ? mem_printf("call site, landing pad %s",
                                 layout_format_address(&model->layout, landing_pad).text)
                    : mem_strdup("call site");
    spec.related_locations[0] = (RelatedLocation){label, error->site.code, spec.section_offset};
    spec.related_locations[1] = (RelatedLocation){fde->cie->is_ehabi ? "function" : "FDE",
                                                  fde->code, fde_get_position(fde)};
    lint_emit(lint, &spec, "a call site in this function's LSDA (exception table) %s",
              error->error_message);
}

/* Only a personality routine reads .gcc_except_table. A runtime may use other LSDAs directly. */
static bool requires_missing_personality(const Model *model, const Fde *fde)
{
    const Section *section = image_find_section_by_address(model->binary->image, fde->lsda);
    return !fde->cie->has_personality && !fde->cie->has_unknown_augmentation &&
           !fde->cie->is_ehabi && section &&
           strncmp(section->name, ".gcc_except_table", strlen(".gcc_except_table")) == 0;
}

void check_lsda(Lint *lint, const Model *model, const Fde *fde, LsdaCallSites *sites)
{
    sites->count = 0;
    const LsdaCheckResult result = unwind_check_lsda(model->unwind, fde, sites);
    if (result.error.error_message)
        emit_lsda_error(lint, model, fde, &result);
    else if (result.error.excuse == EXCUSE_LSDA_NO_PERSONALITY &&
             requires_missing_personality(model, fde))
        lint_emit(lint,
                  &(FindingSpec){.rule = RULE_LSDA_INVALID,
                                 .code = fde->code,
                                 .section_offset = fde_get_position(fde)},
                  "this function has an LSDA (exception table), but its CIE has no personality "
                  "routine, so no handler or cleanup runs; add .cfi_personality");
    else if (result.error.excuse)
        lint_excuse(lint, RULE_LSDA_INVALID, fde->code, result.error.excuse);
}

void check_landing_pads(Lint *lint, const Function *function, const Calls *calls)
{
    const Model *model = lint_get_model(lint);
    if (model->unwind->personalities.count == 0 || calls->count == 0)
        return;
    const Fde *fde = unwind_find_fde(model->unwind, FRAME_EH, function->code.start);
    if (!fde || fde->lsda || fde->cie->has_unknown_augmentation)
        return;
    const Personality *personality = unwind_find_personality(model->unwind, fde->cie);
    if (!personality)
        return;
    vec_each (call, calls) {
        const char *callee = call_get_target_name(model, call);
        if (!routine_has_role(callee, ROLE_LANDING_PAD_CALLEE) ||
            !range_encloses(fde->code, call->code))
            continue;
        /* The C++ runtime catches an exception on behalf of its caller, without a landing pad. */
        if (routine_has_role(model_find_symbol_name(model, function->code.start),
                             ROLE_LANDING_PAD_CALLEE))
            return;
        if (personality->excuse)
            lint_excuse(lint, RULE_LSDA_MISSING, function->code, personality->excuse);
        else
            lint_emit(lint,
                      &(FindingSpec){.rule = RULE_LSDA_MISSING,
                                     .code = call->code,
                                     .section_offset = fde_get_position(fde),
                                     .related_symbol = callee},
                      "a landing pad calls " RELATED_SYMBOL_PLACEHOLDER
                      ", but the function's FDE has %s LSDA pointer, so it never runs",
                      fde->cie->lsda_encoding == DW_EH_PE_omit ? "no" : "a null");
        return;
    }
}

void check_personalities(Lint *lint, const Model *model)
{
    vec_each (personality, &model->unwind->personalities) {
        const Fde *fde = personality->first_fde;
        const char *error_message = unwind_check_personality(model->unwind, fde);
        if (!error_message)
            continue;
        const FindingSpec spec = {.rule = RULE_FRAME_MALFORMED,
                                  .code = fde->code,
                                  .section_offset = {fde->cie->section->name, fde->cie->offset}};
        lint_emit(lint, &spec, "the personality pointer in this function's %s %s",
                  fde->cie->is_ehabi ? ".ARM.extab entry" : "CIE", error_message);
    }
}

void check_extab(Lint *lint, const Model *model)
{
    LsdaCallSites sites = {};
    vec_each (entry, &model->unwind->exidx) {
        if (!exidx_has_instructions(entry) || !entry->content.data)
            continue;
        const Fde *handler = unwind_find_extab_handler(model->unwind, entry);
        if (!handler) {
            lint_excuse(lint, RULE_LSDA_INVALID, range_from_size(entry->start, 1),
                        EXCUSE_ARM_COMPACT_MODEL);
            continue;
        }
        /* An entry has no size and extends to the next entry, so clip it to its last function. */
        Fde fde = *handler;
        const Function *last = model_find_function(model, entry->start);
        const Function *end = model->functions.items + model->functions.count;
        while (last && last + 1 < end && last[1].code.start < fde.code.end)
            last++;
        if (last && !last->has_inferred_end && last->code.end < fde.code.end)
            fde.code.end = last->code.end;
        check_lsda(lint, model, &fde, &sites);
    }
    vec_free(&sites);
}
