#include "flow/derived_plan.h"

#include "../solver/frame_pointer.h"
#include "flow/summaries.h"
#include "rule_selection.h"
#include "synthetic_rules.h"

/* A rule, or with an expression kind the operands of one: the memory at `base` + `offset`. */
typedef struct {
    RowRule rule;
    int32_t addend; /* added to the loaded word, for the CFA */
} RuleDraft;

typedef struct {
    RuleDraft cfa, saves[SCRATCH_REGISTER];
    AbstractValue return_address; /* as its rule recovers it */
    bool is_gap;
} RowDraft;

typedef struct {
    FrameAnalysis *analysis;
    UnwindPlan *plan;
    RowDraft previous;
    uint32_t previous_end; /* of the previous instruction; padding gets the row that follows it */
    bool is_complete;
    /* If `is_stable`, `previous` results from itself and these inputs, so they need no new draft.
     */
    bool is_stable;
    RegisterSet stable_usable;
    AbstractState stable_state;
} PlanBuilder;

/* Describes the slot at `address` by a register with the same symbolic base. The frame pointer is
 * preferred, since it changes least often. */
static bool select_memory_rule(const RuleContext *context, AbstractValue address, RowRule *rule)
{
    const Register base =
        rule_find_base_register(context, address.base, context->abi->frame_pointer);
    rule->base = base;
    return base != NO_REGISTER &&
           !ckd_sub(&rule->offset, address.offset, context->state->registers[base].offset);
}

static bool select_cfa(const RuleContext *context, RuleDraft *cfa)
{
    const RowRule rule = rule_select_cfa(context, cfa->rule);
    if (rule.kind != ROW_RULE_NONE) {
        *cfa = (RuleDraft){rule, 0};
        return true;
    }
    /* A function that realigns its stack may have the CFA only in a slot. */
    for (unsigned i = 0; i < context->state->summary.slot_count; i++) {
        const StackSlot *slot = &context->state->slots[i];
        cfa->rule.kind = ROW_RULE_EXPRESSION;
        if (slot->content.base == VALUE_BASE_CFA &&
            select_memory_rule(context, slot->address, &cfa->rule))
            return !ckd_sub(&cfa->addend, 0, slot->content.offset);
    }
    return false;
}

static bool select_save(const RuleContext *context, Register reg, RowRule *rule)
{
    if (rule_select_save(context, reg, SAVE_DESCRIBES_PUSH | SAVE_DESCRIBES_POP, rule)) {
        if (rule->kind == ROW_RULE_NONE &&
            !value_is_entry(state_get_register(context->state, reg), reg, context->abi))
            rule->kind = ROW_RULE_UNDEFINED;
        return true;
    }
    const StackSlot *slot = state_find_save(context->state, reg, context->abi);
    *rule = (RowRule){ROW_RULE_AT_EXPRESSION, reg, NO_REGISTER, 0};
    return slot && select_memory_rule(context, slot->address, rule);
}

static bool select_rules(const PlanBuilder *builder, const RuleContext *context, RowDraft *draft)
{
    if (context->state->summary.is_scaled || !select_cfa(context, &draft->cfa))
        return false;
    for (RegisterSet remaining = builder->plan->preserved; remaining; remaining &= remaining - 1) {
        const Register reg = (Register)__builtin_ctzll(remaining);
        if (!select_save(context, reg, &draft->saves[reg].rule))
            return false;
    }
    const Register link = context->abi->return_address;
    const RowRule rule = draft->saves[link].rule;
    draft->return_address = row_rule_is_expression(rule)
                                ? state_find_save(context->state, link, context->abi)->content
                                : rule_evaluate_save(context, rule, link);
    return true;
}

static bool drafts_are_equal(const RowDraft *a, const RowDraft *b, RegisterSet registers)
{
    if (a->is_gap || b->is_gap)
        return a->is_gap == b->is_gap;
    for (; registers; registers &= registers - 1) {
        const RowRule first = a->saves[__builtin_ctzll(registers)].rule,
                      second = b->saves[__builtin_ctzll(registers)].rule;
        if (!row_rule_equals(first, second) ||
            (row_rule_is_expression(first) && first.base != second.base))
            return false;
    }
    return row_rule_equals(a->cfa.rule, b->cfa.rule) && a->cfa.rule.base == b->cfa.rule.base &&
           a->cfa.addend == b->cfa.addend && value_equals(a->return_address, b->return_address);
}

static void add_save(UnwindPlan *plan, Row *row, RowRule rule)
{
    if (rule.kind == ROW_RULE_AT_EXPRESSION)
        rule = rule_make_at_register(plan, rule.reg, plan->abi->registers[rule.base].column,
                                     rule.offset);
    if (rule.kind != ROW_RULE_NONE)
        plan_add_save(plan, row, rule);
}

static void add_row(UnwindPlan *plan, const RowDraft *draft, uint32_t start)
{
    const Abi *abi = plan->abi;
    Row row = plan_draft_row(plan, ROW_FRAME);
    row.ra_is_signed = draft->return_address.base == VALUE_BASE_SIGNED_RETURN;
    row.signing = row.ra_is_signed ? (uint8_t)draft->return_address.offset : 0;
    add_save(plan, &row, draft->saves[abi->return_address].rule);
    for (RegisterSet remaining = plan->preserved & abi->callee_saved; remaining;
         remaining &= remaining - 1)
        add_save(plan, &row, draft->saves[__builtin_ctzll(remaining)].rule);
    const RowRule cfa = draft->cfa.rule;
    plan_add_row(plan, &row, start,
                 cfa.kind == ROW_RULE_EXPRESSION
                     ? rule_make_indirect_cfa(plan, abi->registers[cfa.base].column, cfa.offset,
                                              draft->cfa.addend)
                     : cfa);
}

