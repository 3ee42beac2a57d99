/* Checks calls in LLVM IR, where a missing !dbg is still distinguishable from an inherited line. */
#include "rules/ir.h"

#include "findings/sink.h"
#include "toolchain/intrinsics.h"
#include "toolchain/routines.h"

#include <inttypes.h>

/* IR has no addresses, so the size of a function's `code` is its number of calls. */
static void add_function_row(FileReport *report, const IrFunction *function)
{
    MetricDetails *details = &report->metric_details;
    const char *unit = function->unit ? function->unit : "";
    if (details->units.count == 0 || strcmp(vec_last(&details->units)->name, unit) != 0)
        vec_push(&details->units, {.name = arena_strdup(&report->arena, unit)});
    vec_push(&details->functions, {.code = {0, function->calls.count},
                                   .symbol = arena_strdup(&report->arena, function->name),
                                   .unit_index = details->units.count - 1});
}

/* Counts one item for the function that add_function_row added last. */
static void add_coverage(FindingSink *sink, CoverageId metric, bool is_covered)
{
    sink_add_function_coverage(sink, metric, sink->report->metric_details.functions.count - 1,
                               (Coverage){is_covered, 1});
}

static void excuse_call(FindingSink *sink, ExcuseId excuse)
{
    sink_add_excuse(sink, &(Excuse){.rule = RULE_CALL_NO_DBG, .id = excuse, .count = 1});
}

static Finding make_call_finding(RuleId rule, const IrFunction *function, const IrCall *call)
{
    return (Finding){.rule = rule,
                     .symbol = function->name,
                     .unit = function->unit,
                     .related_symbol = call->callee,
                     .source = call->preceding_line};
}

static void report_call(FindingSink *sink, const IrFunction *function, const IrCall *call)
{
    const bool is_generated =
        routine_has_role(call->callee, ROLE_ENTRY_HOOK | ROLE_GENERATED_CALLEE) ||
        routine_has_role(function->name, ROLE_GENERATED_CALLER);
    const Finding draft =
        make_call_finding(is_generated ? RULE_CALL_GENERATED : RULE_CALL_NO_DBG, function, call);
    const char *subject =
        call->callee ? "the call to " RELATED_SYMBOL_PLACEHOLDER : "an indirect call";
    if (call->preceding_line.line)
        sink_emit(sink, &draft, "%s after line %" PRIu32 " has no !dbg", subject,
                  call->preceding_line.line);
    else
        sink_emit(sink, &draft, "%s has no !dbg", subject);
}

static void check_call(FindingSink *sink, const IrFunction *function, const IrCall *call)
{
    const IntrinsicLowering lowering = intrinsic_get_lowering(call->callee, call->length);
    if (lowering == LOWERED_TO_MOVES && call->location == IR_LOCATION_NONE)
        excuse_call(sink, EXCUSE_SHORT_MEMORY_INTRINSIC);
    if (lowering != LOWERED_TO_CALL)
        return;
    if (!function->has_subprogram) {
        excuse_call(sink, EXCUSE_CALLER_WITHOUT_DEBUG_INFO);
        return;
    }
    add_coverage(sink, COVERAGE_CALLS, call->location == IR_LOCATION_LINE);
    if (call->location == IR_LOCATION_NONE)
        report_call(sink, function, call);
    else if (call->location == IR_LOCATION_LINE_ZERO)
        excuse_call(sink, EXCUSE_DBG_LINE_ZERO);
}

/* The LLVM verifier prints the call, but not its function or source location. */
static Finding find_inlinable_call_without_dbg(const IrModule *module)
{
    vec_each (function, &module->functions)
        vec_each (call, &function->calls)
            if (function->has_subprogram && call->is_inlinable &&
                call->location == IR_LOCATION_NONE)
                return make_call_finding(RULE_IR_DEBUG_INFO_INVALID, function, call);
    return (Finding){.rule = RULE_IR_DEBUG_INFO_INVALID};
}

static void report_verifier_error(FindingSink *sink, const IrModule *module)
{
    Finding draft = strstr(module->verifier_error, "inlinable function call")
                        ? find_inlinable_call_without_dbg(module)
                        : (Finding){.rule = RULE_IR_DEBUG_INFO_INVALID};
    draft.related_locations[0] = module->invalid_ir;
    sink_emit(sink, &draft, "LLVM would drop all of the module's debug info: %s",
              module->verifier_error);
}

static void skip_rules_for_binaries(FindingSink *sink)
{
    for (RuleId rule = 0; rule < RULE_COUNT; rule++)
        if (!rule_has_trait(rule, TRAIT_IR_ONLY | TRAIT_CORE_ONLY) && rule != RULE_CALL_GENERATED &&
            rule != RULE_DEBUG_INFO_MISSING && rule != RULE_COVERAGE_DROPPED)
            sink_skip_rule(sink, rule, "LLVM IR has no machine code or DWARF yet");
}

static void skip_call_rules(FindingSink *sink, const char *reason)
{
    sink_skip_rule(sink, RULE_CALL_NO_DBG, reason);
    sink_skip_rule(sink, RULE_CALL_GENERATED, reason);
}

static void check_functions(FindingSink *sink, const IrModule *module)
{
    vec_each (function, &module->functions) {
        const bool has_debug_info = module->has_debug_info && function->has_subprogram;
        add_function_row(sink->report, function);
        if (function->is_emitted)
            add_coverage(sink, COVERAGE_DEBUG_INFO, has_debug_info);
        if (module->has_debug_info)
            vec_each (call, &function->calls)
                check_call(sink, function, call);
    }
}

bool ir_has_code(const IrModule *module)
{
    vec_each (function, &module->functions)
        if (function->is_emitted)
            return true;
    return module->is_partial;
}

void lint_ir_module(const IrModule *module, const LintOptions *options, FileReport *report)
{
    FindingSink sink;
    sink_init(&sink, options, report);
    report->arch = arena_strdup(&report->arena, module->target_triple);
    skip_rules_for_binaries(&sink);
    if (module->verifier_error)
        report_verifier_error(&sink, module);
    if (!module->has_debug_info && ir_has_code(module)) {
        sink_emit(&sink, &(Finding){.rule = RULE_DEBUG_INFO_MISSING},
                  "the LLVM IR has no debug info");
        skip_call_rules(&sink, "there is no debug info");
        sink_skip_rule(&sink, RULE_IR_DEBUG_INFO_INVALID, "there is no debug info");
    }
    if (module->is_partial)
        skip_call_rules(&sink, "libLLVM cannot traverse the invalid debug info");
    else
        check_functions(&sink, module);
    sink_finish(&sink);
}
