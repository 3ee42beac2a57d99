#include "table_check_internal.h"

TableCheck *table_check_new(void)
{
    return mem_alloc(1, sizeof(TableCheck));
}

void table_check_free(TableCheck *check)
{
    vec_free(&check->block_results);
    vec_free(&check->side_results);
    vec_free(&check->verified_frames);
    free(check);
}

/* See origin_is_trusted. A verified table agrees with every origin. */
static void compare_origins(TableCheck *check)
{
    FrameAnalysis *analysis = check->analysis;
    vec_each (origin, &analysis->origins) {
        if (origin->kind == ORIGIN_PROVEN || origin->kind == ORIGIN_RESUMPTION)
            continue;
        /* An .ARM.exidx entry describes no instruction before the first call. */
        const RowCheckKind kind =
            check->is_verified ||
                    (check->plan->is_valid_only_at_calls && origin->kind == ORIGIN_ENTRY)
                ? ROW_CHECK_OK
                : table_check_first_row(check, origin->block,
                                        analysis->block_info.items[origin->block].state);
        origin->matches_row |= kind == ROW_CHECK_OK;
        origin->contradicts_row |= kind != ROW_CHECK_OK && check->plan->has_table;
        /* An inferred cleanup can balance a return from any entry state. */
        origin->is_doubted = origin->contradicts_row && analysis->has_inferred_cleanup;
    }
}

bool table_check_run(TableCheck *check, FrameAnalysis *analysis, const UnwindPlan *plan)
{
    assert(plan->abi && plan->rows.count && vec_last(&plan->rows)->start == UINT32_MAX);
    check->analysis = analysis;
    check->plan = plan;
    check->argument_registers = analysis->context.convention.argument_registers;
    check->row_hint = 0;
    check->ambiguity = (UndecidedPoint){};
    vec_reserve(&check->block_results, analysis->block_info.count);
    vec_reserve(&check->verified_frames, plan->rows.count);

    table_check_all_blocks(check);
    if (check->results & ROW_CHECK_BIT(ROW_CHECK_WRONG_SAVE)) {
        const RegisterSet arguments = find_argument_registers(analysis);
        check->argument_registers |= arguments;
        if (arguments)
            table_check_all_blocks(check);
    }
    check->is_verified &= !(check->results & UNVERIFIED_MASK);
    if (analysis->budget >= 0)
        compare_origins(check);
    if (check->results & ERROR_MASK)
        check->ambiguity = find_ambiguity(check);
    return check->is_verified;
}

bool table_check_is_verified(const TableCheck *check)
{
    return check->is_verified;
}

size_t table_check_count_mismatches(const TableCheck *check)
{
    size_t count = 0;
    for (size_t i = 0; check->results & ERROR_MASK && i < check->analysis->block_info.count; i++)
        count += (check->block_results.items[i] & ERROR_MASK) != 0;
    vec_each (results, &check->side_results)
        count += (*results & ERROR_MASK) != 0;
    return count;
}

bool table_check_describes_dropped_path(const TableCheck *check)
{
    return check->ambiguity.reason == UNDECIDED_STACK_MISMATCH;
}

typedef struct {
    CheckVisitor *visit;
    void *context;
} ErrorFilter;

static void filter_error(void *context, const CheckedInstruction *step)
{
    const ErrorFilter *filter = context;
    if (step->check.kind > ROW_CHECK_UNDECIDED)
        filter->visit(filter->context, step);
}

void table_check_visit_errors(TableCheck *check, CheckVisitor *visit, void *context)
{
    FrameAnalysis *analysis = check->analysis;
    ErrorFilter filter = {visit, context};
    if (check->results & ERROR_MASK && check->ambiguity.reason == UNDECIDED_NONE) {
        for (uint32_t block = 0; block < analysis->block_info.count; block++)
            if (check->block_results.items[block] & ERROR_MASK &&
                block_is_proven(analysis, &analysis->block_info.items[block]))
                table_check_replay_block(check, block, filter_error, &filter);
        for (size_t i = 0; i < check->side_results.count; i++) {
            const SideEntry *entry = &analysis->side_entries.items[i];
            if (check->side_results.items[i] & ERROR_MASK && entry->is_feasible &&
                origin_is_trusted(&analysis->origins.items[entry->origin]))
                table_check_side_entry(check, entry, filter_error, &filter);
        }
    }
    visit_false_outermost(check, visit, context);
}
