/* Converts row check results into findings: the first one per rule and function. */
#include "code_checks.h"

#include "base/sort.h"
#include "fix.h"
#include "rules/cfi_excuses.h"
#include "toolchain/routines.h"

#include <inttypes.h>
#include <stdio.h>

typedef enum {
    INDEX_WRONG_AT_CALL,
    INDEX_WRONG_SAVE,
    INDEX_MISSING_SAVE,
    INDEX_WRONG_BETWEEN_CALLS,
    INDEX_UNKNOWN_BASE,
    INDEX_SFRAME_WRONG,
    CFI_RULE_COUNT,
} CfiRuleIndex;

static const RuleId rule_ids[CFI_RULE_COUNT] = {
    RULE_CFI_WRONG_AT_CALL,       RULE_CFI_WRONG_SAVE,   RULE_CFI_MISSING_SAVE,
    RULE_CFI_WRONG_BETWEEN_CALLS, RULE_CFI_UNKNOWN_BASE, RULE_SFRAME_WRONG};

typedef struct {
    bool is_found;
    UnwindTable table;
    SectionOffset entry_offset; /* the entry with the wrong row */
    Call instruction;           /* only `code` is valid unless `is_call` */
    bool is_call, ra_is_signed, is_scaled;
    unsigned declared_signing, actual_signing;
    RowCheckResult result;
    ValueLocation declared, actual;
} Mismatch;

typedef struct {
    Mismatch first[CFI_RULE_COUNT];
} FunctionMismatches;

typedef struct {
    const Lint *lint;
    const Disassembly *disassembly;
    UnwindTable table;              /* the table whose errors are being visited */
    FunctionMismatches **functions; /* one per function of the region; allocated on demand */
    CodeAddresses *wrong_calls;
    const Model *model;
    CfiOutcome *outcomes;
} Collector;

/*
 * Whether compiled code holds a caller's register in a variable, as for a global register variable.
 * C cannot express a CFI rule for that. Without debug info, the value's location must prove it.
 */
static bool is_held_in_variable(const Disassembly *disassembly, const CheckedInstruction *step)
{
    const Register reg = step->check.reg;
    if (step->check.depends_on_callee ||
        (step->point->row->has_rule | step->point->plan->described_scratch) & REGISTER_BIT(reg))
        return false;
    const Program *program = disassembly->program;
    const CodeSourceKind code_origin = program->get_source_kind(
        program->context, region_find_function(disassembly->region, step->point->address));
    return code_origin != CODE_SOURCE_ASSEMBLY &&
           row_omits_only_spills(step->state, step->point, code_origin == CODE_SOURCE_COMPILER);
}

static CfiRuleIndex select_rule(const Disassembly *disassembly, const CheckedInstruction *step)
{
    const RowCheckKind kind = step->check.kind;
    if (kind == ROW_CHECK_UNKNOWN_BASE)
        return INDEX_UNKNOWN_BASE;
    if (step->instruction->flow != FLOW_CALL)
        return INDEX_WRONG_BETWEEN_CALLS;
    if (kind != ROW_CHECK_WRONG_SAVE)
        return INDEX_WRONG_AT_CALL;
    return is_held_in_variable(disassembly, step) ? INDEX_MISSING_SAVE : INDEX_WRONG_SAVE;
}

bool cfi_error_is_excused(const Model *model, const Disassembly *disassembly, UnwindTable table,
                          const CheckedInstruction *step)
{
    return find_cfi_excuse(model, disassembly, table_get_frame_kind(table), step,
                           rule_ids[select_rule(disassembly, step)]) != EXCUSE_NONE ||
           (table == UNWIND_SFRAME && find_sframe_excuse(model, step, false) != EXCUSE_NONE);
}

static bool is_excused(const Collector *collector, const CheckedInstruction *step, RuleId rule)
{
    const Region *region = collector->disassembly->region;
    CfiOutcome *outcome =
        &collector
             ->outcomes[region_find_function(region, step->point->address) - region->functions];
    const ExcuseId excuse = find_cfi_excuse(collector->model, collector->disassembly,
                                            table_get_frame_kind(collector->table), step, rule);
    if (excuse && (!outcome->excuse || rule == RULE_CFI_WRONG_AT_CALL)) {
        outcome->excuse = excuse;
        outcome->excused_rule = rule;
    }
    return excuse != EXCUSE_NONE;
}

