#include "flow/plan_loader.h"

#include "base/sort.h"

static const uint8_t rule_kinds[] = {
    [CFI_UNSET] = ROW_RULE_NONE,
    [CFI_SAME_VALUE] = ROW_RULE_NONE,
    [CFI_UNDEFINED] = ROW_RULE_UNDEFINED,
    [CFI_OFFSET] = ROW_RULE_AT_CFA,
    [CFI_VAL_OFFSET] = ROW_RULE_CFA_PLUS,
    [CFI_REGISTER] = ROW_RULE_REGISTER,
    [CFI_EXPRESSION] = ROW_RULE_AT_EXPRESSION,
    [CFI_VAL_EXPRESSION] = ROW_RULE_EXPRESSION,
};

/* An offset that does not fit becomes INT32_MIN or INT32_MAX, which no state matches. */
static inline RowRule convert_rule(UnwindPlan *plan, const CfiRule *rule, Register saved_register)
{
    RowRule result = {rule_kinds[rule->kind], saved_register, NO_REGISTER, (int32_t)rule->offset};
    if (row_rule_is_expression(result))
        result.offset = plan_add_expression(plan, rule->expression);
    else if (result.offset != rule->offset)
        result.offset = rule->offset < 0 ? INT32_MIN : INT32_MAX;
    if (rule->kind == CFI_REGISTER)
        result.base = abi_find_register(plan->abi, rule->reg);
    return result;
}

/* The CIE may name any column for the return address. With no rule, that register holds it. */
static CfiRule get_return_address_rule(const Abi *abi, const Fde *fde, const CfiRow *cfi_row)
{
    const uint64_t column = fde->cie->return_column;
    const CfiRule rule = cfi_get_rule(cfi_row, column);
    if ((rule.kind == CFI_UNSET || rule.kind == CFI_SAME_VALUE) &&
        column != abi->registers[abi->return_address].column)
        return (CfiRule){.kind = CFI_REGISTER, .reg = (uint32_t)column};
    return rule;
}

static inline void add_save(UnwindPlan *plan, const CfiRule *rule, Register saved_register,
                            Row *draft)
{
    if (rule->kind != CFI_UNSET && rule->kind != CFI_SAME_VALUE)
        plan_add_save(plan, draft, convert_rule(plan, rule, saved_register));
}

/* Only the save slots of scratch registers are checked. They must follow the other saves. */
static void add_scratch_saves(UnwindPlan *plan, const Fde *fde, const CfiRow *cfi_row, Row *draft)
{
    if (__builtin_popcountll(cfi_row->with_rule.words[0]) +
            __builtin_popcountll(cfi_row->with_rule.words[1]) ==
        draft->save_count)
        return;
    for (uint64_t remaining = cfi_row->with_rule.words[0]; remaining; remaining &= remaining - 1) {
        const unsigned column = (unsigned)__builtin_ctzll(remaining);
        const Register reg = abi_find_register(plan->abi, column);
        if (cfi_row->registers[column].kind != CFI_OFFSET || column == fde->cie->return_column ||
            !(abi_get_scratch_registers(plan->abi) & REGISTER_BIT(reg)))
            continue;
        const RowRule save = convert_rule(plan, &cfi_row->registers[column], reg);
        vec_push(&plan->saves, save);
        draft->scratch_save_count++;
        plan->described_scratch |= REGISTER_BIT(reg);
    }
}

/* Where the CFA is not the caller's stack pointer, as on s390x, any function may save that. */
static bool is_ordinary_save(const Abi *abi, const CfiRule *sp_rule)
{
    return abi_get_caller_sp_offset(abi) != 0 &&
           (sp_rule->kind == CFI_OFFSET ||
            (sp_rule->kind == CFI_REGISTER && !abi->is_address_column(sp_rule->reg)));
}

