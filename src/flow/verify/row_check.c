#include "flow/row_check.h"

#include "flow/cfi_expression.h"

static const AbstractValue cfa_value = {VALUE_BASE_CFA, 0};

static const RowRule *get_saves(const ProgramPoint *point)
{
    return point->plan->saves.count ? point->plan->saves.items + point->row->first_save : nullptr;
}

static AbstractValue evaluate_rule(RowRule rule, AbstractValue initial_value,
                                   const AbstractState *state, const ProgramPoint *point)
{
    return expression_evaluate(point->plan->expressions.items[rule.offset], initial_value, state,
                               point);
}

/* In longjmp the CFA points to a jmp_buf, so the save slots have non-negative offsets. */
static bool describes_jump_buffer(const ProgramPoint *point)
{
    const RowRule *first_save = get_saves(point);
    return point->row->save_count && first_save->kind == ROW_RULE_AT_CFA && first_save->offset >= 0;
}

static RowCheckKind verify_cfa(const AbstractState *state, const ProgramPoint *point)
{
    const RowRule rule = point->row->cfa;
    const bool is_register_rule = rule.kind == ROW_RULE_REGISTER;
    const AbstractValue base = is_register_rule
                                   ? state_get_register(state, rule.base)
                                   : evaluate_rule(rule, (AbstractValue){}, state, point);
    if (base.base == VALUE_BASE_CFA &&
        (int64_t)base.offset + (is_register_rule ? rule.offset : 0) == 0)
        return ROW_CHECK_OK;
    /* A frame pointer above the CFA shows that the function was entered with a frame of its own. */
    const bool is_above = base.base == VALUE_BASE_CFA && base.offset > 0 && is_register_rule &&
                          rule.base != point->plan->abi->stack_pointer;
    /* A frame too large for an AbstractValue has an opaque stack pointer. */
    const bool is_huge =
        is_register_rule && rule.offset == INT32_MAX && base.base != VALUE_BASE_CFA;
    if (point->row->switches_stack || is_above || is_huge)
        return ROW_CHECK_UNDECIDED;
    if (base.base == VALUE_BASE_CFA || base.base == VALUE_BASE_OTHER)
        return ROW_CHECK_WRONG_CFA;
    /* The code keeps the CFA in a slot because the distance varies: DW_OP_deref is missing. */
    if (!is_register_rule && value_is_opaque(base, OPAQUE_DYNAMIC) && !state->summary.is_scaled &&
        state_has_frame_address_near(state, base))
        return ROW_CHECK_WRONG_CFA;
    const bool is_non_stack = base.base != VALUE_BASE_UNKNOWN && base.base < VALUE_BASE_OPAQUE;
    if ((!is_register_rule && !is_non_stack) || describes_jump_buffer(point) ||
        value_is_opaque(base, OPAQUE_UNTRACKED))
        return ROW_CHECK_UNDECIDED;
    return is_non_stack ? ROW_CHECK_WRONG_CFA : ROW_CHECK_UNKNOWN_BASE;
}

/* Returns the value that the rule for `reg` must recover. */
static AbstractValue get_expected_value(Register reg, const ProgramPoint *point)
{
    if (reg == point->plan->abi->return_address && point->row->ra_is_signed)
        return (AbstractValue){VALUE_BASE_SIGNED_RETURN, point->row->signing};
    if (reg == point->plan->abi->stack_pointer)
        return (AbstractValue){VALUE_BASE_CFA, abi_get_caller_sp_offset(point->plan->abi)};
    return value_make_entry(reg);
}

static bool is_expected(AbstractValue found, Register reg, const ProgramPoint *point)
{
    const AbstractValue expected = get_expected_value(reg, point);
    if (found.base == VALUE_BASE_SIGNED_RETURN && expected.base == VALUE_BASE_SIGNED_RETURN &&
        !(expected.offset & (SIGNING_KEY_A | SIGNING_KEY_B)))
        return true;
    return value_equals(found, expected);
}

