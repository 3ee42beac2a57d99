/* cfi-signal-frame and cfi-stack-switch: the two uses of the "S" augmentation of a CIE. */
#include "code_checks.h"

#include "dwarf/operation.h"
#include "flow/stack_switches.h"
#include "model/unwind_tables.h"
#include "toolchain/routines.h"

#include <inttypes.h>
#include <stdckdint.h>

typedef struct {
    Lint *lint;
    const Disassembly *disassembly;
    CfiOutcome *outcomes;
    const Function *reported; /* the last function with a stack switch */
} CheckContext;

/* The value of a CFI rule, in the forms that signal trampolines use. */
typedef struct {
    enum {
        RULE_VALUE_OTHER,
        RULE_VALUE_ADDRESS, /* the stack pointer plus `offset` */
        RULE_VALUE_MEMORY,  /* the word at that address */
    } kind;
    int64_t offset;
} RuleValue;

static RuleValue dereference_value(RuleValue address)
{
    return (RuleValue){address.kind == RULE_VALUE_ADDRESS ? RULE_VALUE_MEMORY : RULE_VALUE_OTHER,
                       address.offset};
}

static RuleValue evaluate_expression(Bytes expression, const Cie *cie, const CoreAbi *core)
{
    OpReader reader = op_reader_open_cfi(expression, cie->address_size, cie->section->big_endian);
    DwarfOp op;
    if (op_read_next(&reader, &op) != OP_READ || op.code != DW_OP_bregx ||
        op.number != core->stack_pointer)
        return (RuleValue){RULE_VALUE_OTHER, 0};
    RuleValue value = {RULE_VALUE_ADDRESS, op.offset};
    while (op_read_next(&reader, &op) != OP_END) {
        if (op.code != DW_OP_deref)
            return (RuleValue){RULE_VALUE_OTHER, 0};
        value = dereference_value(value);
    }
    return value;
}

static RuleValue evaluate_cfa(CfiRule rule, const Cie *cie, const CoreAbi *core)
{
    if (rule.kind == CFI_VAL_EXPRESSION)
        return evaluate_expression(rule.expression, cie, core);
    const bool is_sp_relative = rule.kind == CFI_REGISTER && rule.reg == core->stack_pointer;
    return (RuleValue){is_sp_relative ? RULE_VALUE_ADDRESS : RULE_VALUE_OTHER, rule.offset};
}

static RuleValue evaluate_save(CfiRule rule, RuleValue cfa, const Cie *cie, const CoreAbi *core)
{
    switch (rule.kind) {
    case CFI_OFFSET:
        return ckd_add(&cfa.offset, cfa.offset, rule.offset) ? (RuleValue){RULE_VALUE_OTHER, 0}
                                                             : dereference_value(cfa);
    case CFI_EXPRESSION:
        return dereference_value(evaluate_expression(rule.expression, cie, core));
    case CFI_VAL_EXPRESSION:
        return evaluate_expression(rule.expression, cie, core);
    default:
        return (RuleValue){RULE_VALUE_OTHER, 0};
    }
}

/*
 * Whether `row` fails to read `column` from `offset` in the signal context. A handler preserves the
 * other registers, so only the PC and the stack pointer need a rule.
 */
static bool has_wrong_rule(const CfiRow *row, const Cie *cie, const CoreAbi *core, uint8_t column,
                           int64_t offset)
{
    const RuleValue cfa = evaluate_cfa(row->cfa, cie, core);
    if (cfa.kind == RULE_VALUE_OTHER || column == cie->return_column)
        return false;
    const CfiRule rule = cfi_get_rule(row, column == COLUMN_PC ? cie->return_column : column);
    if (column == COLUMN_PC &&
        (rule.kind == CFI_UNSET || (rule.kind == CFI_OFFSET && cfa.kind == RULE_VALUE_MEMORY)))
        return true;
    const RuleValue found = column == core->stack_pointer && rule.kind == CFI_UNSET
                                ? cfa
                                : evaluate_save(rule, cfa, cie, core);
    return found.kind == RULE_VALUE_ADDRESS ||
           (found.kind == RULE_VALUE_MEMORY && found.offset != offset);
}

