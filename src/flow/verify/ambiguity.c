/* Finds where the code allows other states than the derived ones, so that a mismatch proves
 * nothing. */
#include "base/bitmap.h"
#include "flow/summaries.h"
#include "table_check_internal.h"

static Range get_instruction_range(const Disassembly *disassembly, const Instruction *instruction)
{
    return range_from_size(disassembly->code.address + instruction->offset, instruction->size);
}

/* Whether the table says that the frame changes across `call`, and the callee's code cannot tell.
 * It may pop its arguments, or never return. */
static bool may_change_frame(const TableCheck *check, const Instruction *call, bool may_grow,
                             bool is_validated)
{
    const Disassembly *disassembly = check->analysis->disassembly;
    const Instruction *next = call;
    while (next < vec_last(&disassembly->instructions) && next[1].flow == FLOW_PADDING)
        next++;
    const Row *before = plan_get_row_at(check->plan, call->offset),
              *after = plan_get_row_at(check->plan, instruction_get_end(next));
    const int32_t popped_bytes = before->cfa.base == check->plan->abi->stack_pointer
                                     ? analysis_get_popped_bytes(check->analysis, call)
                                     : 0;
    const int64_t growth = (int64_t)after->cfa.offset + popped_bytes - before->cfa.offset;
    /* A return validates only the sum of the inferred byte counts, not which call pops them. */
    if (is_validated && !(check->analysis->has_inferred_cleanup && growth < 0))
        return false;
    return after->kind == ROW_FRAME &&
           (after->cfa.base != before->cfa.base || after->has_rule != before->has_rule ||
            growth < 0 || (growth > 0 && (may_grow || growth <= popped_bytes))) &&
           callee_get_return(disassembly, call).kind == RETURN_UNKNOWN;
}

typedef struct {
    const TableCheck *check;
    uint32_t block;
    bool may_grow;
    Bitmap is_validated; /* for each block; see find_validated_blocks */
    const Instruction *call;
} UncertainCallSearch;

static void test_call(void *context, const CheckedInstruction *step)
{
    UncertainCallSearch *search = context;
    const TableCheck *check = search->check;
    const BasicBlock *block = &check->analysis->cfg.blocks.items[search->block];
    const uint32_t next = step->instruction < block_get_last(block, check->analysis->disassembly)
                              ? search->block
                              : block->fallthrough;
    if (!search->call && step->instruction->flow == FLOW_CALL &&
        step->check.kind <= ROW_CHECK_UNDECIDED && next != NO_BLOCK &&
        check->block_results.items[next] & ERROR_MASK &&
        may_change_frame(check, step->instruction, search->may_grow,
                         !search->may_grow && bitmap_has(&search->is_validated, search->block)))
        search->call = step->instruction;
}

/* A balanced return validates the byte counts on the paths to it, unless the code reloads its stack
 * pointer. A few backward passes find nearly all such blocks. */
static Bitmap find_validated_blocks(const FrameAnalysis *analysis)
{
    constexpr unsigned PASS_COUNT = 4;
    const BlockInfo *infos = analysis->block_info.items;
    Bitmap is_validated = bitmap_new(analysis->block_info.count);
    for (unsigned pass = 0; pass < PASS_COUNT && !analysis->context.stack_sources; pass++) {
        for (uint32_t index = (uint32_t)analysis->block_info.count; index-- > 0;) {
            const BasicBlock *block = &analysis->cfg.blocks.items[index];
            const bool ends_in_call =
                block_get_last(block, analysis->disassembly)->flow == FLOW_CALL;
            const uint32_t successors[] = {block->fallthrough,
                                           ends_in_call ? NO_BLOCK : block->target};
            bool reaches_return = infos[index].exit == EXIT_BALANCED;
            for (size_t i = 0; i < COUNT_OF(successors); i++) {
                const uint32_t next = successors[i];
                reaches_return |= next != NO_BLOCK && bitmap_has(&is_validated, next) &&
                                  !infos[next].has_stack_mismatch &&
                                  !infos[next].has_varying_depth &&
                                  !(ends_in_call && infos[next].has_dropped_edge);
            }
            if (reaches_return)
                bitmap_add(&is_validated, index);
        }
    }
    return is_validated;
}

/* Returns the first call with a correct row that may change the frame, and returns to a block with
 * an error. */
static const Instruction *find_uncertain_call(TableCheck *check, bool may_grow)
{
    UncertainCallSearch search = {.check = check,
                                  .may_grow = may_grow,
                                  .is_validated = find_validated_blocks(check->analysis)};
    for (; !search.call && search.block < check->analysis->block_info.count; search.block++)
        if (check->analysis->block_info.items[search.block].state != NO_STATE)
            table_check_replay_block(check, search.block, test_call, &search);
    bitmap_free(&search.is_validated);
    return search.call;
}

UndecidedPoint find_ambiguity(TableCheck *check)
{
    const FrameAnalysis *analysis = check->analysis;
    const Disassembly *disassembly = analysis->disassembly;
    /* Of two paths with different stack depths, the table describes the one that was dropped. */
    for (size_t i = 0; i < check->side_results.count; i++) {
        const SideEntry *entry = &analysis->side_entries.items[i];
        if (!entry->is_feasible && !(check->side_results.items[i] & ERROR_MASK) &&
            analysis->block_info.items[entry->block].has_stack_mismatch &&
            check->block_results.items[entry->block] & ERROR_MASK)
            return (UndecidedPoint){
                get_instruction_range(
                    disassembly,
                    block_get_first(&analysis->cfg.blocks.items[entry->block], disassembly)),
                UNDECIDED_STACK_MISMATCH, NO_REGISTER};
    }

    bool has_unproven_exit = false, has_unbalanced_join = false;
    vec_each (info, &analysis->block_info) {
        /* Hand-written code may have dead instructions after a call that never returns. */
        has_unbalanced_join |= info->has_stack_mismatch && !disassembly->is_compiled;
        has_unproven_exit |= info->exit == EXIT_UNBALANCED || info->exit == EXIT_UNKNOWN_JUMP;
        /* A table whose extent was misjudged leads into the middle of instructions. The return
         * of an inlined subroutine is always unbalanced. */
        if (disassembly->jump_tables.count &&
            ((info->exit == EXIT_UNBALANCED && !analysis->input.inlines_subroutines) ||
             info->exit == EXIT_INVALID))
            return (UndecidedPoint){
                range_from_size(
                    disassembly->code.address + disassembly->jump_tables.items[0].jump_offset, 1),
                UNDECIDED_UNKNOWN_TARGETS, NO_REGISTER};
    }
    const Instruction *call =
        has_unproven_exit || has_unbalanced_join || check->plan->abi->callee_cleanup_alignment
            ? find_uncertain_call(check, has_unproven_exit)
            : nullptr;
    return call ? (UndecidedPoint){get_instruction_range(disassembly, call),
                                   UNDECIDED_UNKNOWN_CALLEE, NO_REGISTER}
                : (UndecidedPoint){};
}