/*
 * A row that signs with the PC starts at the signing instruction, to give its address, and ends at
 * the authenticating one (aadwarf64). So it changes one instruction before the link register does.
 * Saved copies are not affected.
 */
static bool is_ahead_of_signing(AbstractValue link, const ProgramPoint *point)
{
    if (link.base == VALUE_BASE_SIGNED_RETURN)
        return link.offset & SIGNING_WITH_PC && !point->row->ra_is_signed;
    return point->row->signing & SIGNING_WITH_PC &&
           value_equals(link, value_make_entry(point->plan->abi->return_address));
}

static Register find_holding_register(const AbstractState *state, Register reg, const Abi *abi)
{
    for (RegisterSet remaining =
             (state->summary.known | state->summary.unmodified) & ~REGISTER_BIT(SHADOW_REGISTER);
         remaining; remaining &= remaining - 1)
        if (value_is_entry(state_get_register(state, (Register)__builtin_ctzll(remaining)), reg,
                           abi))
            return (Register)__builtin_ctzll(remaining);
    return NO_REGISTER;
}

/* The rule for `reg` recovers `found` instead of the expected value. */
static RowCheckKind classify_mismatch(AbstractValue found, Register reg, const AbstractState *state,
                                      const Abi *abi)
{
    if (value_is_entry(found, reg, abi))
        return ROW_CHECK_WRONG_SIGNING;
    const uint32_t source = found.base - VALUE_BASE_ENTRY;
    const bool is_argument =
        source < SCRATCH_REGISTER && abi_get_scratch_registers(abi) & REGISTER_BIT(source);
    if (state->summary.untracked & REGISTER_BIT(reg) &&
        (found.base == VALUE_BASE_UNKNOWN || found.base == VALUE_BASE_OTHER ||
         found.base >= VALUE_BASE_OPAQUE || is_argument))
        return ROW_CHECK_UNDECIDED;
    return reg == abi->return_address ? ROW_CHECK_WRONG_RETURN : ROW_CHECK_WRONG_SAVE;
}

/* A rule for the stack pointer overrides the CFA as its value in the caller. */
static RowCheckKind verify_sp_rule(RowRule rule, const AbstractState *state,
                                   const ProgramPoint *point)
{
    const Abi *abi = point->plan->abi;
    const AbstractValue address = {VALUE_BASE_CFA, rule.offset};
    AbstractValue found = {};
    if (rule.kind == ROW_RULE_UNDEFINED)
        return ROW_CHECK_OK;
    if (rule.kind == ROW_RULE_CFA_PLUS)
        found = address;
    else if (rule.kind == ROW_RULE_AT_CFA)
        found = state_read_slot(state, address);
    else if (rule.kind == ROW_RULE_REGISTER && rule.base != NO_REGISTER)
        found = state_get_register(state, rule.base);
    if (found.base == VALUE_BASE_CFA)
        return is_expected(found, rule.reg, point) ? ROW_CHECK_OK : ROW_CHECK_WRONG_SAVE;
    /* An unknown value may be a stack that the code is about to switch to, as in longjmp. */
    for (RegisterSet remaining = point->plan->preserved; remaining; remaining &= remaining - 1)
        if (rule.kind == ROW_RULE_AT_CFA &&
            value_is_entry(found, (Register)__builtin_ctzll(remaining), abi))
            return ROW_CHECK_WRONG_SAVE;
    return ROW_CHECK_UNDECIDED;
}