/* Describes the error in the row of `fde` at `address`, or returns null. The caller frees it. */
static char *find_wrong_rule(const Fde *fde, uint64_t address, const Arch *arch)
{
    const Abi *abi = arch->abi;
    const SavedRegisters *context = &arch->core->signal_frames.items[0].context;
    CfiReader reader = {};
    cfi_start_fde(&reader, fde);
    const CfiRow *row = cfi_seek_row(&reader, address);
    char *error_message = nullptr;
    for (unsigned i = context->count; row && !error_message && i-- > 0;) {
        const uint8_t column = context->columns[i];
        const int64_t offset = context->offset + (int64_t)i * arch->core->word_size;
        const Register reg = abi_find_register(abi, column);
        if ((column == COLUMN_PC || reg != NO_REGISTER) &&
            has_wrong_rule(row, fde->cie, arch->core, column, offset))
            error_message =
                mem_printf("the kernel saves the interrupted %s at %s%+" PRId64
                           ", but the CFI of this signal frame does not read it from there",
                           column == COLUMN_PC ? "PC" : abi->registers[reg].name,
                           abi->registers[abi->stack_pointer].name, offset);
    }
    cfi_deinit(&reader);
    return error_message;
}

static bool has_known_signal_layout(const Arch *arch)
{
    return arch->core && arch->core->has_fixed_signal_frame;
}

static bool matches_trampoline(const SignalFrame *frame, const Disassembly *disassembly, Range code)
{
    vec_each (pattern, &frame->trampoline) {
        if (pattern->offset < 0 || (uint64_t)pattern->offset + pattern->size > range_get_size(code))
            return false;
        const uint64_t offset =
            disassembly_get_offset(disassembly, code.start) + (uint64_t)pattern->offset;
        Cursor cursor =
            cursor_create(disassembly->code.bytes, offset, disassembly->code.big_endian);
        if ((cursor_read_uint(&cursor, pattern->size) & pattern->mask) != pattern->value)
            return false;
    }
    return true;
}

/* Whether `code` matches the byte pattern by which libgcc recognises a trampoline without an FDE.
 */
static bool matches_known_trampoline(const Disassembly *disassembly, Range code)
{
    vec_each (frame, &disassembly->arch->core->signal_frames)
        if (matches_trampoline(frame, disassembly, code))
            return true;
    return false;
}

static bool is_restorer(const Function *function)
{
    return function->symbol && routine_has_role(function->symbol->name, ROLE_SIGNAL_RETURN);
}

/* On x86, gdb matches the byte pattern only if the code has no symbol or has libc's symbol. */
static bool is_known_to_gdb(const Disassembly *disassembly, const Function *function)
{
    return !disassembly->arch->abi->pushed_by_call || !function->symbol || is_restorer(function);
}

static const Fde *find_fde(const Unwind *unwind, uint64_t address)
{
    const Fde *fde = unwind_find_fde(unwind, FRAME_EH, address);
    return fde ? fde : unwind_find_fde(unwind, FRAME_DEBUG, address);
}

