#include "flow/unwind_plan.h"

Register abi_find_register(const Abi *abi, uint64_t column)
{
    if (column < SCRATCH_REGISTER && abi->registers[column].name &&
        abi->registers[column].column == column)
        return (Register)column;
    for (size_t reg = 0; reg < COUNT_OF(abi->registers); reg++)
        if (abi->registers[reg].name && abi->registers[reg].column == column)
            return (Register)reg;
    return NO_REGISTER;
}

void plan_add_gap(UnwindPlan *plan, uint32_t start)
{
    static const Row gap = {.entry = NO_UNWIND_ENTRY, .kind = ROW_OPAQUE};
    plan_append_row(plan, &gap, start);
}

void plan_add_signal_frame(UnwindPlan *plan, uint32_t start)
{
    plan_add_gap(plan, start);
    vec_last(&plan->rows)->is_signal_frame = plan->has_signal_frame = true;
}

void plan_begin(UnwindPlan *plan, const Abi *abi, CallingConvention convention)
{
    plan->abi = abi;
    plan->has_table = true;
    plan->is_valid_only_at_calls = false;
    plan->has_signal_frame = false;
    plan->rows.count = plan->saves.count = plan->expressions.count = 0;
    plan->entries.count = 0;
    plan->exception_edges.call_sites.count = plan->exception_edges.argument_sizes.count = 0;
    plan->described_scratch = 0;
    plan->preserved = convention_get_preserved(convention, abi);
    plan_add_gap(plan, 0);
}

void plan_add_entry(UnwindPlan *plan, UnwindEntry entry)
{
    vec_push(&plan->entries, entry);
}

int32_t plan_add_expression(UnwindPlan *plan, Bytes expression)
{
    vec_push(&plan->expressions, expression);
    return (int32_t)plan->expressions.count - 1;
}

void plan_end(UnwindPlan *plan)
{
    plan_add_gap(plan, UINT32_MAX);
}

void plan_build_empty(UnwindPlan *plan, const Abi *abi, CallingConvention convention)
{
    plan_begin(plan, abi, convention);
    plan->has_table = false;
    plan_end(plan);
}

void plan_deinit(UnwindPlan *plan)
{
    vec_free(&plan->rows);
    vec_free(&plan->saves);
    vec_free(&plan->expressions);
    arena_deinit(&plan->synthetic_expressions);
    vec_free(&plan->exception_edges.call_sites);
    vec_free(&plan->exception_edges.argument_sizes);
    vec_free(&plan->entries);
}

uint32_t plan_find_first_declared_row(const UnwindPlan *plan, uint32_t row, uint32_t offset)
{
    constexpr uint32_t MAX_ENTRY_START_OFFSET = 16;
    const Row *gap = &plan->rows.items[row];
    const bool is_late = gap->entry == NO_UNWIND_ENTRY && !gap->is_signal_frame &&
                         gap[1].entry != NO_UNWIND_ENTRY &&
                         gap[1].start - offset <= MAX_ENTRY_START_OFFSET;
    return row + is_late;
}
