/* Checks the rows of a table against the states of blocks and side entries. */
#include "table_check_internal.h"

/* The rows are checked for a side entry along this many blocks. */
constexpr unsigned MAX_SIDE_PATH_BLOCKS = 8;

static const RowCheckResult row_is_correct = {ROW_CHECK_OK, NO_REGISTER, false};

/* Returns the registers that `row` reads, and that StateSummary.frame_id does not determine. */
static RegisterSet get_non_frame_dependencies(const Row *row, const Abi *abi)
{
    return row->dependencies &
           ~(STACK_BIT | REGISTER_BIT(abi->stack_pointer) | REGISTER_BIT(abi->frame_pointer));
}

static RowCheckResult verify_instruction(TableCheck *check, uint32_t block,
                                         const Instruction *instruction, const ProgramPoint *point)
{
    const AbstractState *state = &check->analysis->state;
    const bool is_call = instruction->flow == FLOW_CALL;
    CheckedInstruction step = {instruction, state, point, row_verify(state, point, is_call)};
    if (step.check.kind != ROW_CHECK_OK)
        step.check.kind = classify_lost_base(check, block, &step);
    else if (is_call && row_check_loses_register(step.check))
        step.check = verify_escaped_frame_pointer(check->analysis->disassembly, &step);
    if (is_call && point->row->may_need_scratch)
        return verify_scratch_inputs(check->analysis->disassembly, &step);
    return step.check;
}

/* Checks `index` from analysis->state, and returns the set of results. `visit` may be null. */
[[gnu::always_inline]] static inline unsigned check_block(TableCheck *check, uint32_t index,
                                                          CheckVisitor *visit, void *context)
{
    FrameAnalysis *analysis = check->analysis;
    const UnwindPlan *plan = check->plan;
    const BasicBlock *block = &analysis->cfg.blocks.items[index];
    AbstractState *state = &analysis->state;
    const Row *row = &plan->rows.items[find_block_row(check, block)], *verified_row = nullptr;
    /* Of `verified_row`. If it has lost a register, it does not apply to calls. */
    RowCheckResult verified_result = row_is_correct;
    unsigned results = 0;
    analysis_enter_block(analysis, block);
    /* From here on, `dirty` tells what has changed since the last check. */
    analysis_invalidate_state_id(analysis);

    const Instruction *last = block_get_last(block, analysis->disassembly);
    for (const Instruction *instruction = block_get_first(block, analysis->disassembly);
         instruction <= last; instruction++) {
        if (!visit && row == verified_row && !(state->dirty & row->dependencies))
            instruction =
                skip_irrelevant_instructions(analysis, instruction, last + 1, row[1].start);
        if (instruction > last)
            break;
        if (instruction->flow == FLOW_PADDING)
            continue;
        const bool is_call = instruction->flow == FLOW_CALL;
        while ((is_call ? instruction_get_end(instruction) - 1 : instruction->offset) >=
               row[1].start)
            row++;
        if (is_call)
            state_enter_call(state, &analysis->context);

        const ProgramPoint point = {plan, row,
                                    analysis->disassembly->code.address + instruction->offset,
                                    check->argument_registers};
        RowCheckResult result = verified_result;
        if (row != verified_row || state->dirty & row->dependencies ||
            (is_call && result.reg != NO_REGISTER)) {
            result = verified_result = verify_instruction(check, index, instruction, &point);
            const bool is_reusable = result.kind == ROW_CHECK_OK &&
                                     (result.reg == NO_REGISTER || !plan->is_valid_only_at_calls);
            /* Other rows may read the PC, or depend on the callee. */
            verified_row = is_reusable && !row->may_need_scratch ? row : nullptr;
            state->dirty = 0;
            if (verified_row && result.reg == NO_REGISTER &&
                !(get_non_frame_dependencies(row, plan->abi) & ~state->summary.unmodified))
                check->verified_frames.items[row - plan->rows.items] = state->summary.frame_id;
            if (plan->is_valid_only_at_calls && !is_call && row->kind != ROW_OPAQUE)
                result = row_is_correct;
            results |= ROW_CHECK_BIT(result.kind) |
                       (row_check_loses_register(result) ? LOSES_REGISTER_BIT : 0);
        }
        if (visit)
            visit(context, &(CheckedInstruction){instruction, state, &point, result});
        if (visit || instruction < last)
            analysis_execute(analysis, instruction);
    }
    check->row_hint = (uint32_t)(row - plan->rows.items);
    return results;
}

static unsigned visit_block(TableCheck *check, uint32_t block, CheckVisitor *visit, void *context)
{
    return check_block(check, block, visit, context);
}

void table_check_replay_block(TableCheck *check, uint32_t block, CheckVisitor *visit, void *context)
{
    analysis_load_state(check->analysis, check->analysis->block_info.items[block].state);
    visit_block(check, block, visit, context);
}

