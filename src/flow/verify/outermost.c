/* An undefined return address marks the outermost frame. That is correct only in code that never
 * returns. */
#include "base/bitmap.h"
#include "table_check_internal.h"

typedef struct {
    TableCheck *check;
    uint32_t block; /* the one being replayed */
    Bitmap visited; /* blocks from which no return can be reached */
    IndexVector pending;
    bool is_found;
    CheckVisitor *visit;
    void *context;
} ReturnSearch;

/* A system call may be the thread's exit. */
static bool may_end_thread(const FrameAnalysis *analysis, uint32_t index)
{
    const BasicBlock *block = &analysis->cfg.blocks.items[index];
    const Instruction *first = &analysis->disassembly->instructions.items[block->first_instruction];
    for (const Instruction *current = first; current < first + block->instruction_count; current++)
        if (current->flow == FLOW_SYSTEM_CALL)
            return true;
    return block->ends_thread;
}

/* The code after a noreturn call may belong to other paths. */
static bool may_fall_through(const TableCheck *check, const BasicBlock *block)
{
    const FrameAnalysis *analysis = check->analysis;
    if (block->fallthrough == NO_BLOCK ||
        block_get_last(block, analysis->disassembly)->flow != FLOW_CALL)
        return true;
    const BasicBlock *next = &analysis->cfg.blocks.items[block->fallthrough];
    return !next->has_predecessor ||
           table_check_get_block_row(check, block->fallthrough)->kind == ROW_OUTERMOST;
}

static bool reaches_return(ReturnSearch *search)
{
    const FrameAnalysis *analysis = search->check->analysis;
    vec_push(&search->pending, search->block);
    while (search->pending.count > 0) {
        const uint32_t index = search->pending.items[--search->pending.count];
        if (index == NO_BLOCK || bitmap_has(&search->visited, index))
            continue;
        bitmap_add(&search->visited, index);
        if (may_end_thread(analysis, index))
            continue;
        if (analysis->block_info.items[index].exit == EXIT_BALANCED)
            return true;
        const BasicBlock *block = &analysis->cfg.blocks.items[index];
        vec_push(&search->pending, block->target);
        if (may_fall_through(search->check, block))
            vec_push(&search->pending, block->fallthrough);
    }
    return false;
}

/* A call on another stack is that stack's outermost frame, even if the function returns later. */
static void check_instruction(void *context, const CheckedInstruction *step)
{
    ReturnSearch *search = context;
    const Abi *abi = step->point->plan->abi;
    const AbstractValue stack = state_get_register(step->state, abi->stack_pointer);
    if (search->is_found || step->instruction->flow != FLOW_CALL ||
        step->point->row->kind != ROW_OUTERMOST || stack.base != VALUE_BASE_CFA ||
        !reaches_return(search))
        return;
    search->is_found = true;
    CheckedInstruction error_step = *step;
    error_step.check = (RowCheckResult){ROW_CHECK_WRONG_RETURN, abi->return_address, false};
    search->visit(search->context, &error_step);
}

static bool has_outermost_row(const UnwindPlan *plan)
{
    vec_each (row, &plan->rows)
        if (row->kind == ROW_OUTERMOST)
            return true;
    return false;
}

void visit_false_outermost(TableCheck *check, CheckVisitor *visit, void *context)
{
    const FrameAnalysis *analysis = check->analysis;
    if (analysis->budget < 0 || !has_outermost_row(check->plan))
        return;
    ReturnSearch search = {check, .visited = bitmap_new(analysis->block_info.count), .visit = visit,
                           .context = context};
    for (; search.block < analysis->block_info.count && !search.is_found; search.block++)
        if (analysis->block_info.items[search.block].state != NO_STATE)
            table_check_replay_block(check, search.block, check_instruction, &search);
    bitmap_free(&search.visited);
    vec_free(&search.pending);
}
