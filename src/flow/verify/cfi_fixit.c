/*
 * Scans the instructions in address order, tracking the effective rules as an assembler does, and
 * adds a directive wherever a rule contradicts the state.
 */
#include "flow/cfi_fixit.h"

#include "../plan/rule_selection.h"
#include "table_check_internal.h"

/* The index of the CFA rule in the per-register rule arrays. */
constexpr Register CFA_INDEX = NO_REGISTER;

typedef struct {
    CfiDirectives *directives;
    const RuleUpdates *updates;
    size_t next_update;
    RegisterSet described; /* some row of the table has a rule for these */

    const Row *row;                    /* of the previous instruction, or nullptr */
    RowRule declared[REGISTER_COUNT];  /* by that row */
    RowRule effective[REGISTER_COUNT]; /* with the directives added so far */
    RegisterSet overridden;            /* a directive was added for these in the current FDE */
    /* The effect of a directive in the source depends on added ones, so these are stated anew. */
    RegisterSet ambiguous;
    bool has_added_negation;
    bool negates_ra_state; /* an odd number of DIRECTIVE_NEGATE_RA_STATE was added */
    bool has_key_b;

    CfiDirective insertion_point; /* where the directives for this instruction go */
    uint64_t last_address;        /* of the previous instruction */
    uint64_t next_address;        /* where that one falls through to, or 0 */
} FixitBuilder;

static void add_directive(FixitBuilder *builder, CfiDirectiveKind kind, Register reg, RowRule rule)
{
    vec_push(builder->directives,
             {builder->insertion_point.address, builder->insertion_point.is_after, kind, reg,
              rule.base, rule.offset});
    if (kind >= DIRECTIVE_DEF_CFA && kind <= DIRECTIVE_ADJUST_CFA_OFFSET)
        builder->overridden |= REGISTER_BIT(CFA_INDEX);
    else if (reg != NO_REGISTER)
        builder->overridden |= REGISTER_BIT(reg);
    builder->has_added_negation |= kind == DIRECTIVE_NEGATE_RA_STATE;
}

static void mark_unavailable(FixitBuilder *builder, uint64_t address)
{
    vec_push(builder->directives, {.address = address, .kind = DIRECTIVE_UNAVAILABLE});
}

static void start_entry(FixitBuilder *builder, const ProgramPoint *point)
{
    const Abi *abi = point->plan->abi;
    memset(builder->declared, 0, sizeof builder->declared);
    memset(builder->effective, 0, sizeof builder->effective);
    builder->overridden = builder->ambiguous = 0;
    builder->has_added_negation = builder->negates_ra_state = builder->has_key_b = false;
    if (point->plan->has_table)
        return;
    add_directive(builder, DIRECTIVE_STARTPROC, NO_REGISTER, (RowRule){});
    builder->effective[CFA_INDEX] = (RowRule){
        .kind = ROW_RULE_REGISTER, .base = abi->stack_pointer, .offset = abi->entry_cfa_offset};
    if (abi->pushed_by_call)
        builder->effective[abi->return_address] =
            (RowRule){.kind = ROW_RULE_AT_CFA, .offset = -abi->entry_cfa_offset};
}

/* Returns the union of the updates since the previous instruction. */
static RuleUpdate consume_updates(FixitBuilder *builder, uint64_t address)
{
    RuleUpdate total = {};
    for (; builder->next_update < builder->updates->count; builder->next_update++) {
        const RuleUpdate *update = &builder->updates->items[builder->next_update];
        if (update->address > address)
            break;
        total.registers |= update->registers;
        total.may_restore_state |= update->may_restore_state;
    }
    return total;
}

static bool is_rule_overridden(const FixitBuilder *builder, unsigned reg)
{
    return !row_rule_equals(builder->effective[reg], builder->declared[reg]);
}