static void draft_saves(UnwindPlan *plan, const Fde *fde, const CfiRow *cfi_row, Row *row)
{
    const Abi *abi = plan->abi;
    const CfiRule return_rule = get_return_address_rule(abi, fde, cfi_row);
    const CfiRule *sp_rule = &cfi_row->registers[abi->registers[abi->stack_pointer].column];
    const bool has_sign_rule =
        abi->signing_column && cfi_row->registers[abi->signing_column].kind != CFI_UNSET;
    *row = plan_draft_row(plan, return_rule.kind == CFI_UNDEFINED ? ROW_OUTERMOST
                                : has_sign_rule                   ? ROW_OPAQUE
                                                                  : ROW_FRAME);
    const bool has_stack_rule =
        sp_rule->kind != CFI_UNSET && sp_rule->kind != CFI_SAME_VALUE &&
        !(sp_rule->kind == CFI_VAL_OFFSET && sp_rule->offset == abi_get_caller_sp_offset(abi));
    row->switches_stack = has_stack_rule && !is_ordinary_save(abi, sp_rule);

    add_save(plan, &return_rule, abi->return_address, row);
    for (RegisterSet remaining = plan->preserved & abi->callee_saved; remaining;
         remaining &= remaining - 1) {
        const Register reg = (Register)__builtin_ctzll(remaining);
        add_save(plan, &cfi_row->registers[abi->registers[reg].column], reg, row);
    }
    if (has_stack_rule)
        add_save(plan, sp_rule, abi->stack_pointer, row);
    else if (abi_get_caller_sp_offset(abi) != 0 &&
             sp_rule->kind != CFI_VAL_OFFSET) /* libgcc leaves the stack pointer unchanged */
        plan_add_save(plan, row,
                      (RowRule){ROW_RULE_REGISTER, abi->stack_pointer, abi->stack_pointer, 0});
    add_scratch_saves(plan, fde, cfi_row, row);
    row->is_signal_frame = fde->cie->is_signal_frame;
    plan->has_signal_frame |= row->is_signal_frame;
}

/* Assemblers record the signing key only in .eh_frame: a debugger strips the PAC and needs no key.
 */
static uint8_t get_signing_flags(const Cie *cie, const CfiRow *cfi_row)
{
    const unsigned key = cie->section->kind != FRAME_EH ? 0
                         : cie->signs_with_key_b        ? SIGNING_KEY_B
                                                        : SIGNING_KEY_A;
    return (uint8_t)(key | (cfi_row->ra_state == CFI_RA_SIGNED_WITH_PC ? SIGNING_WITH_PC : 0));
}

static uint32_t get_clamped_offset(Range code, uint64_t address)
{
    return (uint32_t)(address > code.start ? address - code.start : 0);
}

static void set_argument_size(ExceptionEdges *edges, uint64_t address, int32_t size)
{
    if (size != (edges->argument_sizes.count ? vec_last(&edges->argument_sizes)->size : 0))
        vec_push(&edges->argument_sizes, {address, size});
}

static void add_fde_rows(UnwindPlan *plan, CfiReader *reader, const Fde *fde, Range code)
{
    plan_add_entry(plan, (UnwindEntry){fde->code, fde_get_position(fde), fde->cie->address_size,
                                       fde->cie->section->big_endian});
    const CfiRow *cfi_row = &reader->row;
    Row draft = plan_draft_row(plan, ROW_OPAQUE);
    uint64_t end = fde->code.start;
    for (cfi_start_fde(reader, fde); end < code.end && cfi_next_row(reader);) {
        if (end == fde->code.start || cfi_row->changed.words[0] || cfi_row->changed.words[1])
            draft_saves(plan, fde, cfi_row, &draft);
        Row *row = plan_add_row(plan, &draft, get_clamped_offset(code, end),
                                convert_rule(plan, &cfi_row->cfa, NO_REGISTER));
        set_argument_size(&plan->exception_edges, end, (int32_t)cfi_row->args_size);
        row->ra_is_signed = cfi_row->ra_state != CFI_RA_NOT_SIGNED;
        row->signing = row->ra_is_signed ? get_signing_flags(fde->cie, cfi_row) : 0;
        end = cfi_row->code.end;
    }
    if (end < code.end)
        plan_add_gap(plan, get_clamped_offset(code, end));
}

