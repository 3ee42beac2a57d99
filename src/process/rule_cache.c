#include "rule_cache.h"

#include "base/hash.h"

constexpr int INDEX_BITS = 15;

RuleCacheEntry *rule_cache_new(void)
{
    return mem_alloc((size_t)1 << INDEX_BITS, sizeof(RuleCacheEntry));
}

RuleCacheEntry *rule_cache_get_entry(Process *process, uint64_t pc, bool is_return_address)
{
    const ModuleMapping *mapping =
        process->rule_cache ? modules_find_mapping(process->modules, pc - is_return_address)
                            : nullptr;
    if (!mapping)
        return nullptr;
    const uint64_t address = pc - is_return_address - mapping->bias;
    const uint64_t key = (address * 2 + is_return_address) ^ (uint64_t)mapping->module_index << 40;
    RuleCacheEntry *entry = &process->rule_cache[hash_to_index(key, INDEX_BITS)];
    if (!entry->is_used || entry->address != address ||
        entry->module_index != mapping->module_index ||
        entry->is_return_address != is_return_address)
        *entry = (RuleCacheEntry){.address = address,
                                  .module_index = mapping->module_index,
                                  .is_used = true,
                                  .is_return_address = is_return_address};
    return entry;
}

static bool add_register_rule(StepRule *rule, unsigned column, bool is_saved, int64_t offset)
{
    if (rule->register_count == MAX_REGISTER_RULES || offset != (int32_t)offset)
        return false;
    rule->registers[rule->register_count++] =
        (RegisterRule){(uint8_t)column, is_saved, (int32_t)offset};
    return true;
}

static bool keeps_value(CfiRule rule)
{
    return rule.kind == CFI_UNSET || rule.kind == CFI_SAME_VALUE;
}

bool step_rule_from_cfi(Process *process, const Fde *fde, uint64_t address, StepRule *rule)
{
    const CfiRow *row = process_find_row(process, fde, address);
    const uint64_t return_column = fde->cie->return_column;
    if (!row || row->cfa.kind != CFI_REGISTER || row->cfa.reg >= TARGET_REGISTER_COUNT ||
        row->cfa.offset != (int32_t)row->cfa.offset || return_column >= TARGET_REGISTER_COUNT)
        return false;
    const CfiRule link = cfi_get_rule(row, return_column);
    *rule = (StepRule){.cfa_column = (uint8_t)row->cfa.reg,
                       .cfa_offset = (int32_t)row->cfa.offset,
                       .stack_pointer_offset = -process->abi->cfa_sp_offset,
                       .return_column = (uint8_t)return_column,
                       .is_return_saved = link.kind == CFI_OFFSET,
                       .return_offset = (int32_t)link.offset};
    for (unsigned column = 0; column < TARGET_REGISTER_COUNT; column++) {
        const CfiRule source = cfi_get_rule(row, column);
        if (keeps_value(source))
            continue;
        if ((source.kind != CFI_OFFSET && source.kind != CFI_UNDEFINED) ||
            !add_register_rule(rule, column, source.kind == CFI_OFFSET, source.offset))
            return false;
    }
    return true;
}

/* Returns a register that has a known offset from the CFA and survives calls, or NO_REGISTER. */
static Register find_frame_base(const AbstractState *state, const Abi *abi)
{
    if (state_get_register(state, abi->stack_pointer).base == VALUE_BASE_CFA)
        return abi->stack_pointer;
    for (RegisterSet remaining = abi->callee_saved; remaining; remaining &= remaining - 1)
        if (state_get_register(state, (Register)__builtin_ctzll(remaining)).base == VALUE_BASE_CFA)
            return (Register)__builtin_ctzll(remaining);
    return NO_REGISTER;
}

static bool has_entry_value(const AbstractState *state, Register reg, const Abi *abi)
{
    return value_is_entry(state_get_register(state, reg), reg, abi);
}

/* Returns a slot at a known offset from the CFA that holds the entry value of `reg`, or null. */
static const StackSlot *find_fixed_save(const AbstractState *state, Register reg, const Abi *abi)
{
    const StackSlot *slot = state_find_save(state, reg, abi);
    return slot && slot->address.base == VALUE_BASE_CFA ? slot : nullptr;
}

bool step_rule_from_state(const Process *process, const AbstractState *state, StepRule *rule)
{
    const Abi *abi = process->target->arch->abi;
    const Register base = find_frame_base(state, abi);
    const bool is_in_link_register =
        process_has_link_register(process) && has_entry_value(state, abi->return_address, abi);
    const StackSlot *link = find_fixed_save(state, abi->return_address, abi);
    if (base == NO_REGISTER || (!link && !is_in_link_register))
        return false;
    *rule = (StepRule){.cfa_column = (uint8_t)abi->registers[base].column,
                       .stack_pointer_offset = abi_get_caller_sp_offset(abi),
                       .return_column = process->abi->link_register,
                       .is_return_saved = !is_in_link_register,
                       .return_offset = link ? link->address.offset : 0};
    if (ckd_sub(&rule->cfa_offset, 0, state_get_register(state, base).offset))
        return false;
    for (RegisterSet remaining = abi->callee_saved; remaining; remaining &= remaining - 1) {
        const Register reg = (Register)__builtin_ctzll(remaining);
        const unsigned column = abi->registers[reg].column;
        if (column >= TARGET_REGISTER_COUNT || has_entry_value(state, reg, abi))
            continue;
        const StackSlot *slot = find_fixed_save(state, reg, abi);
        if (!add_register_rule(rule, column, slot != nullptr, slot ? slot->address.offset : 0))
            return false;
    }
    return true;
}

static bool read_slot(Process *process, uint64_t cfa, int32_t offset, uint64_t *value)
{
    return target_read_uint(process->target, cfa + (uint64_t)offset, process->abi->word_size,
                            value);
}

bool step_rule_apply(Process *process, const Registers *registers, const StepRule *rule,
                     UnwindStep *step)
{
    if (!register_is_known(registers, rule->cfa_column))
        return false;
    const uint64_t cfa = registers->values[rule->cfa_column] + (uint64_t)rule->cfa_offset;
    uint64_t pc;
    if (rule->is_return_saved) {
        if (!read_slot(process, cfa, rule->return_offset, &pc))
            return false;
    } else if (register_is_known(registers, rule->return_column)) {
        pc = registers->values[rule->return_column];
    } else {
        return false;
    }
    step->caller = *registers;
    for (unsigned i = 0; i < rule->register_count; i++) {
        const RegisterRule *entry = &rule->registers[i];
        step->caller.known[entry->column] = entry->is_saved;
        if (entry->is_saved &&
            !read_slot(process, cfa, entry->offset, &step->caller.values[entry->column]))
            return false;
    }
    register_set(&step->caller, process->abi->stack_pointer,
                 cfa + (uint64_t)rule->stack_pointer_offset);
    step_finish_return(process, step, pc);
    return true;
}