/* Applies the source's own directives. */
static void enter_row(FixitBuilder *builder, const ProgramPoint *point)
{
    const Row *row = point->row;
    if (!builder->row || builder->row->entry != row->entry)
        start_entry(builder, point);
    builder->row = row;
    RowRule rules[REGISTER_COUNT] = {[CFA_INDEX] = row->cfa};
    for (uint32_t i = row->first_save; i < row->first_save + row->save_count; i++)
        rules[point->plan->saves.items[i].reg] = point->plan->saves.items[i];
    const RuleUpdate update = consume_updates(builder, point->address);
    if (!point->plan->has_table)
        return;
    /* .cfi_adjust_cfa_offset and .cfi_rel_offset are relative to the effective CFA offset. */
    if (is_rule_overridden(builder, CFA_INDEX))
        builder->ambiguous |= REGISTER_BIT(CFA_INDEX) | (update.registers & row->has_rule);
    if (update.may_restore_state)
        builder->ambiguous |= builder->overridden;
    if (update.may_restore_state && builder->has_added_negation)
        mark_unavailable(builder, point->address);
    for (unsigned reg = 0; reg < REGISTER_COUNT; reg++) {
        if (row_rule_equals(rules[reg], builder->declared[reg]) &&
            !(update.registers & REGISTER_BIT(reg)))
            continue;
        builder->declared[reg] = builder->effective[reg] = rules[reg];
    }
}

/* The registers that a rule may read at this step. */
static RegisterSet get_usable_registers(const CheckedInstruction *step)
{
    const RegisterSet all = REGISTER_BIT(SCRATCH_REGISTER) - 1;
    const bool is_call = step->instruction->flow == FLOW_CALL;
    const bool callee_is_verified =
        step->point->plan->has_table && step->check.kind == ROW_CHECK_OK;
    return is_call && !callee_is_verified ? all & ~abi_get_scratch_registers(step->point->plan->abi)
                                          : all;
}

static RuleContext make_rule_context(const CheckedInstruction *step)
{
    return (RuleContext){step->state, step->point->plan->abi, get_usable_registers(step)};
}

static bool fix_cfa(FixitBuilder *builder, const CheckedInstruction *step)
{
    const RowRule old = builder->effective[CFA_INDEX];
    const bool is_ambiguous = builder->ambiguous & REGISTER_BIT(CFA_INDEX);
    if (row_rule_is_expression(old) && step->check.kind != ROW_CHECK_WRONG_CFA)
        return !is_ambiguous;
    const RuleContext context = make_rule_context(step);
    const RowRule rule = rule_select_cfa(&context, old);
    if (rule.kind == ROW_RULE_NONE)
        return false;
    if (old.kind != rule.kind || old.base != rule.base || is_ambiguous)
        add_directive(builder, DIRECTIVE_DEF_CFA, rule.base, rule);
    else if (old.offset != rule.offset && !builder->insertion_point.is_after)
        add_directive(builder, DIRECTIVE_DEF_CFA_OFFSET, rule.base, rule);
    else if (old.offset != rule.offset)
        add_directive(builder, DIRECTIVE_ADJUST_CFA_OFFSET, rule.base,
                      (RowRule){.offset = rule.offset - old.offset});
    builder->ambiguous &= ~REGISTER_BIT(CFA_INDEX);
    builder->effective[CFA_INDEX] = rule;
    return true;
}

