#include "step.h"

static UnwindValue load_word(Process *process, uint64_t address)
{
    return process_load_value(process, address, process->abi->word_size);
}

static UnwindValue add_offset(UnwindValue result, int64_t offset)
{
    result.value += (uint64_t)offset;
    return result;
}

static UnwindValue compute_cfa(Process *process, const Registers *registers, const CfiRow *row)
{
    if (row->cfa.kind == CFI_VAL_EXPRESSION)
        return process_evaluate_expression(process, registers, row->cfa.expression, nullptr);
    if (row->cfa.kind != CFI_REGISTER)
        return (UnwindValue){UNWIND_ERROR_MALFORMED_CFI, 0};
    const UnwindValue base = process_get_register(process, registers, row->cfa.reg);
    /* After a heuristic step the stack pointer may be unknown. The frame pointer addresses the slot
     * of the caller's frame pointer, and the row gives that slot's offset from the CFA. */
    const CfiRule saved = cfi_get_rule(row, process->abi->frame_pointer);
    if (base.error && row->cfa.reg == process->abi->stack_pointer && saved.kind == CFI_OFFSET) {
        UnwindValue record = process_get_register(process, registers, process->abi->frame_pointer);
        record.value += (uint64_t)process->abi->record_offset - (uint64_t)saved.offset;
        return record;
    }
    return add_offset(base, row->cfa.offset);
}

static UnwindValue recover_register(Process *process, const Registers *registers, const CfiRow *row,
                                    uint64_t column, uint64_t cfa)
{
    const CfiRule rule = cfi_get_rule(row, column);
    switch (rule.kind) {
    case CFI_UNDEFINED:
        return (UnwindValue){UNWIND_ERROR_UNKNOWN_REGISTER, 0};
    case CFI_OFFSET:
        return load_word(process, cfa + (uint64_t)rule.offset);
    case CFI_VAL_OFFSET:
        return (UnwindValue){UNWIND_ERROR_NONE, cfa + (uint64_t)rule.offset};
    case CFI_REGISTER:
        return process_get_register(process, registers, rule.reg);
    case CFI_VAL_EXPRESSION:
        return process_evaluate_expression(process, registers, rule.expression, &cfa);
    case CFI_EXPRESSION: {
        const UnwindValue address =
            process_evaluate_expression(process, registers, rule.expression, &cfa);
        return address.error ? address : load_word(process, address.value);
    }
    default:
        if (column == process->abi->stack_pointer)
            return (UnwindValue){UNWIND_ERROR_NONE, cfa - process->abi->cfa_sp_offset};
        return register_is_known(registers, column)
                   ? (UnwindValue){UNWIND_ERROR_NONE, registers->values[column]}
                   : (UnwindValue){UNWIND_ERROR_UNKNOWN_REGISTER, 0};
    }
}

/* A call overwrites the link register, so the caller's own return address is not there. */
void step_finish_return(const Process *process, UnwindStep *step, uint64_t return_address)
{
    step->caller.pc = return_address & process->target->code_address_mask;
    if (process_has_link_register(process) && step->origin != FOUND_IN_SIGNAL_CONTEXT)
        register_invalidate(&step->caller, process->abi->link_register);
}

UnwindStep step_by_cfi(Process *process, const Registers *registers, const Fde *fde,
                       uint64_t address)
{
    const CfiRow *row = process_find_row(process, fde, address);
    if (!row)
        return (UnwindStep){.error = UNWIND_ERROR_MALFORMED_CFI};
    if (cfi_get_rule(row, fde->cie->return_column).kind == CFI_UNDEFINED)
        return (UnwindStep){.is_outermost = true};
    const UnwindValue cfa = compute_cfa(process, registers, row);
    const UnwindValue pc =
        cfa.error ? cfa
                  : recover_register(process, registers, row, fde->cie->return_column, cfa.value);
    UnwindStep step = {.error = pc.error,
                       .origin =
                           fde->cie->is_signal_frame ? FOUND_IN_SIGNAL_CONTEXT : FOUND_BY_CFI};
    for (unsigned column = 0; column < TARGET_REGISTER_COUNT && !step.error; column++) {
        const UnwindValue value = recover_register(process, registers, row, column, cfa.value);
        if (!value.error)
            register_set(&step.caller, column, value.value);
    }
    step.has_stack_pointer_rule = cfi_get_rule(row, process->abi->stack_pointer).kind != CFI_UNSET;
    step_finish_return(process, &step, pc.value);
    return step;
}