/* Returns whether `draft` starts a new row. */
static bool append_draft(PlanBuilder *builder, const RowDraft *draft, uint32_t end)
{
    builder->is_complete &= !draft->is_gap;
    builder->is_stable = false;
    const bool is_new = !drafts_are_equal(draft, &builder->previous, builder->plan->preserved);
    if (is_new) {
        if (draft->is_gap)
            plan_add_gap(builder->plan, builder->previous_end);
        else
            add_row(builder->plan, draft, builder->previous_end);
        builder->previous = *draft;
    }
    builder->previous_end = end;
    return is_new;
}

static void copy_state(AbstractState *copy, const AbstractState *state)
{
    copy->summary = state->summary;
    for (RegisterSet remaining = state->summary.known; remaining; remaining &= remaining - 1)
        copy->registers[__builtin_ctzll(remaining)] = state->registers[__builtin_ctzll(remaining)];
    memcpy(copy->slots, state->slots, state->summary.slot_count * sizeof *state->slots);
}

static bool states_are_equal(const AbstractState *a, const AbstractState *b)
{
    const StateSummary *left = &a->summary, *right = &b->summary;
    if (left->unmodified != right->unmodified || left->known != right->known ||
        left->untracked != right->untracked || left->slot_count != right->slot_count ||
        left->is_scaled != right->is_scaled)
        return false;
    if (left->frame_id && left->frame_id == right->frame_id &&
        !(left->known & ~left->frame_registers))
        return true;
    for (RegisterSet remaining = left->known; remaining; remaining &= remaining - 1)
        if (!value_equals(a->registers[__builtin_ctzll(remaining)],
                          b->registers[__builtin_ctzll(remaining)]))
            return false;
    return memcmp(a->slots, b->slots, left->slot_count * sizeof *a->slots) == 0;
}

static void derive_row(void *context, const InstructionState *step)
{
    PlanBuilder *builder = context;
    const Abi *abi = builder->plan->abi;
    const bool is_call = step->instruction->flow == FLOW_CALL;
    RuleContext rules = {step->state, abi,
                         (REGISTER_BIT(SCRATCH_REGISTER) - 1) &
                             ~(is_call ? abi_get_scratch_registers(abi) : 0)};
    const uint32_t end = instruction_get_end(step->instruction);
    const RegisterSet usable = rules.usable & step->state->summary.known;
    if (builder->is_stable && usable == builder->stable_usable &&
        states_are_equal(step->state, &builder->stable_state)) {
        builder->previous_end = end;
        return;
    }
    RowDraft draft = builder->previous;
    /* The frame pointer needs fewer rows, and is right even if a state that is a hypothesis has the
     * wrong number of arguments on the stack. */
    if ((get_call_flags(step->state, &builder->analysis->context) &
         (CALLS_WITH_RECORD | CALLS_WITH_ALTERNATE_REGISTER)) == CALLS_WITH_RECORD)
        draft.cfa.rule = (RowRule){ROW_RULE_REGISTER, NO_REGISTER, abi->frame_pointer, 0};
    draft.is_gap = !select_rules(builder, &rules, &draft);
    const bool has_rules = !draft.is_gap;
    if (draft.is_gap && is_call) {
        rules.usable |= abi_get_scratch_registers(abi) &
                        callee_get_unclobbered(builder->analysis->disassembly, step->instruction);
        draft.is_gap = !select_rules(builder, &rules, &draft);
    }
    if (!append_draft(builder, &draft, end) && has_rules) {
        builder->is_stable = true;
        builder->stable_usable = usable;
        copy_state(&builder->stable_state, step->state);
    }
}

bool analysis_derive_plan(FrameAnalysis *analysis, UnwindPlan *plan)
{
    const Disassembly *disassembly = analysis->disassembly;
    const Abi *abi = analysis->context.abi;
    plan_begin(plan, abi, analysis->context.convention);
    arena_deinit(&plan->synthetic_expressions);
    plan_add_entry(
        plan, (UnwindEntry){.code = disassembly->region->code, .address_size = abi->word_size});
    PlanBuilder builder = {analysis, plan, .previous = {.is_gap = true},
                           .is_complete = analysis->block_info.count > 0};
    for (Register reg = 0; reg < (Register)SCRATCH_REGISTER; reg++)
        builder.previous.saves[reg].rule.reg = reg;

    IndexVector order = {};
    analysis_sort_blocks(analysis, &order);
    vec_each (index, &order) {
        const BasicBlock *block = &analysis->cfg.blocks.items[*index];
        const BlockInfo *info = &analysis->block_info.items[*index];
        builder.is_complete &= !info->has_stack_mismatch && info->exit != EXIT_UNBALANCED &&
                               info->exit != EXIT_UNKNOWN_JUMP && info->exit != EXIT_INVALID;
        if (block->is_padding)
            continue;
        if (info->state != NO_STATE && analysis->budget >= 0) {
            analysis_replay_block(analysis, *index, derive_row, &builder);
        } else {
            RowDraft gap = builder.previous;
            gap.is_gap = true;
            append_draft(&builder, &gap, instruction_get_end(block_get_last(block, disassembly)));
        }
    }
    vec_free(&order);
    plan_end(plan);
    return builder.is_complete;
}
