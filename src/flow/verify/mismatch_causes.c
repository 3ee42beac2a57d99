/* Tells a wrong row from one that reads what the analysis lost, or follows another convention. */
#include "flow/cfi_expression.h"
#include "flow/summaries.h"
#include "table_check_internal.h"

constexpr unsigned MAX_LOOKBACK_INSTRUCTIONS = 64;

static bool has_cfa_base(const Row *row, Register reg)
{
    return row->cfa.kind == ROW_RULE_REGISTER && row->cfa.base == reg;
}

/* Lost CFA base registers */

static bool copies_into(const Instruction *instruction, Register reg)
{
    for (unsigned i = 0; i < instruction->operation_count; i++) {
        const Operation *operation = &instruction->operations[i];
        if (operation->reg == reg && (operation->kind == OP_ADD || operation->kind == OP_LOAD))
            return true;
    }
    return false;
}

/*
 * Code that copies or loads a register, or keeps it across a call, and only then makes it the CFA
 * base, may restore a frame address that the analysis did not track. A register that changes while
 * it is the base is wrong.
 */
static RowCheckKind classify_unknown_register(const TableCheck *check,
                                              const CheckedInstruction *step, Register base)
{
    const Instruction *first = check->analysis->disassembly->instructions.items;
    const Instruction *current = step->instruction;
    /* If an earlier row has the same base, the path that loses it is reported where it does. */
    const bool is_new_base = current == first || check->plan->is_valid_only_at_calls ||
                             !has_cfa_base(plan_get_row_at(check->plan, current[-1].offset), base);
    RowCheckKind kind = is_new_base ? ROW_CHECK_UNKNOWN_BASE : ROW_CHECK_UNDECIDED;
    for (unsigned count = 0; count < MAX_LOOKBACK_INSTRUCTIONS && current > first; count++) {
        current--;
        if (current->flow == FLOW_CALL &&
            abi_get_scratch_registers(check->plan->abi) & REGISTER_BIT(base))
            kind = ROW_CHECK_UNDECIDED;
        if (current->clobbers & REGISTER_BIT(base))
            return ROW_CHECK_UNKNOWN_BASE;
        if (copies_into(current, base))
            return has_cfa_base(plan_get_row_at(check->plan, current->offset), base)
                       ? ROW_CHECK_UNKNOWN_BASE
                       : ROW_CHECK_UNDECIDED;
    }
    return kind;
}

/* Whether the stack pointer became unknown just now, while it was the CFA base. */
static bool loses_stack_pointer(const TableCheck *check, uint32_t index,
                                const CheckedInstruction *step, AbstractValue stack)
{
    const Disassembly *disassembly = check->analysis->disassembly;
    const BasicBlock *block = &check->analysis->cfg.blocks.items[index];
    const Register sp = check->plan->abi->stack_pointer;
    const uint64_t block_address = disassembly->code.address + block->offset;
    if (stack.base == value_make_opaque(block_address, NO_REGISTER, OPAQUE_UNTRACKED).base)
        return has_cfa_base(table_check_get_block_row(check, index), sp);
    if (step->instruction == disassembly->instructions.items)
        return false;
    const Instruction *previous = step->instruction - 1;
    return copies_into(previous, sp) &&
           has_cfa_base(plan_get_row_at(check->plan, previous->offset), sp) &&
           stack.base ==
               value_make_opaque(disassembly->code.address + previous->offset, sp, OPAQUE_UNTRACKED)
                   .base;
}

RowCheckKind classify_lost_base(const TableCheck *check, uint32_t block,
                                const CheckedInstruction *step)
{
    const Row *row = step->point->row;
    if (row->kind != ROW_FRAME || row->cfa.kind != ROW_RULE_REGISTER || row->switches_stack)
        return step->check.kind;
    const AbstractValue base = state_get_register(step->state, row->cfa.base);
    if (step->check.kind == ROW_CHECK_UNKNOWN_BASE && base.base == VALUE_BASE_UNKNOWN)
        return classify_unknown_register(check, step, row->cfa.base);
    if (row->cfa.base != check->plan->abi->stack_pointer || base.base == VALUE_BASE_CFA)
        return step->check.kind;
    /* The side entries of the block show which path the row is wrong for. */
    if (check->analysis->block_info.items[block].merges_stack_depths)
        return ROW_CHECK_UNDECIDED;
    return loses_stack_pointer(check, block, step, base) ? ROW_CHECK_UNKNOWN_BASE
                                                         : step->check.kind;
}

/* A frame pointer that is saved outside the frame */