bool have_same_caller(const Process *process, const UnwindStep *a, const UnwindStep *b)
{
    const unsigned stack_pointer = process->abi->stack_pointer;
    return !a->error && !b->error && a->caller.pc == b->caller.pc &&
           a->caller.values[stack_pointer] == b->caller.values[stack_pointer];
}

bool have_register_conflict(const Registers *a, const Registers *b)
{
    for (unsigned column = 0; column < TARGET_REGISTER_COUNT; column++)
        if (register_is_known(b, column) && register_is_known(a, column) &&
            a->values[column] != b->values[column])
            return true;
    return false;
}

static bool matches_pattern(Process *process, uint64_t address, const CodePattern *pattern)
{
    uint64_t code;
    if (!process_read_uint(process, address + (uint64_t)pattern->offset, pattern->size, &code))
        return false;
    const Arch *arch = process->target->arch;
    if (process->target->big_endian &&
        (arch->has_little_endian_code || arch->little_endian_code_flag))
        code = __builtin_bswap64(code) >> (64 - 8 * pattern->size);
    return (code & pattern->mask) == pattern->value;
}

/* Returns the signal frame layout of the trampoline at `pc`, or null if there is no trampoline. */
static const SignalFrame *find_signal_frame(Process *process, uint64_t pc)
{
    vec_each (frame, &process->abi->signal_frames) {
        bool is_match = true;
        vec_each (pattern, &frame->trampoline)
            is_match = is_match && matches_pattern(process, pc, pattern);
        if (is_match)
            return frame;
    }
    return nullptr;
}

bool is_signal_trampoline(Process *process, uint64_t pc)
{
    return find_signal_frame(process, pc) != nullptr;
}

UnwindStep step_out_of_signal(Process *process, const Registers *registers)
{
    const SignalFrame *frame = find_signal_frame(process, registers->pc);
    if (!frame)
        return (UnwindStep){.error = UNWIND_ERROR_UNREADABLE};
    const SavedRegisters *saved = &frame->context;
    const UnwindValue stack_pointer =
        process_get_register(process, registers, process->abi->stack_pointer);
    UnwindStep step = {.error = stack_pointer.error, .origin = FOUND_IN_SIGNAL_CONTEXT};
    for (uint64_t i = 0; i < saved->count && !step.error; i++) {
        const UnwindValue word =
            load_word(process, stack_pointer.value + saved->offset + i * process->abi->word_size);
        step.error = word.error;
        register_restore(&step.caller, saved->columns[i], word.value);
    }
    return step;
}

bool is_after_call(Process *process, uint64_t pc)
{
    if (!process_is_code(process, pc - 1))
        return false;
    vec_each (pattern, &process->abi->call_patterns)
        if (matches_pattern(process, pc, pattern))
            return true;
    return false;
}

UnwindStep step_by_return_slot(Process *process, const Registers *registers)
{
    const unsigned stack_pointer = process->abi->stack_pointer;
    UnwindStep step = {.origin = GUESSED_FROM_RETURN_SLOT, .caller = *registers};
    UnwindValue pc;
    if (process_has_link_register(process)) {
        pc = process_get_register(process, registers, process->abi->link_register);
    } else {
        pc = load_word(process, registers->values[stack_pointer]);
        step.caller.values[stack_pointer] += process->abi->word_size;
    }
    step_finish_return(process, &step, pc.value);
    step.error = pc.error;
    if (!step.error && !is_after_call(process, step.caller.pc) &&
        !is_signal_trampoline(process, step.caller.pc))
        step.error = UNWIND_ERROR_INVALID_RETURN;
    return step;
}

UnwindStep step_by_frame_pointer(Process *process, const Registers *registers)
{
    const CoreAbi *abi = process->abi;
    const uint64_t word = abi->word_size;
    const uint64_t record = registers->values[abi->frame_pointer] + (uint64_t)abi->record_offset;
    const UnwindValue saved = load_word(process, record);
    const UnwindValue pc = load_word(process, abi->back_chain_return_offset
                                                  ? saved.value + abi->back_chain_return_offset
                                                  : record + word);
    UnwindStep step = {.origin = GUESSED_FROM_FRAME_POINTER, .caller = *registers};
    register_set(&step.caller, abi->stack_pointer, record + 2 * word);
    if (!abi->record_ends_frame)
        register_invalidate(&step.caller, abi->stack_pointer);
    register_set(&step.caller, abi->frame_pointer, saved.value);
    step_finish_return(process, &step, pc.value);
    if (!register_is_known(registers, abi->frame_pointer) || record % word != 0 ||
        record < registers->values[abi->stack_pointer] || saved.error || pc.error ||
        !process_is_code(process, step.caller.pc - 1))
        step.error = UNWIND_ERROR_INVALID_RETURN;
    return step;
}
