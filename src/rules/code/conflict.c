/* frame-conflict: .eh_frame and .debug_frame have different rules at a call. */
#include "code_checks.h"

#include <inttypes.h>

/* Returns the row that an unwinder uses for `call`, or null. Calls must come in address order. */
static const CfiRow *find_call_row(CfiReader *reader, const Unwind *unwind, FrameKind kind,
                                   const Call *call)
{
    const uint64_t address = call->code.end - 1;
    const Fde *fde = unwind_find_fde(unwind, kind, address);
    if (!fde || unwind_fde_has_overlap(unwind, fde))
        return nullptr;
    if (reader->fde != fde)
        cfi_start_fde(reader, fde);
    return cfi_seek_row(reader, address);
}

/*
 * Rules with different kinds or base registers can be equivalent, so they count as different only
 * if `one_is_wrong`: the code analysis has refuted one of them.
 */
static bool are_rules_different(CfiRule a, CfiRule b, bool one_is_wrong)
{
    a.kind = a.kind == CFI_SAME_VALUE ? CFI_UNSET : a.kind;
    b.kind = b.kind == CFI_SAME_VALUE ? CFI_UNSET : b.kind;
    if (a.kind != b.kind || (a.kind == CFI_REGISTER && a.reg != b.reg))
        return one_is_wrong;
    if (a.kind == CFI_EXPRESSION || a.kind == CFI_VAL_EXPRESSION)
        return one_is_wrong &&
               (a.expression.size != b.expression.size ||
                memcmp(a.expression.data, b.expression.data, a.expression.size) != 0);
    return a.offset != b.offset;
}

static char *format_register_name(const Abi *abi, uint64_t column)
{
    const Register reg = abi ? abi_find_register(abi, column) : NO_REGISTER;
    return reg == NO_REGISTER ? mem_printf("r%" PRIu64, column)
                              : mem_strdup(abi->registers[reg].name);
}

static char *describe_rule(CfiRule rule, const Abi *abi)
{
    AUTO_FREE char *reg = format_register_name(abi, rule.reg);
    switch (rule.kind) {
    case CFI_UNSET:
    case CFI_SAME_VALUE:
        return mem_strdup("unchanged");
    case CFI_UNDEFINED:
        return mem_strdup("undefined");
    case CFI_OFFSET:
    case CFI_VAL_OFFSET:
        return mem_printf("%sCFA%+" PRId64, rule.kind == CFI_OFFSET ? "at " : "", rule.offset);
    case CFI_REGISTER:
        return mem_printf("%s%+" PRId64, reg, rule.offset);
    default:
        return mem_strdup("given by an expression");
    }
}

static void emit_conflict(Lint *lint, const ConflictFinder *finder, const Call *call,
                          const char *subject, const CfiRule rules[FRAME_KIND_COUNT])
{
    const Model *model = lint_get_model(lint);
    const Abi *abi = model->binary->image->arch->abi;
    const Fde *eh = finder->readers[FRAME_EH].fde, *debug = finder->readers[FRAME_DEBUG].fde;
    const FindingSpec spec = {
        .rule = RULE_FRAME_CONFLICT,
        .code = call->code,
        .section_offset = fde_get_position(debug),
        .related_symbol = call_get_target_name(model, call),
        .related_locations = {{"for exceptions", eh->code, fde_get_position(eh)},
                              {"for debuggers", debug->code, fde_get_position(debug)}},
    };
    AUTO_FREE char *in_eh = describe_rule(rules[FRAME_EH], abi);
    AUTO_FREE char *in_debug = describe_rule(rules[FRAME_DEBUG], abi);
    lint_emit(lint, &spec, "at %s .eh_frame says %s is %s, but .debug_frame says %s",
              spec.related_symbol ? "the call to " RELATED_SYMBOL_PLACEHOLDER : "this call",
              subject, in_eh, in_debug);
}

static bool check_call(Lint *lint, ConflictFinder *finder, const Call *call, bool one_is_wrong)
{
    const Model *model = lint_get_model(lint);
    const CfiRow *debug =
        find_call_row(&finder->readers[FRAME_DEBUG], model->unwind, FRAME_DEBUG, call);
    const CfiRow *eh =
        debug ? find_call_row(&finder->readers[FRAME_EH], model->unwind, FRAME_EH, call) : nullptr;
    if (!eh)
        return false;
    if (are_rules_different(eh->cfa, debug->cfa, one_is_wrong)) {
        emit_conflict(lint, finder, call, "the CFA", (CfiRule[]){eh->cfa, debug->cfa});
        return true;
    }
    const uint64_t eh_return = finder->readers[FRAME_EH].fde->cie->return_column;
    const uint64_t debug_return = finder->readers[FRAME_DEBUG].fde->cie->return_column;
    const CfiRule returns[] = {cfi_get_rule(eh, eh_return), cfi_get_rule(debug, debug_return)};
    if (are_rules_different(returns[FRAME_EH], returns[FRAME_DEBUG], one_is_wrong)) {
        emit_conflict(lint, finder, call, "the return address", returns);
        return true;
    }
    for (unsigned word = 0; word < COUNT_OF(eh->with_rule.words); word++) {
        for (uint64_t remaining = eh->with_rule.words[word] | debug->with_rule.words[word];
             remaining; remaining &= remaining - 1) {
            const unsigned column = word * 64 + (unsigned)__builtin_ctzll(remaining);
            const CfiRule saves[] = {eh->registers[column], debug->registers[column]};
            if (column == eh_return || column == debug_return ||
                !are_rules_different(saves[FRAME_EH], saves[FRAME_DEBUG], one_is_wrong))
                continue;
            AUTO_FREE char *reg = format_register_name(model->binary->image->arch->abi, column);
            emit_conflict(lint, finder, call, reg, saves);
            return true;
        }
    }
    return false;
}

void check_frame_conflict(Lint *lint, ConflictFinder *finder, const RegionCheck *region_check,
                          const CodeAddresses *wrong_calls)
{
    const Disassembly *disassembly = &region_check->disassembly;
    TableCheck *const *checks = region_check->checks;
    if (disassembly->arch->abi && (!checks[UNWIND_EH_FRAME] || !checks[UNWIND_DEBUG_FRAME] ||
                                   (table_check_is_verified(checks[UNWIND_EH_FRAME]) &&
                                    table_check_is_verified(checks[UNWIND_DEBUG_FRAME]))))
        return;

    const Function *reported = nullptr;
    size_t next_wrong = 0;
    vec_each (call, &disassembly->calls) {
        while (next_wrong < wrong_calls->count && wrong_calls->items[next_wrong] < call->code.start)
            next_wrong++;
        const bool is_wrong =
            next_wrong < wrong_calls->count && wrong_calls->items[next_wrong] == call->code.start;
        const Function *function = region_find_function(disassembly->region, call->code.start);
        if (function != reported && check_call(lint, finder, call, is_wrong))
            reported = function;
    }
}

void conflict_finder_deinit(ConflictFinder *finder)
{
    for (FrameKind kind = 0; kind < FRAME_KIND_COUNT; kind++)
        cfi_deinit(&finder->readers[kind]);
}
