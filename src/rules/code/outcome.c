/* Assigns each function with an unwind entry one outcome: verified, wrong, undecided or excused. */
#include "code_checks.h"

#include "model/exidx.h"
#include "toolchain/routines.h"

/* The message is `prefix`, followed by the register name and `suffix` if `suffix` is set. */
static const struct {
    const char *prefix, *suffix;
} undecided_messages[UNDECIDED_REASON_COUNT] = {
    [UNDECIDED_NO_CODE] =
        {.prefix = "the function's bytes are missing, are marked as data, or lack a relocation"},
    [UNDECIDED_TOO_COMPLEX] =
        {.prefix = "the control flow exceeds the analysis limit; split the function"},
    [UNDECIDED_UNDECODABLE] =
        {.prefix = "cannot decode this instruction; if the bytes are data, jump over them"},
    [UNDECIDED_NO_ROW] =
        {.prefix = "no FDE covers this instruction, or its FDE is malformed or overlaps another"},
    [UNDECIDED_UNSUPPORTED_RULE] =
        {.prefix = "unsupported CFI rule: an untracked base register, or a rule for RA_SIGN_STATE"},
    [UNDECIDED_STACK_SWITCH] = {.prefix =
                                    "the CFI puts the caller on another stack, as in longjmp"},
    [UNDECIDED_CFA_EXPRESSION] =
        {.prefix = "the CFA expression uses an untracked value or an unsupported operation; a "
                   "frame pointer avoids the expression"},
    [UNDECIDED_CFA_REGISTER] = {.prefix = "the CFA is relative to ",
                                .suffix = ", which is not known to point into this frame"},
    [UNDECIDED_SAVE] =
        {.prefix = "the caller's ",
         .suffix =
             " was overwritten, moved out of the frame, or has a rule that cannot be evaluated"},
    [UNDECIDED_CALLEE] =
        {.prefix = "the CFI depends on ",
         .suffix = ", which the callee is not known to preserve; use a callee-saved register"},
    [UNDECIDED_UNKNOWN_CALLEE] =
        {.prefix = "the row changes after this call, which is correct only if the callee pops its "
                   "arguments or never returns, and its code is not in this file"},
    [UNDECIDED_UNKNOWN_TARGETS] = {.prefix = "the targets of this indirect jump are not known"},
    [UNDECIDED_EXPLICIT_CALL] =
        {.prefix = "a jump with a frame on the stack enters a function, whose CFI is correct only "
                   "if the jump supplies a return address; use a call, or remove the frame first"},
    [UNDECIDED_NO_PREDECESSOR] =
        {.prefix =
             "this block has no known predecessor; if it is an entry point, give it its own FDE"},
    [UNDECIDED_STACK_MISMATCH] = {.prefix = "paths with different stack depths join here, so the "
                                            "row is wrong unless one of them is never taken"},
    [UNDECIDED_LOST_REGISTER] = {.prefix = "the caller's ",
                                 .suffix = " was overwritten, and no CFI rule locates it; save it, "
                                           "unless the callers treat it as clobbered"},
    [UNDECIDED_SIGNAL_FRAME] = {.prefix = "the FDE describes a signal trampoline"},
    [UNDECIDED_CONDITIONAL_EXIT] =
        {.prefix = "a conditional epilogue may have changed the stack pointer, so no row is "
                   "correct for both paths; branch around the epilogue instead"},
};