static RowCheckKind verify_save(RowRule rule, const AbstractState *state, const ProgramPoint *point)
{
    if (rule.reg == point->plan->abi->stack_pointer && point->row->switches_stack)
        return verify_sp_rule(rule, state, point);
    AbstractValue found;
    switch (rule.kind) {
    case ROW_RULE_UNDEFINED:
        return ROW_CHECK_OK;
    case ROW_RULE_AT_CFA:
        found = state_read_slot(state, (AbstractValue){VALUE_BASE_CFA, rule.offset});
        break;
    case ROW_RULE_REGISTER:
        if (rule.base == NO_REGISTER)
            return ROW_CHECK_UNDECIDED;
        found = state_get_register(state, rule.base);
        break;
    case ROW_RULE_AT_EXPRESSION: {
        const AbstractValue address = evaluate_rule(rule, cfa_value, state, point);
        if (!value_is_on_stack(address) &&
            !value_is_restored_register(address, state, point->plan->abi))
            return ROW_CHECK_UNDECIDED;
        found = state_read_slot(state, address);
        break;
    }
    default:
        return ROW_CHECK_UNDECIDED;
    }
    if (is_expected(found, rule.reg, point))
        return ROW_CHECK_OK;
    return classify_mismatch(found, rule.reg, state, point->plan->abi);
}

/* Without a rule, the unwinder uses the current value of `reg`. */
static RowCheckKind verify_unsaved(Register reg, const AbstractState *state,
                                   const ProgramPoint *point, bool is_call)
{
    const Abi *abi = point->plan->abi;
    const AbstractValue found = state_get_register(state, reg);
    if (is_expected(found, reg, point) ||
        (reg == abi->return_address && is_ahead_of_signing(found, point)))
        return ROW_CHECK_OK;
    if (reg == abi->return_address && is_call && found.base == VALUE_BASE_UNKNOWN)
        return ROW_CHECK_WRONG_RETURN;
    if (state_find_save(state, reg, abi))
        return classify_mismatch(found, reg, state, abi);
    /* The value was not saved, as in noreturn code, so no rule could recover it. row_verify records
     * the loss. */
    if (reg != abi->return_address)
        return ROW_CHECK_OK;
    return find_holding_register(state, reg, abi) == NO_REGISTER
               ? ROW_CHECK_UNDECIDED
               : classify_mismatch(found, reg, state, abi);
}

/* A scratch register may be pushed only as padding, so its rule is wrong only if another slot has
 * its entry value. */
static RowCheckKind verify_scratch_save(RowRule rule, const AbstractState *state, const Abi *abi)
{
    const AbstractValue found =
        state_read_slot(state, (AbstractValue){VALUE_BASE_CFA, rule.offset});
    return !value_is_entry(found, rule.reg, abi) && state_find_save(state, rule.reg, abi) &&
                   !(state->summary.untracked & REGISTER_BIT(rule.reg))
               ? ROW_CHECK_WRONG_SAVE
               : ROW_CHECK_OK;
}

/* Priority: a wrong return address, then any other error, then an undecided rule. */
static RowCheckResult merge_results(RowCheckResult check, RowCheckKind kind, Register reg)
{
    if (kind == ROW_CHECK_OK || (kind == ROW_CHECK_UNDECIDED && check.kind != ROW_CHECK_OK))
        return check;
    return check.kind <= ROW_CHECK_UNDECIDED || kind < check.kind
               ? (RowCheckResult){kind, reg, false}
               : check;
}

