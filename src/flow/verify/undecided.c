#include "flow/undecided.h"

#include "table_check_internal.h"

typedef struct {
    const Disassembly *disassembly;
    UndecidedPoint *undecided;
} UndecidedSearch;

void undecided_merge(UndecidedPoint *best, UndecidedPoint other)
{
    if (other.reason != UNDECIDED_NONE &&
        (best->reason == UNDECIDED_NONE || other.reason < best->reason ||
         (other.reason == best->reason && other.code.start < best->code.start)))
        *best = other;
}

static void add_undecided(const UndecidedSearch *search, const Instruction *instruction,
                          UndecidedReason reason, Register reg)
{
    const Disassembly *disassembly = search->disassembly;
    const Range code =
        range_from_size(disassembly->code.address + instruction->offset, instruction->size);
    const Function *function = region_find_function(disassembly->region, code.start);
    undecided_merge(&search->undecided[function - disassembly->region->functions],
                    (UndecidedPoint){code, reason, reg});
}

static UndecidedReason classify_opaque_row(const Row *row)
{
    if (row->is_signal_frame)
        return UNDECIDED_SIGNAL_FRAME;
    return row->entry == NO_UNWIND_ENTRY ? UNDECIDED_NO_ROW : UNDECIDED_UNSUPPORTED_RULE;
}

static UndecidedReason classify_undecided_row(RowCheckResult check, const Row *row)
{
    if (row->kind == ROW_OPAQUE)
        return classify_opaque_row(row);
    if (check.depends_on_callee)
        return UNDECIDED_CALLEE;
    if (row->switches_stack)
        return UNDECIDED_STACK_SWITCH;
    if (check.reg != NO_REGISTER)
        return UNDECIDED_SAVE;
    return row->cfa.kind == ROW_RULE_EXPRESSION ? UNDECIDED_CFA_EXPRESSION : UNDECIDED_CFA_REGISTER;
}

/* A PC thunk overwrites the register on purpose: it is the result. */
static bool is_in_pc_thunk(const Disassembly *disassembly, const CheckedInstruction *step)
{
    const Abi *abi = step->point->plan->abi;
    const Program *program = disassembly->program;
    const Function *function = region_find_function(disassembly->region, step->point->address);
    const Code code = program->get_code(program->context, function->code);
    return abi->read_pc_thunk && abi->read_pc_thunk(&code) == step->check.reg;
}

/* The few bytes before an FDE that starts late have no row to verify; fde-partial reports them. */
static bool precedes_first_row(const Disassembly *disassembly, const ProgramPoint *point)
{
    const Function *function = region_find_function(disassembly->region, point->address);
    const uint32_t start = disassembly_get_offset(disassembly, function->code.start);
    const uint32_t row = (uint32_t)(point->row - point->plan->rows.items);
    return point->row->start <= start &&
           plan_find_first_declared_row(point->plan, row, start) != row &&
           point->row[1].start - start < range_get_size(function->code);
}

static void check_instruction(void *context, const CheckedInstruction *step)
{
    const Disassembly *disassembly = ((const UndecidedSearch *)context)->disassembly;
    const RowCheckResult check = step->check;
    if (step->instruction->flow == FLOW_INVALID) {
        add_undecided(context, step->instruction, UNDECIDED_UNDECODABLE, NO_REGISTER);
    } else if (check.kind == ROW_CHECK_UNDECIDED && !precedes_first_row(disassembly, step->point)) {
        const UndecidedReason kind = classify_undecided_row(check, step->point->row);
        add_undecided(context, step->instruction, kind,
                      kind == UNDECIDED_CFA_REGISTER ? step->point->row->cfa.base : check.reg);
    } else if (row_check_loses_register(check) && !is_in_pc_thunk(disassembly, step)) {
        add_undecided(context, step->instruction, UNDECIDED_LOST_REGISTER, check.reg);
    }
}

static void check_epilogue(const FrameAnalysis *analysis, const BasicBlock *block,
                           const UndecidedSearch *search)
{
    const Instruction *first = &analysis->disassembly->instructions.items[block->first_instruction];
    for (const Instruction *current = first; current < first + block->instruction_count; current++)
        if (is_conditional_epilogue(current))
            add_undecided(search, current, UNDECIDED_CONDITIONAL_EXIT, NO_REGISTER);
}