/*
 * Follows `*source` backwards through `instruction`, and sets `*is_written` if that writes it.
 * Returns false if it may be loaded from memory.
 */
static bool trace_source(const Instruction *instruction, Register *source, bool *is_written)
{
    *is_written |= (instruction->clobbers & REGISTER_BIT(*source)) != 0;
    for (unsigned i = instruction->operation_count; i-- > 0;) {
        const Operation *operation = &instruction->operations[i];
        if (operation->kind == OP_LOAD_SET || operation->kind == OP_UNTRACKED_COPY)
            return false;
        if (operation->reg != *source || operation->kind == OP_STORE)
            continue;
        if (operation->kind == OP_LOAD || operation->kind == OP_UNMODELLED)
            return false;
        *is_written = true;
        if (operation->kind == OP_ADD)
            *source = operation->base;
    }
    return true;
}

/* Whether the straight-line code before `call` sets `fp` to what cannot be a reloaded value. */
static bool overwrites_before_call(const Disassembly *disassembly, const Instruction *call,
                                   Register fp)
{
    const Instruction *first = disassembly->instructions.items, *current = call;
    Register source = fp;
    bool is_written = false;
    for (; current > first && call - current < MAX_LOOKBACK_INSTRUCTIONS && source != NO_REGISTER;
         current--) {
        const Instruction *previous = current - 1;
        if (previous->flow == FLOW_CALL || !instruction_falls_through(previous) ||
            instruction_get_end(previous) != current->offset)
            break;
        if (!trace_source(previous, &source, &is_written))
            return false;
    }
    /* Another register holds an argument at the entry; elsewhere it may hold the saved value. */
    return is_written && (source == fp || source == NO_REGISTER || current->offset == 0);
}

RowCheckResult verify_escaped_frame_pointer(const Disassembly *disassembly,
                                            const CheckedInstruction *step)
{
    const UnwindPlan *plan = step->point->plan;
    const Register fp = plan->abi->frame_pointer;
    const StateSummary *summary = &step->state->summary;
    const RegisterSet escaped = plan->preserved & plan->abi->callee_saved & summary->untracked &
                                ~summary->unmodified & ~step->point->row->has_rule &
                                ~step->point->argument_registers;
    if (!(escaped & REGISTER_BIT(fp)))
        return step->check;
    const AbstractValue value = state_get_register(step->state, fp);
    const bool is_known =
        value.base != VALUE_BASE_UNKNOWN && !value_is_opaque(value, OPAQUE_UNTRACKED);
    return is_known || overwrites_before_call(disassembly, step->instruction, fp)
               ? (RowCheckResult){ROW_CHECK_WRONG_SAVE, fp, false}
               : step->check;
}

/* Rules that read a scratch register at a call */

static RegisterSet get_scratch_inputs(RowRule rule, const ProgramPoint *point)
{
    RegisterSet inputs = 0;
    if (row_rule_is_expression(rule))
        inputs = expression_get_registers(point->plan->expressions.items[rule.offset], point);
    else if (rule.kind == ROW_RULE_REGISTER)
        inputs = REGISTER_BIT(rule.base);
    return inputs & abi_get_scratch_registers(point->plan->abi);
}

static RowCheckResult verify_rule_inputs(RowCheckResult result, RowRule rule,
                                         const Disassembly *disassembly,
                                         const CheckedInstruction *step)
{
    const RegisterSet inputs = get_scratch_inputs(rule, step->point);
    if (!inputs || result.kind > ROW_CHECK_UNDECIDED)
        return result;
    const CalleeEffects callee = callee_get_effects(disassembly, step->instruction);
    const RegisterSet maybe_clobbered = callee.escapes ? inputs : inputs & callee.written;
    /* A callee that stores the register may load it again. */
    const RegisterSet clobbered = callee.is_subroutine ? 0 : maybe_clobbered & ~callee.stored;
    if (clobbered) {
        const RowCheckKind kind = rule.reg == NO_REGISTER ? ROW_CHECK_WRONG_CFA
                                  : rule.reg == disassembly->arch->abi->return_address
                                      ? ROW_CHECK_WRONG_RETURN
                                      : ROW_CHECK_WRONG_SAVE;
        return (RowCheckResult){kind, (Register)__builtin_ctzll(clobbered), true};
    }
    if (!maybe_clobbered && !callee.is_incomplete)
        return result;
    return (RowCheckResult){ROW_CHECK_UNDECIDED, (Register)__builtin_ctzll(inputs), true};
}