RowCheckResult row_verify(const AbstractState *state, const ProgramPoint *point, bool is_call)
{
    const Row *row = point->row;
    if (row->kind != ROW_FRAME)
        return (RowCheckResult){row->kind == ROW_OUTERMOST ? ROW_CHECK_OK : ROW_CHECK_UNDECIDED,
                                NO_REGISTER, false};
    RowCheckResult check = {verify_cfa(state, point), NO_REGISTER, false};
    if (check.kind != ROW_CHECK_OK)
        return check;

    const RowRule *saves = get_saves(point);
    for (unsigned i = 0; i < row->save_count; i++)
        check = merge_results(check, verify_save(saves[i], state, point), saves[i].reg);
    for (unsigned i = row->save_count; i < row->save_count + row->scratch_save_count; i++)
        check = merge_results(check, verify_scratch_save(saves[i], state, point->plan->abi),
                              saves[i].reg);
    const RegisterSet unmodified = row->ra_is_signed ? 0 : state->summary.unmodified;
    const RegisterSet modified = point->plan->preserved & ~row->has_rule & ~unmodified;
    for (RegisterSet remaining = modified & ~point->argument_registers; remaining;
         remaining &= remaining - 1) {
        const Register reg = (Register)__builtin_ctzll(remaining);
        check = merge_results(check, verify_unsaved(reg, state, point, is_call), reg);
    }
    const RegisterSet lost = modified & point->plan->abi->callee_saved & ~state->summary.unmodified;
    /* The CFA of any caller may be relative to the frame pointer. */
    const Register fp = point->plan->abi->frame_pointer;
    if (is_call && lost & REGISTER_BIT(fp) & ~point->argument_registers & ~state->summary.untracked)
        check = merge_results(check, ROW_CHECK_WRONG_SAVE, fp);
    if (check.kind == ROW_CHECK_OK && lost)
        check.reg = (Register)__builtin_ctzll(lost);
    return check;
}

static int32_t get_slot_size(const StackSlot *slot, const Abi *abi)
{
    const uint32_t reg = slot->content.base - VALUE_BASE_ENTRY;
    const bool is_double = reg < REGISTER_COUNT && abi->double_word_registers & REGISTER_BIT(reg);
    return abi->word_size << is_double;
}

/* Returns the slot directly above `slot` if `upwards`, else the one directly below; or nullptr. */
static const StackSlot *find_adjacent_slot(const StackSlot *slot, bool upwards,
                                           const AbstractState *state, const Abi *abi)
{
    for (unsigned i = 0; i < state->summary.slot_count; i++) {
        const StackSlot *other = &state->slots[i];
        const StackSlot *lower = upwards ? slot : other, *upper = upwards ? other : slot;
        if (value_equals(value_add(lower->address, get_slot_size(lower, abi)), upper->address))
            return other;
    }
    return nullptr;
}

/* Whether contiguous save slots connect `slot` to a slot that the row describes. */
static bool adjoins_described_save(const StackSlot *slot, const AbstractState *state,
                                   const ProgramPoint *point)
{
    const Abi *abi = point->plan->abi;
    for (int upwards = 0; upwards <= 1; upwards++) {
        for (const StackSlot *current = slot;
             (current = find_adjacent_slot(current, upwards, state, abi));)
            for (unsigned i = 0; i < point->row->save_count; i++)
                if (value_is_entry(current->content, get_saves(point)[i].reg, abi))
                    return true;
    }
    return false;
}

bool row_omits_only_spills(const AbstractState *state, const ProgramPoint *point, bool is_compiled)
{
    const Abi *abi = point->plan->abi;
    const RegisterSet others = abi->callee_saved & ~REGISTER_BIT(abi->frame_pointer);
    if (!is_compiled && __builtin_popcountll(point->row->has_rule & others) < 2)
        return false;
    for (RegisterSet remaining =
             abi->callee_saved & ~point->row->has_rule & ~state->summary.unmodified;
         remaining; remaining &= remaining - 1) {
        const Register reg = (Register)__builtin_ctzll(remaining);
        const StackSlot *slot = state_find_save(state, reg, abi);
        if (reg == abi->frame_pointer ||
            (slot && !is_compiled && adjoins_described_save(slot, state, point)))
            return false;
    }
    return true;
}

unsigned state_get_actual_signing(const AbstractState *state, const ProgramPoint *point)
{
    const Abi *abi = point->plan->abi;
    const Register link = abi->return_address;
    const ValueLocation location =
        row_get_declared_location((RowCheckResult){ROW_CHECK_WRONG_SIGNING, link, false}, point);
    const StackSlot *slot = state_find_save(state, link, abi);
    const AbstractValue found = location.kind == VALUE_LOC_IN_REGISTER
                                    ? state_get_register(state, location.reg)
                                : slot ? slot->content
                                       : (AbstractValue){};
    return found.base == VALUE_BASE_SIGNED_RETURN ? (unsigned)found.offset : 0;
}

