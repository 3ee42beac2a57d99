/* Builds an UnwindPlan from .ARM.exidx. Each entry is one row, valid at every call in its function.
 */
#include "loaders.h"
#include "synthetic_rules.h"

#include "model/exidx.h"

static void add_save(UnwindPlan *plan, Row *draft, Register reg, const EhabiFrame *frame,
                     unsigned number)
{
    if (!(frame->saved >> number & 1))
        return;
    const EhabiAddress slot = frame->slots[number];
    const int64_t distance = (int64_t)slot.offset - frame->cfa.offset;
    plan_add_save(plan, draft,
                  !frame->loads_cfa && slot.base == frame->cfa.base && distance == (int32_t)distance
                      ? (RowRule){ROW_RULE_AT_CFA, reg, NO_REGISTER, (int32_t)distance}
                      : rule_make_at_register(plan, reg, slot.base, slot.offset));
}

/* Returns EHABI_REGISTER_COUNT if EHABI unwind instructions cannot encode `reg`. */
static unsigned get_ehabi_register_number(const RegisterInfo *reg)
{
    if (reg->column < EHABI_D0 && reg->name[0] != 'd')
        return reg->column;
    unsigned number = EHABI_D0;
    while (number < EHABI_REGISTER_COUNT && strcmp(reg->name, ehabi_get_register_name(number)) != 0)
        number++;
    return number;
}

static void add_row(UnwindPlan *plan, const EhabiFrame *frame, uint32_t start)
{
    const Abi *abi = plan->abi;
    const bool pops_pc = frame->saved >> EHABI_PC & 1;
    if (pops_pc && frame->saved >> EHABI_SP & 1) { /* only the kernel stores both */
        plan_add_signal_frame(plan, start);
        return;
    }
    Row draft = plan_draft_row(plan, frame->outcome == EHABI_UNWINDS ? ROW_FRAME : ROW_OPAQUE);
    add_save(plan, &draft, abi->return_address, frame, pops_pc ? EHABI_PC : EHABI_LR);
    for (RegisterSet remaining = plan->preserved & abi->callee_saved; remaining;
         remaining &= remaining - 1) {
        const Register reg = (Register)__builtin_ctzll(remaining);
        const unsigned number = get_ehabi_register_number(&abi->registers[reg]);
        if (number < EHABI_REGISTER_COUNT)
            add_save(plan, &draft, reg, frame, number);
    }
    const EhabiAddress cfa = frame->cfa;
    plan_add_row(plan, &draft, start,
                 frame->loads_cfa
                     ? rule_make_indirect_cfa(plan, cfa.base, cfa.offset, frame->cfa_addend)
                     : (RowRule){ROW_RULE_REGISTER, NO_REGISTER, abi_find_register(abi, cfa.base),
                                 cfa.offset});
}

static void add_entry(UnwindPlan *plan, PlanLoader *loader, const Region *region,
                      const ExidxEntry *entry)
{
    const Unwind *unwind = loader->model->unwind;
    const uint32_t start = region_get_offset(region, entry->start);
    if (!exidx_has_instructions(entry)) {
        plan_add_gap(plan, start);
        return;
    }
    plan_add_entry(plan, (UnwindEntry){.code = unwind_get_exidx_range(unwind, entry),
                                       .position = entry->position,
                                       .address_size = sizeof(uint32_t),
                                       .big_endian = entry->content.program.big_endian});
    const EhabiFrame frame = ehabi_execute_program(entry->content.program);
    add_row(plan, &frame, start);
    const Fde *handler = unwind_find_extab_handler(unwind, entry);
    if (handler)
        plan_add_call_sites(plan, loader, handler);
}

bool plan_load_exidx(PlanLoader *loader, const Region *region, UnwindPlan *plan)
{
    const ExidxEntries *entries = &loader->model->unwind->exidx;
    const ExidxEntry *entry = nullptr;
    for (size_t i = 0; entries->count && !entry && i < region->function_count; i++)
        entry = model_find_exidx_entry(loader->model, &region->functions[i]);
    if (!entry)
        return false;
    plan_begin(plan, loader->abi, loader->convention);
    arena_deinit(&plan->synthetic_expressions);
    plan->is_valid_only_at_calls = true;
    for (; entry <= vec_last(entries) && entry->start < region->code.end; entry++)
        add_entry(plan, loader, region, entry);
    plan_end(plan);
    return true;
}