void plan_add_call_sites(UnwindPlan *plan, PlanLoader *loader, const Fde *fde)
{
    if (!fde->lsda)
        return;
    unwind_read_call_sites(loader->model->unwind, fde, &loader->call_sites);
    vec_each (call_site, &loader->call_sites)
        if (call_site->landing_pad)
            vec_push(&plan->exception_edges.call_sites, *call_site);
}

const Producer *cfi_get_producer(const Model *model, const Region *region, FrameKind kind)
{
    const Producer *producer = function_get_producer(&region->functions[0]);
    return producer ? producer
                    : producer_get_without_unit(model->binary->image, kind == FRAME_DEBUG);
}

static CallingConvention get_convention(const Producer *producer, const Abi *abi)
{
    CallingConvention convention = {
        .saves_no_registers = producer_has_trait(producer, TRAIT_NO_CALLEE_SAVES),
        .saves_fp_below_sp = producer_has_trait(producer, TRAIT_SAVES_FP_BELOW_SP),
        .guards_literal_pools = producer_has_trait(producer, TRAIT_GUARDS_LITERAL_POOLS),
    };
    if (producer_has_trait(producer, TRAIT_GROWS_STACK))
        convention.link_copies = REGISTER_BIT(abi_find_register(abi, producer->link_copy_column));
    for (Register reg = 0; producer->argument_register && reg < SCRATCH_REGISTER; reg++)
        if (abi->registers[reg].name &&
            strcmp(abi->registers[reg].name, producer->argument_register) == 0)
            convention.argument_registers = REGISTER_BIT(reg);
    return convention;
}

void plan_loader_select_region(PlanLoader *loader, const Region *region)
{
    const Model *model = loader->model;
    const bool is_in_eh_frame = !function_get_producer(region->functions) &&
                                unwind_find_fde(model->unwind, FRAME_EH, region->code.start);
    const Producer *producer =
        cfi_get_producer(model, region, is_in_eh_frame ? FRAME_EH : FRAME_DEBUG);
    if (producer != loader->producer)
        loader->convention = get_convention(producer, loader->abi);
    loader->producer = producer;
}

bool plan_load_cfi(PlanLoader *loader, const Region *region, FrameKind kind, UnwindPlan *plan)
{
    const Model *model = loader->model;
    const Fdes *fdes = unwind_get_fdes(model->unwind, kind);
    const Range code = region->code;
    /* An FDE that starts in an earlier region is in another section, or is disputed. */
    size_t index = vec_lower_bound(fdes, code.start, code.start);
    if (index > 0 && range_contains(fdes->items[index - 1].code, code.start) &&
        (region->functions == model->functions.items ||
         region->functions[-1].code.start < fdes->items[index - 1].code.start))
        index--;
    if (index == fdes->count || fdes->items[index].code.start >= code.end)
        return false;

    loader->reader.emulates_libgcc = kind == FRAME_EH;
    plan_begin(plan, loader->abi, loader->convention);
    for (uint64_t end = 0; index < fdes->count && fdes->items[index].code.start < code.end;
         index++) {
        const Fde *fde = &fdes->items[index];
        if (fde->code.start < end || unwind_fde_has_overlap(model->unwind, fde))
            continue;
        add_fde_rows(plan, &loader->reader, fde, code);
        plan_add_call_sites(plan, loader, unwind_get_handler_fde(model->unwind, fde));
        end = fde->code.end;
    }
    plan_end(plan);
    return true;
}

void plan_loader_deinit(PlanLoader *loader)
{
    vec_free(&loader->call_sites);
    cfi_deinit(&loader->reader);
}