static bool fix_save(FixitBuilder *builder, Register reg, const CheckedInstruction *step)
{
    static const CfiDirectiveKind kinds[] = {[ROW_RULE_NONE] = DIRECTIVE_RESTORE,
                                             [ROW_RULE_AT_CFA] = DIRECTIVE_OFFSET,
                                             [ROW_RULE_REGISTER] = DIRECTIVE_REGISTER};
    RowRule rule = builder->effective[reg];
    const bool is_ambiguous = builder->ambiguous & REGISTER_BIT(reg);
    builder->ambiguous &= ~REGISTER_BIT(reg);
    if (rule.kind == ROW_RULE_UNDEFINED || (row_rule_is_expression(rule) && step->check.reg != reg))
        return !(is_ambiguous && builder->overridden & REGISTER_BIT(reg));
    /* The source's own directives may describe a push or a pop late. */
    const unsigned options =
        (builder->described & REGISTER_BIT(reg) ? 0 : SAVE_DESCRIBES_PUSH) |
        (builder->declared[reg].kind == ROW_RULE_NONE ? SAVE_DESCRIBES_POP : 0);
    const RuleContext context = make_rule_context(step);
    if (!rule_select_save(&context, reg, options, &rule))
        return false;
    if (is_ambiguous || !row_rule_equals(rule, builder->effective[reg]))
        add_directive(builder,
                      rule.kind < COUNT_OF(kinds) ? kinds[rule.kind] : DIRECTIVE_UNAVAILABLE, reg,
                      rule);
    builder->effective[reg] = rule;
    return true;
}

/* On s390x the caller's stack pointer is not the CFA, so it needs a rule once it has moved. */
static void fix_stack_pointer(FixitBuilder *builder, const CheckedInstruction *step)
{
    const UnwindPlan *plan = step->point->plan;
    const Register sp = plan->abi->stack_pointer;
    const RowRule rule = {
        .kind = ROW_RULE_CFA_PLUS, .reg = sp, .offset = abi_get_caller_sp_offset(plan->abi)};
    const RowRule cfa = builder->effective[CFA_INDEX];
    const bool may_be_wrong = plan->has_table
                                  ? step->check.kind != ROW_CHECK_OK
                                  : cfa.base != sp || cfa.offset != plan->abi->entry_cfa_offset;
    const bool is_ambiguous = builder->ambiguous & REGISTER_BIT(sp);
    if (rule.offset == 0 ||
        (!is_ambiguous && (!may_be_wrong || builder->effective[sp].kind == rule.kind)))
        return;
    add_directive(builder, DIRECTIVE_VAL_OFFSET, sp, rule);
    builder->effective[sp] = rule;
    builder->ambiguous &= ~REGISTER_BIT(sp);
}

static bool fix_signing(FixitBuilder *builder, const CheckedInstruction *step)
{
    const Row *row = step->point->row;
    const Register link = step->point->plan->abi->return_address;
    const RuleContext context = make_rule_context(step);
    const AbstractValue found = rule_evaluate_save(&context, builder->effective[link], link);
    const bool is_signed = found.base == VALUE_BASE_SIGNED_RETURN;
    const unsigned actual = is_signed ? (unsigned)found.offset : 0;
    if ((actual | row->signing) & SIGNING_WITH_PC || found.base == VALUE_BASE_UNKNOWN)
        return row->kind == ROW_FRAME && step->check.kind != ROW_CHECK_WRONG_SIGNING;
    if (actual & SIGNING_KEY_B && !(row->signing & SIGNING_KEY_B) && !builder->has_key_b) {
        add_directive(builder, DIRECTIVE_KEY_B, NO_REGISTER, (RowRule){});
        builder->has_key_b = true;
    }
    if (is_signed != (row->ra_is_signed != builder->negates_ra_state)) {
        add_directive(builder, DIRECTIVE_NEGATE_RA_STATE, NO_REGISTER, (RowRule){});
        builder->negates_ra_state ^= true;
    }
    return !(actual & SIGNING_KEY_A && row->signing & SIGNING_KEY_B);
}

