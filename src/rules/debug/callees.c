/* Checks the DW_AT_call_origin of each call site against the target of its call instruction. */
#include "debug_checks.h"

#include "dwarf/call_site.h"
#include "toolchain/naming.h"

static bool names_any_alias(const char *callee, SymbolAliases aliases)
{
    for (size_t i = 0; i < aliases.count && i < MAX_ALIAS_CANDIDATES; i++)
        if (strcmp(callee, aliases.items[i].name) == 0)
            return true;
    return aliases.count <= MAX_ALIAS_CANDIDATES &&
           names_match_any_symbol((DieNames){NAME_FOUND, nullptr, callee}, aliases);
}

static void emit_mismatch(Lint *lint, const CalleeMismatch *mismatch)
{
    const FindingSpec spec = {
        .rule = RULE_CALL_SITE_MISMATCH,
        .code = mismatch->code,
        .section_offset = dwarf_unit_get_position(mismatch->unit->die_unit, mismatch->site->die),
        .related_symbol = mismatch->target};
    lint_emit(lint, &spec,
              "a call site DIE has DW_AT_call_origin '%s', but the instruction "
              "calls " RELATED_SYMBOL_PLACEHOLDER,
              mismatch->origin);
}

static bool leads_to_import(const Model *model, const Call *call)
{
    const StubTarget stub = image_read_stub(model->binary->image, call->target);
    return symbols_find_import(model->binary,
                               stub.kind == TARGET_SLOT ? stub.address : call->target) != nullptr;
}

/* The target may be a PLT entry, a veneer, or the local entry point of a function. */
static bool may_be_target(const Model *model, const char *callee, const Call *call)
{
    if (names_any_alias(callee, layout_find_aliases(&model->layout, call->target)))
        return true;
    const char *target = call_get_target_name(model, call);
    if (!target || names_any_alias(callee, (SymbolAliases){&(Symbol){.name = target}, 1}))
        return true;
    const Function *function = model_find_function(model, call->target);
    return function &&
           names_any_alias(callee, layout_find_aliases(&model->layout, function->code.start));
}

/* Returns null unless DW_AT_call_origin is a function; it may be a variable that holds a pointer.
 */
static const char *read_callee_name(const DwarfUnit *unit, const CallSite *site)
{
    const DieRef callee =
        die_resolve_reference(unit, call_site_read((DieRef){unit, site->die}).origin);
    const Abbrev *abbrev = die_get_abbrev(callee);
    if (!abbrev || abbrev->tag != DW_TAG_subprogram)
        return nullptr;
    const DieNames names = die_get_names(callee);
    if (names.state != NAME_FOUND)
        return nullptr;
    return names.linkage_name ? names.linkage_name : names.name;
}

void check_callee(CallCheck *check, const Unit *unit, const CallSite *site, const Call *call)
{
    const char *origin =
        call->kind == CALL_DIRECT ? read_callee_name(unit->die_unit, site) : nullptr;
    if (!origin)
        return;
    constexpr uint64_t MULTIPLIER = 0x9e3779b97f4a7c15;
    const uint64_t hash = ((uintptr_t)origin * MULTIPLIER + call->target) * MULTIPLIER;
    atomic_uint_least64_t *cached = &check->matches[hash >> (64 - CALLEE_MATCH_CACHE_BITS)];
    if (atomic_load_explicit(cached, memory_order_relaxed) == hash)
        return;
    const Model *model = lint_get_model(check->lint);
    if (may_be_target(model, origin, call)) {
        atomic_store_explicit(cached, hash, memory_order_relaxed);
        return;
    }
    const CalleeMismatch mismatch = {unit, site, call->code, origin,
                                     call_get_target_name(model, call)};
    const Function *function = model_find_function(model, call->target);
    const SymbolAliases aliases = layout_find_aliases(&model->layout, call->target);
    const bool is_local = function && !function->is_stub;
    const bool is_unresolved_stub =
        !is_local && mismatch.target == model_find_symbol_name(model, call->target) &&
        model->binary->image->type != ET_REL;
    if (is_unresolved_stub || name_may_be_redirected(origin, mismatch.target) ||
        (is_local && (function->is_merged || aliases.count > MAX_ALIAS_CANDIDATES))) {
        lint_excuse(check->lint, RULE_CALL_SITE_MISMATCH, call->code, EXCUSE_CALLEE_MAY_BE_ALIASED);
    } else if (!is_local && leads_to_import(model, call)) {
        emit_mismatch(check->lint, &mismatch);
    } else {
        pthread_mutex_lock(&check->lock);
        vec_push(&check->local_mismatches, mismatch);
        pthread_mutex_unlock(&check->lock);
    }
}

static int compare_names(const void *first, const void *second)
{
    return strcmp(*(const char *const *)first, *(const char *const *)second);
}

/* Identical code folding may leave no trace of a function, so the named one must exist elsewhere.
 */
void report_callee_mismatches(CallCheck *check)
{
    if (check->local_mismatches.count == 0)
        return;
    const Symbols *symbols = &lint_get_model(check->lint)->layout.functions;
    AUTO_FREE const char **names = (const char **)mem_alloc(symbols->count + 1, sizeof *names);
    for (size_t i = 0; i < symbols->count; i++)
        names[i] = symbols->items[i].name;
    qsort((void *)names, symbols->count, sizeof *names, compare_names);
    vec_each (mismatch, &check->local_mismatches) {
        if (bsearch((const void *)&mismatch->origin, (const void *)names, symbols->count,
                    sizeof *names, compare_names))
            emit_mismatch(check->lint, mismatch);
        else
            lint_excuse(check->lint, RULE_CALL_SITE_MISMATCH, mismatch->code,
                        EXCUSE_CALLEE_MAY_BE_ALIASED);
    }
    vec_free(&check->local_mismatches);
}
