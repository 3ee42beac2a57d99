#include "../debug/debug_checks.h"

#include "base/parallel.h"
#include "toolchain/languages.h"
#include "toolchain/naming.h"
#include "toolchain/routines.h"

#include <inttypes.h>

constexpr size_t BATCH_SIZE = 1024;
constexpr size_t MAX_NAMES_COMPARED = 1 << 16; /* per address */
EXCUSE_STATES_VALUE(MAX_NAMES_COMPARED, 65536, EXCUSE_MERGED_NAME_LIMIT);

static bool has_matching_size(const Symbol *symbol, const SubprogramRange *subprogram)
{
    return symbol->size == 0 || symbol->size == range_get_size(subprogram->code);
}

/*
 * Whether the DIE and symbol names are known to differ. After identical code folding, the symbol
 * may have the name of any of the merged functions.
 */
static bool has_name_mismatch(Lint *lint, const Function *function, SubprogramSpan subprograms,
                              SymbolAliases aliases)
{
    Budget *budget = &lint_get_model(lint)->debug->budget;
    ExcuseId excuse = EXCUSE_NONE;
    for (size_t i = 0; i < subprograms.count && !excuse; i++) {
        const DieNames names = subprograms.items[i]->names;
        if (!budget_try_charge_name(budget, names.name) ||
            !budget_try_charge_name(budget, names.linkage_name))
            return false; /* the file is rejected */
        if (i * aliases.count > MAX_NAMES_COMPARED)
            excuse = EXCUSE_MERGED_NAME_LIMIT;
        else if (names_match_any_symbol(names, aliases))
            return false;
    }
    if (!excuse && source_may_export_as(function->unit->die_unit, aliases.items->name))
        excuse = EXCUSE_EXPORTED_UNDER_OTHER_NAME;
    if (excuse)
        lint_excuse(lint, RULE_SYMBOL_MISMATCH, function->code, excuse);
    return !excuse;
}

static void check_symbol_against_die(Lint *lint, const Function *function, SymbolAliases aliases)
{
    const SubprogramSpan subprograms =
        debug_find_subprograms(lint_get_model(lint)->debug, function->code.start);
    const SubprogramRange *subprogram = subprograms.items[0];
    FindingSpec spec = {.rule = RULE_SYMBOL_MISMATCH,
                        .code = function->code,
                        .section_offset =
                            dwarf_unit_get_position(subprogram->unit->die_unit, subprogram->die)};
    /* .dynsym may contain only an alias of the function, with an unrelated name. */
    if (lint_get_model(lint)->layout.symbol_source == SYMBOLS_FULL &&
        has_name_mismatch(lint, function, subprograms, aliases)) {
        spec.related_symbol = subprogram->names.linkage_name ? subprogram->names.linkage_name
                                                             : subprogram->names.name;
        lint_emit(lint, &spec,
                  "the DW_TAG_subprogram at this symbol's address has a different "
                  "name, " RELATED_SYMBOL_PLACEHOLDER);
        return;
    }
    for (size_t i = 0; i < aliases.count; i++) {
        if (has_matching_size(&aliases.items[i], subprogram) &&
            (aliases.items[i].size > 0 || i == 0))
            return;
    }
    lint_emit(lint, &spec,
              "the symbol has st_size %" PRIu64 ", but its DW_TAG_subprogram covers %" PRIu64
              " bytes",
              aliases.items[0].size, range_get_size(subprogram->code));
}

static void check_function_with_die(Lint *lint, const Function *function)
{
    const Layout *layout = &lint_get_model(lint)->layout;
    if (function->symbol) {
        const SymbolAliases aliases = layout_find_aliases(layout, function->code.start);
        if (aliases.count > 0)
            check_symbol_against_die(lint, function, aliases);
        return;
    }
    const Symbol *enclosing = layout_find_enclosing_function(layout, function->code.start);
    const FindingSpec spec = {.rule = enclosing ? RULE_SYMBOL_MISMATCH : RULE_SYMBOL_MISSING,
                              .code = function->code,
                              .section_offset =
                                  dwarf_unit_get_position(function->unit->die_unit, function->die)};
    /* One symbol may span all the ranges of a DIE. */
    if (enclosing && !function->is_fragment)
        lint_emit(lint, &spec, "a DW_TAG_subprogram starts %" PRIu64 " bytes into this symbol",
                  function->code.start - enclosing->address);
    else if (!enclosing && layout->symbol_source == SYMBOLS_FULL)
        lint_emit(lint, &spec, "this function has debug info, but no symbol in .symtab");
}

static void report_no_size(Lint *lint, const Function *function)
{
    if (routine_has_role(function->symbol->name, ROLE_UNSIZED))
        lint_excuse(lint, RULE_SYMBOL_NO_SIZE, function->code, EXCUSE_UNSIZED_RUNTIME_ROUTINE);
    else
        lint_emit(lint, &(FindingSpec){.rule = RULE_SYMBOL_NO_SIZE, .code = function->code},
                  "the function's symbol has st_size 0");
}