/* An unwinder looks up the return address minus 1, so the FDE for that byte is the one used. */
static void check_trampoline(void *context, Range code)
{
    const CheckContext *check = context;
    const Disassembly *disassembly = check->disassembly;
    const Function *function = region_find_function(disassembly->region, code.start);
    const Unwind *unwind = lint_get_model(check->lint)->unwind;
    const Fde *own_fde = find_fde(unwind, code.start), *found = find_fde(unwind, code.start - 1);
    if (is_in_go_library(function) ||
        (function->symbol && routine_has_role(function->symbol->name, ROLE_GO_RUNTIME))) {
        lint_excuse(check->lint, RULE_CFI_SIGNAL_FRAME, code, EXCUSE_GO_SIGNAL_TRAMPOLINE);
        return;
    }

    if (disassembly->arch->abi->system_calls.ignores_restorer && is_restorer(function)) {
        lint_excuse(check->lint, RULE_CFI_SIGNAL_FRAME, code, EXCUSE_UNUSED_SIGNAL_RESTORER);
        return;
    }

    const bool is_comparable =
        found && found->cie->is_signal_frame && has_known_signal_layout(disassembly->arch);
    AUTO_FREE char *wrong_rule =
        is_comparable ? find_wrong_rule(found, code.start - 1, disassembly->arch) : nullptr;
    const char *error_message = nullptr;
    if (own_fde && !own_fde->cie->is_signal_frame)
        error_message =
            "the FDE of this sigreturn trampoline lacks the 'S' augmentation (.cfi_signal_frame)";
    else if (found && !found->cie->is_signal_frame)
        error_message = "unwinders look up the byte before this sigreturn trampoline, and find "
                        "another function's FDE";
    else if (is_comparable)
        error_message = wrong_rule;
    else if (found)
        lint_excuse(check->lint, RULE_CFI_SIGNAL_FRAME, code, EXCUSE_UNKNOWN_SIGNAL_LAYOUT);
    else if (!(matches_known_trampoline(disassembly, code) &&
               (own_fde || is_known_to_gdb(disassembly, function))))
        error_message = "unwinders look up the byte before this sigreturn trampoline, and no "
                        "signal frame FDE covers it";
    else
        lint_excuse(check->lint, RULE_CFI_SIGNAL_FRAME, code, EXCUSE_KNOWN_SIGNAL_TRAMPOLINE);
    if (!error_message)
        return;
    const FindingSpec spec = {.rule = RULE_CFI_SIGNAL_FRAME,
                              .code = code,
                              .section_offset =
                                  own_fde ? fde_get_position(own_fde) : (SectionOffset){}};
    lint_emit(check->lint, &spec, "%s", error_message);
    CfiOutcome *outcome = &check->outcomes[function - disassembly->region->functions];
    outcome->has_error = true;
    outcome->excuses_slots |=
        lint_can_defer_to_rule(check->lint, RULE_LOCATION_WRONG_SLOT, spec.rule);
}

/* On s390x the system call number is an immediate, so the trampoline is a single instruction. */
static void check_immediate_sigreturns(CheckContext *check)
{
    const Disassembly *disassembly = check->disassembly;
    const SystemCalls *calls = &disassembly->arch->abi->system_calls;
    if (!calls->may_be_immediate)
        return;
    vec_each (instruction, &disassembly->instructions) {
        if (instruction->flow != FLOW_SYSTEM_CALL ||
            (instruction->target != (uint64_t)calls->sigreturn &&
             instruction->target != (uint64_t)calls->rt_sigreturn))
            continue;
        const Range code =
            range_from_size(disassembly->code.address + instruction->offset, instruction->size);
        const Function *function = region_find_function(disassembly->region, code.start);
        const Instruction *first = instruction;
        while (first > disassembly->instructions.items && first[-1].flow == FLOW_PADDING)
            first--;
        if (function && function->code.start >= disassembly->code.address + first->offset)
            check_trampoline(check, code);
    }
}

static void report_stack_switch(void *context, const CheckedInstruction *step)
{
    CheckContext *check = context;
    const Function *function =
        region_find_function(check->disassembly->region, step->point->address);
    if (function == check->reported)
        return;
    check->reported = function;
    const FindingSpec spec = {
        .rule = RULE_CFI_STACK_SWITCH,
        .code = range_from_size(step->point->address, step->instruction->size),
        .section_offset = plan_get_entry(step->point->plan, step->point->row)->position};
    if (function->symbol && routine_has_role(function->symbol->name, ROLE_SPLIT_STACK))
        lint_excuse(check->lint, spec.rule, spec.code, EXCUSE_MORESTACK_KNOWN_TO_GDB);
    else
        lint_emit(check->lint, &spec,
                  "this call runs on another stack, and gdb stops unwinding here if that stack is "
                  "at a higher address than the original");
}

void check_signal_frames(Lint *lint, const RegionCheck *region_check, CfiOutcome *outcomes)
{
    CheckContext check = {lint, &region_check->disassembly, outcomes, nullptr};
    analysis_visit_signal_trampolines(region_check->analysis, check_trampoline, &check);
    check_immediate_sigreturns(&check);
    TableCheck *table_check = region_check_get_first(region_check);
    if (table_check && lint_is_rule_enabled(lint, RULE_CFI_STACK_SWITCH))
        table_check_visit_stack_switches(table_check, report_stack_switch, &check);
}