/* Returns an excuse if the user cannot or need not resolve `kind`, or EXCUSE_NONE. */
static ExcuseId find_undecided_excuse(UndecidedReason kind, const Function *function)
{
    if (kind == UNDECIDED_SIGNAL_FRAME)
        return EXCUSE_KERNEL_SIGNAL_FRAME;
    if (function->is_stub)
        return EXCUSE_STUB_ENTRY_STATE;
    const char *name = function->symbol ? function->symbol->name : nullptr;
    if (kind > UNDECIDED_UNDECODABLE && routine_has_role(name, ROLE_CONTEXT_SWITCH))
        return EXCUSE_CONTEXT_SWITCH_ROUTINE;
    if (kind > UNDECIDED_UNDECODABLE && routine_has_role(name, ROLE_FRAME_HELPER))
        return EXCUSE_FRAME_HELPER_ROUTINE;
    if (kind > UNDECIDED_UNDECODABLE && routine_has_role(name, ROLE_LAZY_RESOLVER))
        return EXCUSE_LAZY_RESOLVER_ENTRY_STATE;
    const Producer *producer = function_get_producer(function);
    if (!producer || producer_has_trait(producer, TRAIT_HAND_WRITTEN))
        return EXCUSE_NONE;
    if (kind == UNDECIDED_STACK_MISMATCH)
        return EXCUSE_COMPILED_STACK_MISMATCH;
    if (kind == UNDECIDED_CONDITIONAL_EXIT)
        return EXCUSE_COMPILED_CONDITIONAL_EPILOGUE;
    if (kind == UNDECIDED_NO_PREDECESSOR)
        return EXCUSE_COMPILED_UNREACHED_BLOCK;
    if (kind == UNDECIDED_LOST_REGISTER)
        return EXCUSE_COMPILED_UNSAVED_REGISTER;
    if (kind > UNDECIDED_UNDECODABLE && unit_has_trait(function->unit, TRAIT_OWN_UNWINDER) &&
        routine_has_role(name, ROLE_GO_RUNTIME))
        return EXCUSE_GO_RUNTIME_ENTRY_STATE;
    return EXCUSE_NONE;
}

static void emit_undecided(Lint *lint, UndecidedPoint undecided, const Abi *abi)
{
    const char *suffix = undecided_messages[undecided.reason].suffix;
    const char *name =
        suffix && undecided.reg < SCRATCH_REGISTER ? abi->registers[undecided.reg].name : "";
    lint_count_undecided(lint, 1);
    lint_emit(lint, &(FindingSpec){.rule = RULE_CFI_UNDECIDED, .code = undecided.code},
              "cannot verify CFI: %s%s%s", undecided_messages[undecided.reason].prefix, name,
              suffix ? suffix : "");
}

/* Returns true if the CFI of `function` is verified. */
static bool report_outcome(Lint *lint, const Function *function, const CfiOutcome *outcome,
                           const Abi *abi)
{
    if (outcome->excuse)
        lint_excuse(lint, outcome->excused_rule, function->code, outcome->excuse);
    if (outcome->excuse || outcome->has_error)
        return false;
    const UndecidedPoint undecided =
        outcome->is_analyzed ? outcome->undecided
                             : (UndecidedPoint){function->code, UNDECIDED_NO_CODE, NO_REGISTER};
    if (undecided.reason == UNDECIDED_NONE)
        return true;
    const ExcuseId excuse = find_undecided_excuse(undecided.reason, function);
    if (excuse)
        lint_excuse(lint, RULE_CFI_UNDECIDED, undecided.code, excuse);
    else
        emit_undecided(lint, undecided, abi);
    return false;
}

/* `*next` is a cursor into `fdes`, so functions must be passed in address order. */
static bool has_fde(const Function *function, const Ranges *fdes, size_t *next)
{
    while (*next < fdes->count && fdes->items[*next].end <= function->code.start)
        ++*next;
    return *next < fdes->count && fdes->items[*next].start < function->code.end;
}

static bool has_sframe_or_exidx_entry(const Model *model, const Function *function)
{
    const SframeEntry *entry = unwind_find_next_sframe(model->unwind, function->code.start);
    return (entry && entry->code.start < function->code.end) ||
           model_find_exidx_entry(model, function);
}

void report_cfi_outcomes(Lint *lint, const CfiOutcome *outcomes)
{
    const Model *model = lint_get_model(lint);
    const Abi *abi = model->binary->has_code ? model->binary->image->arch->abi : nullptr;
    const Ranges *fdes = unwind_get_fde_ranges(model->unwind);
    size_t next_fde = 0;
    for (size_t i = 0; i < model->functions.count; i++) {
        const Function *function = &model->functions.items[i];
        if (!has_fde(function, fdes, &next_fde) && !has_sframe_or_exidx_entry(model, function))
            continue;
        /* Without an ABI the rules are listed as skipped. */
        const bool is_verified = abi && report_outcome(lint, function, &outcomes[i], abi);
        lint_add_function_metric(lint, COVERAGE_CFI_VERIFIED, function, (Coverage){is_verified, 1});
    }
}
