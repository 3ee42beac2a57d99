/* Checks the call instructions against the line table and the call site DIEs. */
#include "debug_checks.h"

#include "toolchain/routines.h"

/* In bytes. Instructions may overlap, so the call that starts last need not end last. */
constexpr uint64_t MAX_CALL_SIZE = 15;

static void report_call(Lint *lint, const Function *function, const Call *call, RuleId rule,
                        const char *problem)
{
    if (!lint_is_rule_enabled(lint, rule) && !lint_is_rule_enabled(lint, RULE_CALL_GENERATED))
        return;
    const Model *model = lint_get_model(lint);
    const char *callee = call_get_target_name(model, call);
    const bool is_hook = routine_has_role(callee, ROLE_ENTRY_HOOK);
    if (rule == RULE_CALL_IN_PROLOGUE && is_hook) {
        lint_excuse(lint, rule, call->code, EXCUSE_PROLOGUE_HOOK);
        return;
    }
    const char *caller = function->symbol ? function->symbol->name
                                          : model_find_symbol_name(model, function->code.start);
    if (is_hook || routine_has_role(callee, ROLE_GENERATED_CALLEE) ||
        routine_has_role(caller, ROLE_GENERATED_CALLER))
        rule = RULE_CALL_GENERATED;
    const LineHeader *header = function->unit->lines->header;
    const FindingSpec spec = {.rule = rule,
                              .code = call->code,
                              .section_offset = line_header_get_position(header, header->offset),
                              .related_symbol = callee};
    if (callee)
        lint_emit(lint, &spec, "the call to " RELATED_SYMBOL_PLACEHOLDER " %s", problem);
    else
        lint_emit(lint, &spec, "%s %s", call->kind == CALL_DIRECT ? "a call" : "an indirect call",
                  problem);
}

static uint64_t find_prologue_end(const LineTable *table, const Function *function)
{
    const size_t index = vec_lower_bound(&table->prologue_ends, address, function->code.start);
    if (function->is_fragment || index == table->prologue_ends.count ||
        table->prologue_ends.items[index].address >= function->code.end)
        return function->code.start;
    return table->prologue_ends.items[index].address;
}

static void check_call_lines(Lint *lint, const Function *function, const Calls *calls)
{
    const LineTable *table = function->unit->lines;
    Coverage coverage = {.total = calls->count};
    if (table && calls->count > 0) {
        const uint64_t body_start = find_prologue_end(table, function);
        const Range span = {function->code.start, vec_last(calls)->code.end + MAX_CALL_SIZE};
        const Ranges covered = ranges_get_overlapping(&table->covered, span);
        const Ranges line_zero = ranges_get_overlapping(&table->line_zero, span);
        vec_each (call, calls) {
            const uint64_t last_byte = call->code.end - 1;
            if (!ranges_find(&covered, last_byte)) {
                if (table->is_complete)
                    report_call(lint, function, call, RULE_CALL_NO_LINE,
                                "has no row in the line table");
            } else if (ranges_find(&line_zero, last_byte)) {
                report_call(lint, function, call, RULE_CALL_NO_LINE, "has line 0");
            } else {
                coverage.covered += !ranges_find(&table->negative_lines, last_byte);
                if (last_byte < body_start)
                    report_call(lint, function, call, RULE_CALL_IN_PROLOGUE,
                                "precedes prologue_end, so it is attributed to the function's "
                                "opening line");
            }
        }
    }
    lint_add_function_metric(lint, COVERAGE_CALLS, function, coverage);
}

/* gcc models vzeroupper as a call and emits a call site DIE for it, which no debugger uses. */
static bool follows_pseudo_call(const Image *image, uint64_t address)
{
    const Bytes expected = image->arch->pseudo_call;
    const Bytes found = image_get_bytes(image, address - expected.size);
    return expected.size && found.size >= expected.size &&
           memcmp(found.data, expected.data, expected.size) == 0;
}

static void check_call_sites(CallCheck *check, const Function *function, const Calls *calls)
{
    Lint *lint = check->lint;
    const bool checks_callees = lint_is_rule_enabled(lint, RULE_CALL_SITE_MISMATCH);
    const Unit *unit = function->unit;
    const Image *image = lint_get_model(lint)->binary->image;
    const uint64_t tail_size = image->arch->call_tail_size;
    size_t next_call = 0;
    for (size_t i = vec_upper_bound(&unit->call_sites, return_address, function->code.start);
         i < unit->call_sites.count; i++) {
        const CallSite *site = &unit->call_sites.items[i];
        if (site->return_address > function->code.end)
            break;
        while (next_call < calls->count &&
               calls->items[next_call].code.end + tail_size < site->return_address)
            next_call++;
        if (next_call < calls->count && calls->items[next_call].code.end <= site->return_address) {
            const bool is_second = next_call + 1 < calls->count &&
                                   calls->items[next_call + 1].code.end <= site->return_address;
            if (checks_callees)
                check_callee(check, unit, site, &calls->items[next_call + is_second]);
            continue;
        }
        if (follows_pseudo_call(image, site->return_address)) {
            lint_excuse(lint, RULE_CALL_SITE_INVALID, range_from_size(site->return_address - 1, 1),
                        EXCUSE_PSEUDO_CALL_SITE);
            continue;
        }
        const FindingSpec spec = {.rule = RULE_CALL_SITE_INVALID,
                                  .code = range_from_size(site->return_address - 1, 1),
                                  .section_offset =
                                      dwarf_unit_get_position(unit->die_unit, site->die)};
        lint_emit(lint, &spec,
                  "a call site DIE has return address %s, which does not follow a call instruction",
                  layout_format_address(&lint_get_model(lint)->layout, site->return_address).text);
    }
}

void check_calls(CallCheck *check, const Function *function, const Calls *calls)
{
    if (!function->unit)
        return;
    check_call_lines(check->lint, function, calls);
    check_call_sites(check, function, calls);
}
