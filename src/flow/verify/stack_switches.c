#include "flow/stack_switches.h"

#include "../cfg/entry_points.h"
#include "table_check_internal.h"

constexpr int MAX_TRAMPOLINE_LENGTH = 4; /* instructions, without padding */
constexpr unsigned MAX_LOOKBACK_INSTRUCTIONS = 128;

/* Signals */

static bool returns_from_signal(const Disassembly *disassembly, const Instruction *call)
{
    const SystemCalls *calls = &disassembly->arch->abi->system_calls;
    const int32_t number = calls->may_be_immediate && call->target
                               ? (int32_t)call->target
                               : find_preceding_constant(disassembly, call, calls->number_register);
    return number > 0 && (number == calls->sigreturn || number == calls->rt_sigreturn);
}

/* Code that switches stacks before sigreturn restores a context that it built itself, as CRIU does.
 */
static bool replaces_stack(const Instruction *instruction, Register sp)
{
    for (unsigned i = 0; i < instruction->operation_count; i++) {
        const Operation *operation = &instruction->operations[i];
        if (operation->reg == sp && (operation->kind != OP_ADD || operation->base != sp))
            return true;
    }
    return instruction->clobbers & REGISTER_BIT(sp);
}

static void find_trampoline(const Disassembly *disassembly, const BasicBlock *block,
                            TrampolineVisitor *visit, void *context)
{
    const Instruction *first = &disassembly->instructions.items[block->first_instruction];
    const Instruction *last = block_get_last(block, disassembly);
    while (first < last && first->flow == FLOW_PADDING)
        first++;
    for (const Instruction *current = first;
         current <= last && current - first < MAX_TRAMPOLINE_LENGTH; current++) {
        if (current->flow == FLOW_CALL ||
            replaces_stack(current, disassembly->arch->abi->stack_pointer))
            return;
        if (current->flow == FLOW_SYSTEM_CALL && !current->target &&
            returns_from_signal(disassembly, current)) {
            const uint64_t base = disassembly->code.address;
            visit(context, (Range){base + first->offset, base + instruction_get_end(current)});
            return;
        }
    }
}

void analysis_visit_signal_trampolines(const FrameAnalysis *analysis, TrampolineVisitor *visit,
                                       void *context)
{
    if (!analysis->cfg.has_system_call)
        return;
    vec_each (block, &analysis->cfg.blocks)
        if (!block->has_predecessor)
            find_trampoline(analysis->disassembly, block, visit, context);
}

void plan_exclude_signal_trampolines(UnwindPlan *plan, const Disassembly *disassembly)
{
    Ranges system_calls = {};
    vec_each (call, &disassembly->instructions)
        if (call->flow == FLOW_SYSTEM_CALL && returns_from_signal(disassembly, call))
            vec_push(&system_calls,
                     range_from_size(disassembly->code.address + call->offset, call->size));
    ranges_normalize(&system_calls);
    vec_each (row, &plan->rows) {
        if (!row->is_signal_frame)
            continue;
        const UnwindEntry *entry = plan_get_entry(plan, row);
        const uint64_t base = disassembly->code.address;
        const Range code = entry ? entry->code : (Range){base + row->start, base + row[1].start};
        const size_t next = vec_upper_bound(&system_calls, end, code.start);
        if (next < system_calls.count && system_calls.items[next].start < code.end)
            row->kind = ROW_OPAQUE;
        else if (row->kind == ROW_OPAQUE)
            row->is_signal_frame = false;
    }
    vec_free(&system_calls);
}

/* Stack switches */

/* The source of a value, found by scanning the code backwards. */
typedef struct {
    Register reg; /* the value derives from this register, or from memory that it points to */
    bool has_unknown_input;  /* an instruction in the slice has inputs that are not modelled */
    bool may_derive_from_sp; /* one of those inputs may derive from the stack pointer */
    bool is_loaded;          /* the value derives from the word at exactly `reg` + `offset` */
    int64_t offset;
} BackwardSlice;

static void update_slice_address(BackwardSlice *slice, const Operation *operation)
{
    if (operation->kind == OP_LOAD) {
        slice->is_loaded = true;
        slice->offset = operation->offset;
    } else {
        slice->is_loaded &= operation->kind == OP_ADD;
        slice->offset += operation->offset;
    }
}