/* `rule` is the rule that the same error would have in DWARF CFI, which is collected first. */
static bool is_excused_in_sframe(const Collector *collector, const CheckedInstruction *step,
                                 CfiRuleIndex rule)
{
    const Region *region = collector->disassembly->region;
    const size_t index =
        (size_t)(region_find_function(region, step->point->address) - region->functions);
    const FunctionMismatches *cfi = collector->functions ? collector->functions[index] : nullptr;
    const bool repeats_warning =
        cfi && cfi->first[rule].is_found && rule != INDEX_WRONG_AT_CALL &&
        rule != INDEX_WRONG_SAVE &&
        lint_can_defer_to_rule(collector->lint, RULE_SFRAME_WRONG, rule_ids[rule]);
    const ExcuseId excuse = find_sframe_excuse(collector->model, step, repeats_warning);
    if (excuse) {
        collector->outcomes[index].excuse = excuse;
        collector->outcomes[index].excused_rule = RULE_SFRAME_WRONG;
    }
    return excuse != EXCUSE_NONE;
}

static void collect_mismatch(void *context, const CheckedInstruction *step)
{
    Collector *collector = context;
    const Region *region = collector->disassembly->region;
    const uint64_t address = step->point->address;
    const bool is_call = step->instruction->flow == FLOW_CALL;
    if (is_call && step->check.kind != ROW_CHECK_UNKNOWN_BASE)
        vec_push(collector->wrong_calls, address);
    CfiRuleIndex rule = select_rule(collector->disassembly, step);
    if (is_excused(collector, step, rule_ids[rule]))
        return;
    if (collector->table == UNWIND_SFRAME) {
        if (is_excused_in_sframe(collector, step, rule))
            return;
        rule = INDEX_SFRAME_WRONG;
    }

    if (!collector->functions)
        collector->functions = mem_alloc(region->function_count, sizeof *collector->functions);
    FunctionMismatches **function =
        &collector->functions[region_find_function(region, address) - region->functions];
    if (!*function)
        *function = mem_alloc(1, sizeof **function);
    /* A gap between entries is never a mismatch. */
    assert(step->point->row->entry != NO_UNWIND_ENTRY);
    Mismatch *first = &(*function)->first[rule];
    if (!first->is_found || address < first->instruction.code.start)
        *first = (Mismatch){
            .is_found = true,
            .table = collector->table,
            .entry_offset = plan_get_entry(step->point->plan, step->point->row)->position,
            .instruction = disassembly_get_call(collector->disassembly, step->instruction),
            .is_call = is_call,
            .ra_is_signed = step->point->row->ra_is_signed,
            .is_scaled = step->state->summary.is_scaled,
            .declared_signing = step->point->row->signing,
            .actual_signing = state_get_actual_signing(step->state, step->point),
            .result = step->check,
            .declared = row_get_declared_location(step->check, step->point),
            .actual = state_get_actual_location(step->check, step->state, step->point),
        };
}

typedef struct {
    char text[64];
} ShortText;

PRINTF(1, 2) static ShortText format_text(const char *format, ...)
{
    ShortText result;
    va_list args;
    va_start(args, format);
    vsnprintf(result.text, sizeof result.text, format, args);
    va_end(args);
    return result;
}

static ShortText describe_offset(int64_t offset, bool is_scaled)
{
    if (offset == INT32_MIN || offset == INT32_MAX) /* the loader clamps to these */
        return format_text("%s2 GiB or more", offset < 0 ? "-" : "+");
    const int64_t half = (offset < 0 ? -SAMPLE_VECTOR_LENGTH : SAMPLE_VECTOR_LENGTH) / 2;
    const int64_t units = is_scaled ? (offset + half) / SAMPLE_VECTOR_LENGTH : 0;
    return units ? format_text("%+" PRId64 "%+" PRId64 "*VG", offset - units * SAMPLE_VECTOR_LENGTH,
                               units)
                 : format_text("%+" PRId64, offset);
}