ValueLocation row_get_declared_location(RowCheckResult check, const ProgramPoint *point)
{
    const RowRule cfa = point->row->cfa;
    if (check.kind <= ROW_CHECK_WRONG_CFA)
        return (ValueLocation){cfa.kind == ROW_RULE_REGISTER ? VALUE_LOC_REGISTER_PLUS
                                                             : VALUE_LOC_EXPRESSION,
                               cfa.base, cfa.offset};
    const RowRule *saves = get_saves(point);
    if (point->row->kind == ROW_OUTERMOST)
        return (ValueLocation){VALUE_LOC_UNDEFINED, NO_REGISTER, 0};
    for (unsigned i = 0; i < point->row->save_count + point->row->scratch_save_count; i++) {
        const ValueLocationKind kind = saves[i].kind == ROW_RULE_AT_CFA     ? VALUE_LOC_AT_CFA
                                       : saves[i].kind == ROW_RULE_REGISTER ? VALUE_LOC_IN_REGISTER
                                       : saves[i].kind == ROW_RULE_CFA_PLUS ? VALUE_LOC_CFA_PLUS
                                                                            : VALUE_LOC_EXPRESSION;
        if (saves[i].reg == check.reg)
            return (ValueLocation){kind, saves[i].base, saves[i].offset};
    }
    return (ValueLocation){VALUE_LOC_IN_REGISTER, check.reg, 0};
}

/* Expresses `address` as a register plus an offset. Tries `preferred` first, then the stack
 * pointer. */
static ValueLocation make_register_relative(ValueLocationKind kind, AbstractValue address,
                                            Register preferred, const AbstractState *state,
                                            const Abi *abi)
{
    const RegisterSet candidates[] = {REGISTER_BIT(preferred), REGISTER_BIT(abi->stack_pointer),
                                      abi->callee_saved, ~(RegisterSet)0};
    for (size_t i = 0; i < COUNT_OF(candidates); i++) {
        for (RegisterSet remaining = candidates[i] & state->summary.known; remaining;
             remaining &= remaining - 1) {
            const Register reg = (Register)__builtin_ctzll(remaining);
            const AbstractValue value = state->registers[reg];
            if (value.base == address.base)
                return (ValueLocation){kind, reg, (int64_t)address.offset - value.offset};
        }
    }
    return (ValueLocation){VALUE_LOC_NONE, NO_REGISTER, 0};
}

ValueLocation state_get_actual_location(RowCheckResult check, const AbstractState *state,
                                        const ProgramPoint *point)
{
    const Abi *abi = point->plan->abi;
    if (check.kind <= ROW_CHECK_WRONG_CFA)
        return make_register_relative(VALUE_LOC_REGISTER_PLUS, cfa_value, point->row->cfa.base,
                                      state, abi);
    if (check.reg == abi->stack_pointer)
        return (ValueLocation){VALUE_LOC_CFA_PLUS, NO_REGISTER, abi_get_caller_sp_offset(abi)};
    const StackSlot *slot = state_find_save(state, check.reg, abi);
    if (slot && slot->address.base == VALUE_BASE_CFA)
        return (ValueLocation){VALUE_LOC_AT_CFA, NO_REGISTER, slot->address.offset};
    if (slot)
        return make_register_relative(VALUE_LOC_AT_REGISTER, slot->address, NO_REGISTER, state,
                                      abi);
    const Register holding_register = find_holding_register(state, check.reg, abi);
    return (ValueLocation){holding_register == NO_REGISTER ? VALUE_LOC_NONE : VALUE_LOC_IN_REGISTER,
                           holding_register, 0};
}