static void extend_slice(BackwardSlice *slice, const Instruction *instruction,
                         const ProgramPoint *point)
{
    const Abi *abi = point->plan->abi;
    const Register sp = abi->stack_pointer;
    const RegisterSet clobbered =
        instruction->flow == FLOW_CALL ? abi_get_scratch_registers(abi) : 0;
    const bool is_overwritten = (instruction->clobbers | clobbered) >> slice->reg & 1;
    slice->has_unknown_input |= slice->reg != sp && is_overwritten;
    slice->is_loaded &= !is_overwritten;
    for (unsigned i = instruction->operation_count; i-- > 0;) {
        const Operation *operation = &instruction->operations[i];
        if (operation->kind == OP_STORE || operation->kind == OP_COMPARE)
            continue;
        if (operation->reg == slice->reg) {
            const bool is_plain = operation->kind == OP_ADD || operation->kind == OP_LOAD;
            const bool is_sum =
                operation->kind == OP_ADD_REGISTER || operation->kind == OP_SUBTRACT_REGISTER;
            slice->has_unknown_input |= !is_plain && slice->reg != sp;
            update_slice_address(slice, operation);
            if (is_plain || is_sum)
                slice->reg = operation->base;
        } else if (operation->base == sp && operation->reg != sp &&
                   operation->reg != point->row->cfa.base && operation->reg != abi->frame_pointer) {
            slice->may_derive_from_sp |= slice->has_unknown_input;
        }
    }
}

/* Alignment and alloca derive the new stack pointer from the old one; a stack switch does not. */
static bool is_on_other_stack(const Disassembly *disassembly, const CheckedInstruction *call)
{
    const Abi *abi = call->point->plan->abi;
    const Register sp = abi->stack_pointer;
    const Function *function = region_find_function(disassembly->region, call->point->address);
    const uint32_t entry = disassembly_get_offset(disassembly, function->code.start);
    BackwardSlice slice = {.reg = sp};
    const Instruction *current = call->instruction;
    for (unsigned count = 0; current->offset != entry; count++) {
        if (count == MAX_LOOKBACK_INSTRUCTIONS || current == disassembly->instructions.items ||
            instruction_get_end(current - 1) != current->offset ||
            !instruction_falls_through(current - 1))
            return false;
        extend_slice(&slice, --current, call->point);
    }
    /* If calls push no return address, the caller's frame may hold this function's saves, as on
     * ppc64. */
    const bool is_argument =
        abi->pushed_by_call && slice.is_loaded && slice.offset >= abi->entry_cfa_offset;
    return (slice.reg != sp || is_argument) && !slice.may_derive_from_sp;
}

typedef struct {
    const Disassembly *disassembly;
    CheckVisitor *visit;
    void *context;
} SwitchFilter;

static void filter_stack_switch(void *context, const CheckedInstruction *step)
{
    const SwitchFilter *filter = context;
    if (step->instruction->flow == FLOW_CALL && step->point->row->kind == ROW_FRAME &&
        !step->point->row->is_signal_frame && step->check.kind == ROW_CHECK_OK &&
        state_get_register(step->state, step->point->plan->abi->stack_pointer).base !=
            VALUE_BASE_CFA &&
        is_on_other_stack(filter->disassembly, step))
        filter->visit(filter->context, step);
}

void table_check_visit_stack_switches(TableCheck *check, CheckVisitor *visit, void *context)
{
    const FrameAnalysis *analysis = check->analysis;
    /* A fragment may load its stack pointer from a copy that its parent function made. */
    if (analysis->input.entry == ENTRY_FRAGMENT)
        return;
    SwitchFilter filter = {analysis->disassembly, visit, context};
    for (uint32_t block = 0; block < analysis->block_info.count; block++) {
        const BlockInfo *info = &analysis->block_info.items[block];
        if (info->call_flags & CALLS_ON_DYNAMIC_STACK && block_is_proven(analysis, info))
            table_check_replay_block(check, block, filter_stack_switch, &filter);
    }
}