static ShortText describe_location(ValueLocation location, bool is_scaled, const Abi *abi)
{
    const ShortText offset = describe_offset(location.offset, is_scaled);
    const char *reg = location.reg < SCRATCH_REGISTER ? abi->registers[location.reg].name : "";
    switch (location.kind) {
    case VALUE_LOC_EXPRESSION:
        return format_text("the result of a DWARF expression");
    case VALUE_LOC_CFA_PLUS:
        return format_text("CFA%s", offset.text);
    case VALUE_LOC_REGISTER_PLUS:
        return format_text("%s%s", reg, offset.text);
    case VALUE_LOC_IN_REGISTER:
        return format_text("in %s", reg);
    case VALUE_LOC_AT_CFA:
        return format_text("at CFA%s", offset.text);
    case VALUE_LOC_AT_REGISTER:
        return format_text("at %s%s", reg, offset.text);
    default:
        return format_text("not preserved on every path");
    }
}

static char *describe_signing(const Mismatch *mismatch, const char *table)
{
    const unsigned actual = mismatch->actual_signing;
    if (!mismatch->ra_is_signed || !actual)
        return mem_printf("the return address is %s, but %s says it is%s",
                          mismatch->ra_is_signed ? "not signed" : "signed", table,
                          mismatch->ra_is_signed ? "" : " not");
    if ((actual ^ mismatch->declared_signing) & SIGNING_KEY_B)
        return mem_printf("the return address is signed with key %s, but %s says key %s",
                          actual & SIGNING_KEY_B ? "B" : "A", table,
                          actual & SIGNING_KEY_B ? "A" : "B");
    return mem_printf("the return address is signed %s the PC, but %s says %s it",
                      actual & SIGNING_WITH_PC ? "with" : "without", table,
                      actual & SIGNING_WITH_PC ? "without" : "with");
}

static char *describe_mismatch(const Mismatch *mismatch, const Abi *abi)
{
    const ShortText declared = describe_location(mismatch->declared, false, abi);
    const ShortText actual = describe_location(mismatch->actual, mismatch->is_scaled, abi);
    const char *table = table_get_display_name(mismatch->table);
    const char *base = mismatch->declared.reg < SCRATCH_REGISTER
                           ? abi->registers[mismatch->declared.reg].name
                           : "";
    const RowCheckKind kind = mismatch->result.kind;
    if (mismatch->result.depends_on_callee)
        return mem_printf("%s computes %s from caller-saved %s, which the callee may overwrite",
                          table,
                          kind == ROW_CHECK_WRONG_CFA      ? "the CFA"
                          : kind == ROW_CHECK_WRONG_RETURN ? "the return address"
                                                           : "a register of the caller",
                          abi->registers[mismatch->result.reg].name);
    switch (kind) {
    case ROW_CHECK_UNKNOWN_BASE:
        return mem_printf("%s says the CFA is %s, but %s no longer has a known offset from the "
                          "stack pointer at function entry",
                          table, declared.text, base);
    case ROW_CHECK_WRONG_CFA:
        if (mismatch->actual.kind == VALUE_LOC_NONE &&
            mismatch->declared.kind == VALUE_LOC_EXPRESSION)
            return mem_printf("the CFA expression in %s does not evaluate to the CFA", table);
        if (mismatch->actual.kind == VALUE_LOC_NONE)
            return mem_printf("%s does not hold a stack address, but %s says the CFA is %s", base,
                              table, declared.text);
        return mem_printf("the CFA is %s, but %s says %s", actual.text, table, declared.text);
    case ROW_CHECK_WRONG_SIGNING:
        return describe_signing(mismatch, table);
    case ROW_CHECK_WRONG_RETURN:
        if (mismatch->declared.kind == VALUE_LOC_UNDEFINED)
            return mem_printf("%s says the return address is undefined, which marks the outermost "
                              "frame, but the function returns",
                              table);
        if (abi->pushed_by_call && mismatch->table == UNWIND_EH_FRAME &&
            mismatch->declared.kind == VALUE_LOC_IN_REGISTER &&
            mismatch->declared.reg == abi->return_address)
            return mem_printf("the return address is %s, but libgcc has no rule for it, as after "
                              ".cfi_restore; use .cfi_offset",
                              actual.text);
        return mem_printf("the return address is %s, but %s says it is %s", actual.text, table,
                          declared.text);
    default:
        return mem_printf("the caller's %s is %s, but %s says it is %s",
                          abi->registers[mismatch->result.reg].name, actual.text, table,
                          declared.text);
    }
}