RowCheckResult verify_scratch_inputs(const Disassembly *disassembly, const CheckedInstruction *step)
{
    const Row *row = step->point->row;
    if (row->kind != ROW_FRAME)
        return step->check;
    RowCheckResult result = verify_rule_inputs(step->check, row->cfa, disassembly, step);
    for (unsigned i = 0; i < row->save_count; i++)
        result = verify_rule_inputs(result, step->point->plan->saves.items[row->first_save + i],
                                    disassembly, step);
    return result;
}

/* Arguments in callee-saved registers */

typedef struct {
    const FrameAnalysis *analysis;
    const BasicBlock *block;
    const Instruction *previous;
    RegisterSet reloaded;            /* with their own entry value, since the last call or jump */
    RegisterSet passed_to_callee;    /* their entry value was passed to a callee */
    RegisterSet discarded;           /* an exit does not restore them */
    RegisterSet restored_for_caller; /* an epilogue reloads them */
} RegisterUses;

static RegisterSet get_reloaded_registers(const InstructionState *step)
{
    RegisterSet reloaded = 0;
    for (unsigned i = 0; i < step->instruction->operation_count; i++) {
        const Operation *load = &step->instruction->operations[i];
        const AbstractValue address =
            value_add(state_get_register(step->state, load->base), load->offset);
        if (load->kind == OP_LOAD &&
            value_equals(state_read_slot(step->state, address), value_make_entry(load->reg)))
            reloaded |= REGISTER_BIT(load->reg);
    }
    return reloaded;
}

/*
 * Returns the registers that the end of `block` sets and does not read. A compiler reloads a
 * spilled argument only to use it, so these values are for the caller.
 */
static RegisterSet find_restored_registers(const BasicBlock *block, const Instruction *last)
{
    RegisterSet set = 0, used = 0;
    for (uint32_t distance = 1; distance < block->instruction_count; distance++) {
        const Instruction *instruction = last - distance;
        if ((instruction->operation_count == 0 && instruction->flow != FLOW_PADDING) ||
            instruction->operations[0].kind == OP_OVERWRITE)
            break; /* its inputs are unknown */
        for (unsigned i = instruction->operation_count; i-- > 0;) {
            const Operation *operation = &instruction->operations[i];
            if (operation->kind == OP_LOAD || operation->kind == OP_ADD)
                set |= REGISTER_BIT(operation->reg) & ~used;
            else
                used |= REGISTER_BIT(operation->reg);
            used |= REGISTER_BIT(operation->base) | REGISTER_BIT(operation->other);
        }
    }
    return set;
}

static void record_uses(void *context, const InstructionState *step)
{
    RegisterUses *uses = context;
    const Instruction *instruction = step->instruction;
    const StateSummary *summary = &step->state->summary;
    if (uses->previous != instruction - 1 || uses->previous->flow != FLOW_NEXT)
        uses->reloaded = 0;
    uses->previous = instruction;
    uses->reloaded |= get_reloaded_registers(step);
    if (instruction->flow == FLOW_CALL)
        uses->passed_to_callee |= uses->reloaded & summary->unmodified;

    if ((instruction->flow != FLOW_JUMP && instruction->flow != FLOW_RETURN) ||
        uses->block->target != NO_BLOCK ||
        state_has_frame(step->state, uses->analysis->context.abi) ||
        disassembly_find_jump_table(uses->analysis->disassembly, instruction))
        return;
    uses->discarded |= ~summary->unmodified & ~summary->untracked;
    /* A tail call may forward an argument in the same register. */
    if (instruction->flow == FLOW_RETURN)
        uses->restored_for_caller |=
            summary->unmodified & find_restored_registers(uses->block, instruction);
}

/* An exit does not restore such a register, or compiled code reloads it before a call. */
RegisterSet find_argument_registers(FrameAnalysis *analysis)
{
    RegisterUses uses = {.analysis = analysis};
    for (uint32_t block = 0; block < analysis->block_info.count; block++) {
        uses.block = &analysis->cfg.blocks.items[block];
        if (block_is_proven(analysis, &analysis->block_info.items[block]))
            analysis_replay_block(analysis, block, record_uses, &uses);
    }
    const Abi *abi = analysis->context.abi;
    const RegisterSet passed = analysis->disassembly->is_assembly ? 0 : uses.passed_to_callee;
    /* Only a function whose callers are all in the file can have them save the frame pointer. */
    const Symbol *symbol = analysis->disassembly->region->functions->symbol;
    const RegisterSet required =
        symbol && symbol->binding != STB_LOCAL ? REGISTER_BIT(abi->frame_pointer) : 0;
    return (uses.discarded | passed) & ~uses.restored_for_caller & abi->callee_saved & ~required;
}