static bool fix_rules(FixitBuilder *builder, const CheckedInstruction *step)
{
    const UnwindPlan *plan = step->point->plan;
    const RegisterSet arguments = step->point->argument_registers;
    if (step->state->summary.is_scaled || step->point->row->switches_stack ||
        !fix_cfa(builder, step))
        return false;
    fix_stack_pointer(builder, step);
    for (RegisterSet remaining = plan->preserved & (~arguments | builder->described); remaining;
         remaining &= remaining - 1)
        if (!fix_save(builder, (Register)__builtin_ctzll(remaining), step))
            return false;
    /* No directive is offered for a wrong rule of a scratch register. */
    return (step->check.kind != ROW_CHECK_WRONG_SAVE ||
            !(plan->described_scratch & REGISTER_BIT(step->check.reg))) &&
           fix_signing(builder, step);
}

static void fix_instruction(void *context, const CheckedInstruction *step)
{
    FixitBuilder *builder = context;
    const ProgramPoint *point = step->point;
    const bool is_after = point->row == builder->row && point->address == builder->next_address;
    builder->insertion_point = (CfiDirective){
        .address = is_after ? builder->last_address : point->address, .is_after = is_after};
    if (point->row != builder->row)
        enter_row(builder, point);
    if (point->plan->has_table && point->row->kind != ROW_FRAME) {
        if (point->row->kind == ROW_OUTERMOST)
            mark_unavailable(builder, point->address);
    } else if (!fix_rules(builder, step)) {
        mark_unavailable(builder, point->address);
    }
    builder->last_address = point->address;
    builder->next_address =
        instruction_falls_through(step->instruction) ? point->address + step->instruction->size : 0;
}

/* Whether an added directive would change the rows of the code that follows. */
static bool has_overridden_rule(const FixitBuilder *builder)
{
    for (unsigned reg = 0; reg < REGISTER_COUNT; reg++)
        if (is_rule_overridden(builder, reg))
            return true;
    return builder->negates_ra_state;
}

/* Whether the block follows a call that does not return, and is consistent with a return from it.
 */
static bool is_consistent_resumption(const FrameAnalysis *analysis, const BlockInfo *info)
{
    if (analysis->budget < 0 || info->state == NO_STATE)
        return false;
    const StateOrigin *origin = &analysis->origins.items[info->origin];
    return origin->kind == ORIGIN_RESUMPTION && !origin->is_refuted;
}

/* Without a table, nothing can contradict an assumed state, so a path must confirm it. */
static bool has_certain_state(const TableCheck *check, const BlockInfo *info)
{
    if (!block_is_proven(check->analysis, info))
        return false;
    const StateOrigin *origin = &check->analysis->origins.items[info->origin];
    return check->plan->has_table || origin->kind == ORIGIN_PROVEN || origin->is_confirmed;
}

static void fix_block(FixitBuilder *builder, TableCheck *check, uint32_t index)
{
    const FrameAnalysis *analysis = check->analysis;
    const BlockInfo *info = &analysis->block_info.items[index];
    const BasicBlock *block = &analysis->cfg.blocks.items[index];
    if (block->is_padding)
        return;
    const bool needs_rows = !check->plan->has_table || has_overridden_rule(builder);
    const bool has_state =
        has_certain_state(check, info) || (needs_rows && is_consistent_resumption(analysis, info));
    if (has_state)
        table_check_replay_block(check, index, fix_instruction, builder);
    if (info->has_stack_mismatch || info->merges_stack_depths || info->exit == EXIT_UNBALANCED ||
        (needs_rows && !has_state))
        mark_unavailable(builder, analysis->disassembly->code.address + block->offset);
}

void table_check_suggest_directives(TableCheck *check, const RuleUpdates *updates,
                                    CfiDirectives *directives)
{
    FixitBuilder builder = {.directives = directives, .updates = updates};
    vec_each (row, &check->plan->rows)
        builder.described |= row->has_rule;
    IndexVector order = {};
    analysis_sort_blocks(check->analysis, &order);
    vec_each (block, &order)
        fix_block(&builder, check, *block);
    vec_free(&order);
    if (!check->plan->has_table && builder.row)
        vec_push(directives, {builder.last_address, true, .kind = DIRECTIVE_ENDPROC});
    vec_sort_by(directives, address);
}
