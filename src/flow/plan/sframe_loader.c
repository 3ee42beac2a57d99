/* Builds an UnwindPlan from .sframe. */
#include "loaders.h"
#include "synthetic_rules.h"

#include "flow/disassembly.h"
#include "model/unwind_tables.h"

static void add_save(UnwindPlan *plan, Row *draft, Register reg, SframeRule rule)
{
    if (rule.base == SFRAME_UNCHANGED)
        return;
    RowRule save;
    if (rule.base == SFRAME_FROM_CFA)
        save = (RowRule){rule.is_in_memory ? ROW_RULE_AT_CFA : ROW_RULE_CFA_PLUS, reg, NO_REGISTER,
                         rule.offset};
    else if (rule.is_in_memory)
        save = rule_make_at_register(plan, reg, rule.column, rule.offset);
    else if (rule.offset)
        save = rule_make_register_plus(plan, reg, rule.column, rule.offset);
    else
        save = (RowRule){ROW_RULE_REGISTER, reg, abi_find_register(plan->abi, rule.column), 0};
    plan_add_save(plan, draft, save);
}

static void add_row(UnwindPlan *plan, const SframeFunction *function, const SframeRow *sframe_row,
                    uint32_t start)
{
    const Abi *abi = plan->abi;
    Row draft = plan_draft_row(plan, sframe_row->is_outermost ? ROW_OUTERMOST : ROW_FRAME);
    draft.is_signal_frame = function->is_signal_frame;
    plan->has_signal_frame |= draft.is_signal_frame;
    draft.ra_is_signed = sframe_row->ra_is_signed;
    if (sframe_row->ra_is_signed)
        draft.signing = function->signs_with_b_key ? SIGNING_KEY_B : SIGNING_KEY_A;
    add_save(plan, &draft, abi->return_address, sframe_row->return_address);
    if (plan->preserved & REGISTER_BIT(abi->frame_pointer))
        add_save(plan, &draft, abi->frame_pointer, sframe_row->frame_pointer);
    /* A stack tracer recovers no other register. */
    for (RegisterSet remaining = plan->preserved & abi->callee_saved &
                                 ~REGISTER_BIT(abi->frame_pointer) &
                                 ~REGISTER_BIT(abi->return_address);
         remaining; remaining &= remaining - 1)
        plan_add_save(
            plan, &draft,
            (RowRule){ROW_RULE_UNDEFINED, (Register)__builtin_ctzll(remaining), NO_REGISTER, 0});

    const SframeRule cfa = sframe_row->cfa;
    plan_add_row(plan, &draft, start,
                 sframe_row->is_outermost ? (RowRule){ROW_RULE_NONE, NO_REGISTER, NO_REGISTER, 0}
                 : cfa.is_in_memory ? rule_make_indirect_cfa(plan, cfa.column, cfa.offset, 0)
                                    : (RowRule){ROW_RULE_REGISTER, NO_REGISTER,
                                                abi_find_register(abi, cfa.column), cfa.offset});
}

/* Adds the rows that overlap `requested`, a subrange of the repetition block at address `block`. */
static void add_block(UnwindPlan *plan, const Region *region, const SframeEntry *entry,
                      uint64_t block, Range requested)
{
    const SframeRow *sframe_rows = entry->sframe->table.rows.items + entry->function->first_row;
    const size_t count = entry->function->row_count;
    for (uint64_t offset = requested.start - block; offset < requested.end - block;) {
        const size_t after = find_upper_bound(sframe_rows, count, sizeof *sframe_rows,
                                              offsetof(SframeRow, start), offset);
        if (after)
            add_row(plan, entry->function, &sframe_rows[after - 1],
                    region_get_offset(region, block + offset));
        else
            plan_add_gap(plan, region_get_offset(region, block + offset));
        offset = after < count ? sframe_rows[after].start : UINT64_MAX;
    }
}

static void add_entry(UnwindPlan *plan, PlanLoader *loader, const Region *region,
                      const SframeEntry *entry)
{
    const FrameSection *section = &entry->sframe->section;
    const Range code = range_intersect(entry->code, region->code);
    plan_add_entry(plan, (UnwindEntry){.code = entry->code,
                                       .position = {section->name, entry->function->offset},
                                       .address_size = section->address_size,
                                       .big_endian = section->big_endian});
    const uint64_t step =
        entry->function->block_size ? entry->function->block_size : range_get_size(entry->code);
    assert(step > 0); /* the model lists no empty entry */
    for (Range block = range_from_size(code.start - (code.start - entry->code.start) % step, step);
         block.start < code.end; block = range_from_size(block.end, step))
        add_block(plan, region, entry, block.start, range_intersect(block, code));
    if (code.end < region->code.end)
        plan_add_gap(plan, region_get_offset(region, code.end));

    /* Only .eh_frame has the LSDA with the landing pads. */
    const Fde *fde = unwind_find_fde(loader->model->unwind, FRAME_EH, entry->code.start);
    if (fde && fde->code.start == entry->code.start)
        plan_add_call_sites(plan, loader, fde);
}

bool plan_load_sframe(PlanLoader *loader, const Region *region, UnwindPlan *plan)
{
    const Unwind *unwind = loader->model->unwind;
    const SframeEntry *entry = unwind_find_next_sframe(unwind, region->code.start);
    if (!entry || entry->code.start >= region->code.end ||
        range_get_size(region->code) > DISASSEMBLY_MAX_BYTES)
        return false;
    plan_begin(plan, loader->abi, loader->convention);
    arena_deinit(&plan->synthetic_expressions);
    for (; entry <= vec_last(&unwind->sframe_entries) && entry->code.start < region->code.end;
         entry++)
        add_entry(plan, loader, region, entry);
    plan_end(plan);
    return true;
}