static void ignore_step(void *, const CheckedInstruction *)
{
}

RowCheckKind table_check_first_row(TableCheck *check, uint32_t index, StateId state)
{
    FrameAnalysis *analysis = check->analysis;
    const BasicBlock *block = &analysis->cfg.blocks.items[index];
    const uint32_t row = plan_find_first_declared_row(
        check->plan,
        find_block_row(check, block->is_padding && block->fallthrough != NO_BLOCK
                                  ? &analysis->cfg.blocks.items[block->fallthrough]
                                  : block),
        block->offset);
    analysis_load_state(analysis, state);
    const ProgramPoint point = {check->plan, &check->plan->rows.items[row],
                                analysis->disassembly->code.address + block->offset,
                                check->argument_registers};
    return row_verify(&analysis->state, &point, false).kind;
}

unsigned table_check_side_entry(TableCheck *check, const SideEntry *entry, CheckVisitor *visit,
                                void *context)
{
    FrameAnalysis *analysis = check->analysis;
    const RowCheckKind first = table_check_first_row(check, entry->block, entry->state);
    if (!check->plan->is_valid_only_at_calls && (first == ROW_CHECK_OK || !entry->is_feasible))
        return ROW_CHECK_BIT(first);
    unsigned results = 0;
    uint32_t index = entry->block;
    for (unsigned count = 0; count < MAX_SIDE_PATH_BLOCKS && index != NO_BLOCK; count++) {
        const BasicBlock *block = &analysis->cfg.blocks.items[index];
        results |= visit_block(check, index, visit, context);
        index = block->fallthrough != NO_BLOCK ? block->fallthrough : block->target;
        if (block_get_last(block, analysis->disassembly)->flow == FLOW_CALL ||
            analysis->side_entries.count > analysis->block_info.count / MAX_SIDE_PATH_BLOCKS + 64)
            break;
    }
    return results;
}

/* A row, and the frames for which it is known to be correct. */
typedef struct {
    uint32_t start, end;
    uint32_t frame_id;
    RegisterSet unmodified; /* the registers that must hold their entry value */
} VerifiedRow;

static VerifiedRow get_verified_row(TableCheck *check, uint32_t offset)
{
    const uint32_t index = check->row_hint = plan_find_row(check->plan, offset, check->row_hint);
    const Row *row = &check->plan->rows.items[index];
    return (VerifiedRow){row->start, row[1].start, check->verified_frames.items[index],
                         get_non_frame_dependencies(row, check->plan->abi)};
}

static inline bool covers_block(VerifiedRow row, const BlockInfo *info, Range offsets)
{
    return info->frame_id == row.frame_id && row.frame_id && offsets.start >= row.start &&
           offsets.end <= row.end && !(row.unmodified & ~info->unmodified);
}

/* Most blocks keep the frame of their predecessor, and its row. */
static bool is_already_verified(TableCheck *check, VerifiedRow *row, const BasicBlock *block,
                                const BlockInfo *info)
{
    if (!info->frame_id)
        return false;
    const Range offsets = {block->offset, block->end_offset};
    if (covers_block(*row, info, offsets))
        return true;
    *row = get_verified_row(check, block->offset);
    return covers_block(*row, info, offsets);
}

void table_check_all_blocks(TableCheck *check)
{
    FrameAnalysis *analysis = check->analysis;
    const uint32_t block_count = (uint32_t)analysis->block_info.count;
    const BasicBlock *const blocks = analysis->cfg.blocks.items;
    const BlockInfo *const infos = analysis->block_info.items;
    memset(check->verified_frames.items, 0, check->plan->rows.count * sizeof(uint32_t));
    memset(check->block_results.items, 0, block_count);
    check->results = 0;
    check->is_verified = analysis->budget >= 0;
    check->has_conditional_epilogue = false;
    VerifiedRow row = {};
    for (uint32_t index = 0; index < block_count && analysis->budget >= 0; index++) {
        const BlockInfo *info = &infos[index];
        if (info->has_stack_mismatch || info->exit == EXIT_UNKNOWN_JUMP ||
            info->exit == EXIT_INVALID)
            check->is_verified = false;
        if (info->has_conditional_epilogue)
            check->has_conditional_epilogue = true;
        if (blocks[index].is_padding)
            continue;
        if (info->state == NO_STATE) {
            check->is_verified = false;
        } else if (!is_already_verified(check, &row, &blocks[index], info)) {
            analysis_load_state(analysis, info->state);
            check->results |= check->block_results.items[index] =
                (uint8_t)check_block(check, index, nullptr, nullptr);
        }
    }
    check->side_results.count = 0;
    for (size_t i = 0; analysis->budget >= 0 && i < analysis->side_entries.count; i++) {
        const unsigned results =
            table_check_side_entry(check, &analysis->side_entries.items[i], ignore_step, nullptr);
        vec_push(&check->side_results, (uint8_t)results);
        check->results |= results;
    }
}