static void emit_mismatch(Lint *lint, RuleId rule, const Mismatch *mismatch, const Abi *abi,
                          Fix fix)
{
    const char *callee = mismatch->is_call
                             ? call_get_target_name(lint_get_model(lint), &mismatch->instruction)
                             : nullptr;
    const char *prefix = !mismatch->is_call ? "at this instruction"
                         : callee           ? "at the call to " RELATED_SYMBOL_PLACEHOLDER
                                            : "at this call";
    const FindingSpec spec = {.rule = rule,
                              .code = mismatch->instruction.code,
                              .section_offset = mismatch->entry_offset,
                              .related_symbol = callee,
                              .fix = fix};
    AUTO_FREE char *description = describe_mismatch(mismatch, abi);
    lint_emit(lint, &spec, "%s %s", prefix, description);
}

/* Builds one fix for a region: a directive also affects the later functions of its FDE. */
typedef struct {
    const RegionCheck *region_check;
    const Model *model;
    bool has_fix;
    Arena text;
} FixBuilder;

static Fix build_fix(FixBuilder *builder, const Mismatch *mismatch)
{
    const UnwindTable table = mismatch->table;
    const Disassembly *disassembly = &builder->region_check->disassembly;
    if ((table != UNWIND_EH_FRAME && table != UNWIND_DEBUG_FRAME) ||
        cfi_get_producer(builder->model, disassembly->region, table_get_frame_kind(table))
            ->no_cfi_source_suffix)
        return (Fix){};
    return fix_build_for_fdes(builder->model, builder->region_check->checks[table],
                              table_get_frame_kind(table), disassembly->region->code,
                              &builder->text);
}

/* The first finding gets the fix for the whole region. */
static void emit_function_mismatches(Lint *lint, const FunctionMismatches *function,
                                     FixBuilder *builder, CfiOutcome *outcome)
{
    const Abi *abi = builder->region_check->disassembly.arch->abi;
    bool is_wrong_at_call = false;
    for (CfiRuleIndex i = 0; i < CFI_RULE_COUNT; i++) {
        if (!function->first[i].is_found || (i == INDEX_WRONG_BETWEEN_CALLS && is_wrong_at_call))
            continue;
        const Mismatch *mismatch = &function->first[i];
        const bool gets_fix = !builder->has_fix && lint_is_rule_enabled(lint, rule_ids[i]);
        emit_mismatch(lint, rule_ids[i], mismatch, abi,
                      gets_fix ? build_fix(builder, mismatch) : (Fix){});
        builder->has_fix |= gets_fix;
        is_wrong_at_call |= lint_can_defer_to_rule(lint, RULE_CFI_WRONG_BETWEEN_CALLS, rule_ids[i]);
        outcome->has_error = true;
        outcome->excuses_slots |=
            lint_can_defer_to_rule(lint, RULE_LOCATION_WRONG_SLOT, rule_ids[i]);
    }
}

static void init_outcomes(const RegionCheck *region_check, CfiOutcome *outcomes)
{
    const size_t count = region_check->disassembly.region->function_count;
    UndecidedPoint single = {};
    AUTO_FREE UndecidedPoint *allocated = count > 1 ? mem_alloc(count, sizeof *allocated) : nullptr;
    UndecidedPoint *undecided = allocated ? allocated : &single;
    bool is_analyzed = false;
    for (UnwindTable kind = 0; kind < UNWIND_TABLE_COUNT; kind++) {
        if (region_check->checks[kind]) {
            table_check_find_undecided(region_check->checks[kind], undecided);
            is_analyzed = true;
        }
    }
    for (size_t i = 0; i < count; i++)
        outcomes[i] = (CfiOutcome){.undecided = undecided[i], .is_analyzed = is_analyzed};
}

