/* Unwinds a frame by its .ARM.exidx entry, which is valid only after the prologue. */
#include "step.h"

#include "model/unwind_tables.h"

static UnwindValue evaluate_address(Process *process, const Registers *registers,
                                    EhabiAddress address)
{
    UnwindValue result = process_get_register(process, registers, address.base);
    result.value = (uint32_t)(result.value + (uint64_t)address.offset);
    return result;
}

static UnwindValue load_word(Process *process, const Registers *registers, EhabiAddress address)
{
    const UnwindValue slot_address = evaluate_address(process, registers, address);
    return slot_address.error ? slot_address
                              : process_load_value(process, slot_address.value, sizeof(uint32_t));
}

UnwindStep step_by_exidx(Process *process, const Registers *registers, const Unwind *unwind,
                         uint64_t address)
{
    const ExidxEntry *entry = unwind_find_exidx_entry(unwind, address);
    if (!entry || !exidx_has_instructions(entry))
        return (UnwindStep){.error = UNWIND_ERROR_NO_FDE};
    const EhabiFrame frame = ehabi_execute_program(entry->content.program);
    const unsigned link = frame.saved >> EHABI_PC & 1 ? EHABI_PC : EHABI_LR;
    if (frame.outcome != EHABI_UNWINDS || !(frame.saved >> link & 1))
        return (UnwindStep){.error = UNWIND_ERROR_NO_FDE};

    const UnwindValue pc = load_word(process, registers, frame.slots[link]);
    const UnwindValue cfa = frame.loads_cfa ? load_word(process, registers, frame.cfa)
                                            : evaluate_address(process, registers, frame.cfa);
    UnwindStep step = {
        .error = pc.error ? pc.error : cfa.error, .origin = FOUND_BY_CFI, .caller = *registers};
    for (unsigned reg = 0; reg < EHABI_SP; reg++) {
        if (!(frame.saved >> reg & 1))
            continue;
        const UnwindValue saved = load_word(process, registers, frame.slots[reg]);
        if (saved.error)
            register_invalidate(&step.caller, reg);
        else
            register_set(&step.caller, reg, saved.value);
    }
    register_set(&step.caller, EHABI_SP,
                 cfa.value + (uint64_t)(frame.loads_cfa ? frame.cfa_addend : 0));
    step_finish_return(process, &step, pc.value);
    return step;
}