/* Whether the point that is already known takes precedence over a lost register in `block`. */
static bool precedes_lost_register(const UndecidedSearch *search, const BasicBlock *block)
{
    const UndecidedPoint *known = search->undecided;
    return search->disassembly->region->function_count == 1 && known->reason != UNDECIDED_NONE &&
           (known->reason < UNDECIDED_LOST_REGISTER ||
            (known->reason == UNDECIDED_LOST_REGISTER &&
             known->code.start <= search->disassembly->code.address + block->offset));
}

static void check_block(TableCheck *check, uint32_t index, UndecidedSearch *search)
{
    const FrameAnalysis *analysis = check->analysis;
    const BasicBlock *block = &analysis->cfg.blocks.items[index];
    const BlockInfo *info = &analysis->block_info.items[index];
    const Instruction *first = block_get_first(block, analysis->disassembly);
    const unsigned results = check->block_results.items[index];
    if (info->has_stack_mismatch)
        add_undecided(search, first, UNDECIDED_STACK_MISMATCH, NO_REGISTER);
    if (info->has_conditional_epilogue && !check->plan->is_valid_only_at_calls)
        check_epilogue(analysis, block, search);
    if (block->is_padding)
        return;
    if (info->exit == EXIT_UNKNOWN_JUMP)
        add_undecided(search, block_get_last(block, analysis->disassembly),
                      UNDECIDED_UNKNOWN_TARGETS, NO_REGISTER);

    if (analysis->budget < 0) {
        add_undecided(search, first, UNDECIDED_TOO_COMPLEX, NO_REGISTER);
    } else if (info->state == NO_STATE ||
               (results & UNVERIFIED_MASK && !block_is_proven(analysis, info))) {
        const Row *row = table_check_get_block_row(check, index);
        /* An outermost row is correct for any predecessor. */
        if (row->kind != ROW_OUTERMOST)
            add_undecided(search, first,
                          row->kind == ROW_OPAQUE ? classify_opaque_row(row)
                          : row->switches_stack   ? UNDECIDED_STACK_SWITCH
                                                  : UNDECIDED_NO_PREDECESSOR,
                          NO_REGISTER);
    } else if (results & ROW_CHECK_BIT(ROW_CHECK_UNDECIDED) || info->exit == EXIT_INVALID ||
               (results & LOSES_REGISTER_BIT && !precedes_lost_register(search, block))) {
        table_check_replay_block(check, index, check_instruction, search);
    }
}

void table_check_find_undecided(TableCheck *check, UndecidedPoint *undecided)
{
    const FrameAnalysis *analysis = check->analysis;
    const Disassembly *disassembly = analysis->disassembly;
    const Region *region = disassembly->region;
    UndecidedSearch search = {disassembly, undecided};
    const bool has_undecided_block = !check->is_verified || check->has_conditional_epilogue ||
                                     check->results & LOSES_REGISTER_BIT;
    for (uint32_t block = 0; has_undecided_block && block < analysis->block_info.count; block++)
        check_block(check, block, &search);
    for (size_t i = 0; i < check->side_results.count; i++) {
        const BasicBlock *block =
            &analysis->cfg.blocks.items[analysis->side_entries.items[i].block];
        if (check->side_results.items[i] & UNVERIFIED_MASK)
            add_undecided(&search, block_get_first(block, disassembly), UNDECIDED_STACK_MISMATCH,
                          NO_REGISTER);
    }
    for (size_t i = 0; i < region->function_count; i++) {
        const Range code = region->functions[i].code;
        if (cfg_find_block(&analysis->cfg, disassembly, code.start) == NO_BLOCK)
            undecided_merge(&undecided[i], (UndecidedPoint){code, UNDECIDED_NO_CODE, NO_REGISTER});
        /* The errors of all the region's functions are withheld. */
        if (check->ambiguity.reason != UNDECIDED_NONE)
            undecided_merge(&undecided[i],
                            range_contains(code, check->ambiguity.code.start)
                                ? check->ambiguity
                                : (UndecidedPoint){code, check->ambiguity.reason, NO_REGISTER});
    }
}