/* With -mindirect-branch=thunk-extern or -mretpoline-external-thunk, a retpoline is an import. */
static bool is_retpoline_name(const char *name)
{
    static const char prefix[] = "__x86_indirect_thunk";
    return name && strncmp(name, prefix, strlen(prefix)) == 0;
}

/* The rows of an import are not in this file, but they describe the ABI's entry state. */
static void report_unchecked_jumps(Lint *lint, const RegionCheck *region_check,
                                   CfiOutcome *outcomes)
{
    const Region *region = region_check->disassembly.region;
    const TableCheck *table_check = region_check_get_first(region_check);
    if (!table_check)
        return;
    if (analysis_assumes_explicit_call(region_check->analysis))
        undecided_merge(
            &outcomes->undecided,
            (UndecidedPoint){region->functions->code, UNDECIDED_EXPLICIT_CALL, NO_REGISTER});
    vec_each (jump, &region_check->unchecked_exits) {
        const Call call = {jump->code, CALL_DIRECT, jump->target};
        const char *name =
            jump->is_import ? call_get_target_name(lint_get_model(lint), &call) : nullptr;
        /* An epilogue routine, such as __riscv_restore_3, removes the frame itself. */
        if (routine_has_role(name, ROLE_GENERATED_CALLEE) ||
            (routine_has_role(name, ROLE_STUB) && !region_check->loader.abi->pushed_by_call))
            continue;
        CfiOutcome *outcome =
            &outcomes[region_find_function(region, jump->code.start) - region->functions];
        const bool is_indirect = !jump->is_import || is_retpoline_name(name);
        if (is_indirect || jump->may_be_call || jump->frame_size <= 0 ||
            region_check->analysis != region_check->derived ||
            !table_check_is_verified(table_check)) {
            const UndecidedReason reason =
                is_indirect ? UNDECIDED_UNKNOWN_TARGETS : UNDECIDED_EXPLICIT_CALL;
            undecided_merge(&outcome->undecided, (UndecidedPoint){jump->code, reason, NO_REGISTER});
        } else if (!outcome->has_error) {
            outcome->has_error = true;
            lint_emit(lint,
                      &(FindingSpec){.rule = RULE_CFI_WRONG_BETWEEN_CALLS, .code = jump->code},
                      "this jump to an imported function leaves %" PRId32
                      " bytes on the stack, but the CFI of its target expects 0",
                      jump->frame_size);
        }
    }
}

void check_cfi(Lint *lint, const RegionCheck *region_check, CodeAddresses *wrong_calls,
               CfiOutcome *outcomes)
{
    const Disassembly *disassembly = &region_check->disassembly;
    Collector collector = {.lint = lint,
                           .disassembly = disassembly,
                           .wrong_calls = wrong_calls,
                           .model = lint_get_model(lint),
                           .outcomes = outcomes};
    wrong_calls->count = 0;
    init_outcomes(region_check, outcomes);
    for (; collector.table < UNWIND_TABLE_COUNT; collector.table++)
        if (region_check->checks[collector.table])
            table_check_visit_errors(region_check->checks[collector.table], collect_mismatch,
                                     &collector);
    sort_by_key(wrong_calls->items, wrong_calls->count, sizeof *wrong_calls->items, 0);

    FixBuilder builder = {.region_check = region_check, .model = collector.model};
    for (size_t i = 0; collector.functions && i < disassembly->region->function_count; i++) {
        AUTO_FREE FunctionMismatches *function = collector.functions[i];
        if (!function)
            continue;
        emit_function_mismatches(lint, function, &builder, &outcomes[i]);
    }
    report_unchecked_jumps(lint, region_check, outcomes);
    arena_deinit(&builder.text);
    free(collector.functions);
}