/* An empty function shares the address of the next one, but has its own symbol of size 0. */
static bool has_wrong_empty_die(const Model *model, uint64_t address)
{
    if (!model->debug || model->layout.symbol_source != SYMBOLS_FULL)
        return false;
    const size_t index = vec_lower_bound(&model->debug->empty_functions, address, address);
    if (index == model->debug->empty_functions.count ||
        model->debug->empty_functions.items[index].address != address)
        return false;
    const SymbolAliases aliases = layout_find_aliases(&model->layout, address);
    for (size_t i = 0; i < aliases.count; i++)
        if (aliases.items[i].size == 0)
            return false;
    return aliases.count > 0 && model_is_row_start(model, address);
}

/* Line rows show that the object was built with -g. */
static void report_no_debug_info(Lint *lint, const Function *function)
{
    const Symbol *symbol = function->symbol;
    const bool has_type = symbol->type != STT_NOTYPE;
    const FindingSpec spec = {.rule = RULE_FUNCTION_NO_DEBUG_INFO, .code = function->code};
    if (has_wrong_empty_die(lint_get_model(lint), function->code.start) &&
        lint_is_rule_enabled(lint, RULE_SYMBOL_MISMATCH))
        lint_emit(lint, &(FindingSpec){.rule = RULE_SYMBOL_MISMATCH, .code = function->code},
                  "the symbol has st_size %" PRIu64 ", but its DW_TAG_subprogram covers 0 bytes",
                  symbol->size);
    else if ((has_type && symbol->size > 0) ||
             !model_is_row_start(lint_get_model(lint), function->code.start))
        lint_emit(lint, &spec, "this function has no debug info");
    else
        lint_emit(lint, &spec,
                  "this function has line rows but no DW_TAG_subprogram: its symbol lacks %s",
                  has_type           ? ".size"
                  : symbol->size > 0 ? ".type"
                                     : ".type and .size");
}

typedef struct {
    Lint *lint;
    bool all_dies_known;
    Ranges bad_section_code; /* a set: the functions that symbol-bad-section reports */
} SymbolJob;

static void check_batch(void *context, size_t batch, unsigned worker)
{
    (void)worker;
    const SymbolJob *job = context;
    Lint *lint = job->lint;
    const Functions *functions = &lint_get_model(lint)->functions;
    for (size_t i = batch * BATCH_SIZE; i < functions->count && i / BATCH_SIZE == batch; i++) {
        const Function *function = &functions->items[i];
        if (function->is_stub)
            continue;
        lint_add_function_metric(lint, COVERAGE_DEBUG_INFO, function,
                                 (Coverage){function->unit != nullptr, 1});
        const Symbol *symbol = function->symbol;
        const bool has_function_symbol = symbol && symbol->type != STT_NOTYPE;
        if (has_function_symbol && symbol->size == 0 &&
            routine_has_role(symbol->name, ROLE_SIGNAL_RETURN))
            lint_excuse(lint, RULE_SYMBOL_NO_SIZE, function->code, EXCUSE_UNSIZED_SIGNAL_RESTORER);
        else if (has_function_symbol && symbol->size == 0)
            report_no_size(lint, function);
        if (!symbol && ranges_find(&job->bad_section_code, function->code.end - 1) &&
            lint_can_defer_to_rule(lint, RULE_SYMBOL_MISSING, RULE_SYMBOL_BAD_SECTION))
            continue;
        if (function->unit)
            check_function_with_die(lint, function);
        else if (symbol && job->all_dies_known)
            report_no_debug_info(lint, function);
    }
}

static void count_explained_bytes(Lint *lint, const Model *model)
{
    const Range all = {0, UINT64_MAX};
    const uint64_t total = ranges_count_covered(&model->layout.code, all);
    if (model->binary->has_code)
        lint_add_metric(lint, COVERAGE_EXPLAINED,
                        (Coverage){total - ranges_count_covered(&model->gaps, all), total});
}

void check_symbols(Lint *lint)
{
    const Model *model = lint_get_model(lint);
    count_explained_bytes(lint, model);
    SymbolJob job = {lint, model->debug && !model->debug->units_error, check_symbol_sections(lint)};
    for (size_t i = 0; job.all_dies_known && i < model->debug->units.count; i++) {
        const Unit *unit = &model->debug->units.items[i];
        job.all_dies_known = unit->is_scanned || !unit->can_have_code;
    }
    if (model->debug && model->layout.symbol_source != SYMBOLS_FULL)
        lint_skip_rules(lint, NEEDS_SYMTAB, "there is no .symtab");
    parallel_for(lint_get_options(lint)->jobs,
                 (model->functions.count + BATCH_SIZE - 1) / BATCH_SIZE, check_batch, &job);
    vec_free(&job.bad_section_code);
}
