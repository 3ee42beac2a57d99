/* Chooses between unwind tables, code analysis and heuristics, and records where a debugger fails.
 */
#include "unwinder.h"

#include "base/sort.h"
#include "rule_cache.h"
#include "start_code.h"
#include "toolchain/routines.h"

constexpr int MAX_START_CODE_SIZE = 128;

void stack_record_cfi_error(Stack *stack, UnwindError error)
{
    assert(error != UNWIND_ERROR_NONE && stack->frames.count > 0);
    if (stack->cfi_error == UNWIND_ERROR_NONE) {
        stack->cfi_error = error;
        stack->cfi_error_frame = stack->frames.count - 1;
    }
}

void unwinder_record_unrecovered_error(ThreadUnwinder *unwinder, UnwindError error)
{
    Stack *stack = unwinder->stack;
    if (error == UNWIND_ERROR_UNKNOWN_REGISTER && stack->has_partial_registers)
        error = UNWIND_ERROR_NOT_STOPPED;
    stack_record_cfi_error(stack, error);
    if (stack->unrecovered_error == UNWIND_ERROR_NONE) {
        stack->unrecovered_error = error;
        stack->unrecovered_frame = stack->frames.count - 1;
    }
}

/* The start of the last function symbol at or before the address, or 0. */
static uint64_t find_symbol_start(const Layout *layout, uint64_t address)
{
    const size_t after = vec_upper_bound(&layout->functions, address, address);
    return after ? layout->functions.items[after - 1].address : 0;
}

/* Whether `address` is in the process entry code, for a C library that gives it no FDE. */
static bool is_start_code(const Process *process, const ModuleMapping *module_mapping,
                          const ModuleTables *tables, uint64_t address)
{
    const uint64_t entry = tables->model.layout.binary->image->entry;
    const bool has_process_entry =
        process->modules->list.items[module_mapping->module_index].kind == MODULE_EXECUTABLE ||
        range_contains(module_mapping->memory, process->target->auxv.interpreter);
    return has_process_entry && address - entry < MAX_START_CODE_SIZE &&
           find_symbol_start(&tables->model.layout, address) <= entry &&
           !unwind_find_fde(tables->model.unwind, FRAME_EH, entry);
}

/* Whether a function with one of the flags in `role` starts at `address`. */
static bool is_routine_start(const ModuleTables *tables, uint64_t address, unsigned role)
{
    const SymbolAliases aliases = layout_find_aliases(&tables->model.layout, address);
    return aliases.count && routine_has_role(aliases.items[0].name, role);
}

/* Whether the function that contains `address` is always the outermost frame. */
static bool is_in_stack_root(const ModuleTables *tables, uint64_t address)
{
    const Symbol *symbol = layout_find_enclosing_function(&tables->model.layout, address);
    return symbol && routine_has_role(symbol->name, ROLE_STACK_ROOT | ROLE_CONTEXT_START);
}

/* After a call has returned, the link register points into the function itself. */
static bool is_same_function(Process *process, uint64_t a, uint64_t b)
{
    const ModuleMapping *module_mapping = modules_find_mapping(process->modules, a);
    const ModuleTables *tables = process_get_tables(process, module_mapping);
    if (!tables)
        return target_find_segment(process->target, a) == target_find_segment(process->target, b);
    return range_contains(module_mapping->memory, b) &&
           find_symbol_start(&tables->model.layout, a - module_mapping->bias) ==
               find_symbol_start(&tables->model.layout, b - module_mapping->bias);
}

static UnwindStep step_by_heuristics(Process *process, const StackFrame *frame,
                                     const Registers *registers)
{
    const UnwindStep by_pointer = step_by_frame_pointer(process, registers);
    if (frame->is_return_address)
        return by_pointer;
    /* The innermost function may not have set up a frame. */
    const UnwindStep by_slot = step_by_return_slot(process, registers);
    const bool is_stale = process_has_link_register(process) && !by_pointer.error &&
                          (by_slot.caller.pc == by_pointer.caller.pc ||
                           is_same_function(process, frame->pc, by_slot.caller.pc - 1));
    return by_slot.error || is_stale ? by_pointer : by_slot;
}

/* Whether the kernel or a runtime uses `address` as a return address without a call before it. */
static bool is_synthetic_return_address(Process *process, const ModuleTables *tables,
                                        uint64_t address)
{
    const Fde *before = module_tables_find_fde(tables, address - 1),
              *here = module_tables_find_fde(tables, address);
    if (here && here->code.start == address && !layout_find_symbol(&tables->model.layout, address))
        return true; /* it may be the start of a context, whose name was stripped */
    if (is_routine_start(tables, address, ROLE_CONTEXT_START | ROLE_SIGNAL_RETURN) ||
        is_in_stack_root(tables, address - 1))
        return true;
    return before && (before->cie->is_signal_frame ||
                      step_by_cfi(process, &(Registers){}, before, address - 1).is_outermost);
}

/* Only code of a module must have a call before `pc`: generated code may push an address and jump.
 */
static bool lacks_call(Process *process, uint64_t pc)
{
    if (is_after_call(process, pc))
        return false;
    const ModuleMapping *module_mapping = modules_find_mapping(process->modules, pc - 1);
    const ModuleTables *tables = process_get_tables(process, module_mapping);
    return tables && tables->analysis_cache && process->abi->call_patterns.count &&
           process->modules->list.items[module_mapping->module_index].kind != MODULE_JIT &&
           !is_synthetic_return_address(process, tables, pc - module_mapping->bias);
}

static bool can_return_to(Process *process, const UnwindStep *step)
{
    const uint64_t pc = step->caller.pc;
    if (step->origin == FOUND_IN_SIGNAL_CONTEXT)
        return true;
    RuleCacheEntry *entry = rule_cache_get_entry(process, pc, true);
    if (entry && entry->is_valid_return)
        return true;
    const bool is_code = process_is_code(process, pc - 1);
    if (is_code && step->has_stack_pointer_rule)
        return true;
    const bool is_valid =
        (is_code && !lacks_call(process, pc)) || is_signal_trampoline(process, pc);
    if (entry)
        entry->is_valid_return = is_valid;
    return is_valid;
}

UnwindError unwinder_validate_return(const ThreadUnwinder *unwinder, const UnwindStep *step)
{
    if (can_return_to(unwinder->process, step))
        return UNWIND_ERROR_NONE;
    return unwinder->is_return_verified ? UNWIND_ERROR_OVERWRITTEN : UNWIND_ERROR_INVALID_RETURN;
}

static bool is_plausible_step(Process *process, const UnwindStep *step)
{
    return !step->error && !step->is_outermost && can_return_to(process, step);
}

/* Emulation knows less than data-flow analysis, so its return address must follow a call. */
static UnwindStep emulate_to_return(const ThreadUnwinder *unwinder)
{
    Process *process = unwinder->process;
    const bool is_in_call = vec_last(&unwinder->stack->frames)->is_return_address;
    UnwindStep step = step_by_emulation(process, &unwinder->registers, is_in_call);
    if (!step.error && !is_after_call(process, step.caller.pc) &&
        !is_signal_trampoline(process, step.caller.pc))
        step.error = UNWIND_ERROR_INVALID_RETURN;
    return step;
}

static UnwindStep step_by_code(const ThreadUnwinder *unwinder, const FrameStateInfo *facts)
{
    return facts->confidence == STATE_UNREACHED
               ? emulate_to_return(unwinder)
               : step_by_state(unwinder->process, &unwinder->registers, &facts->state);
}

/* Frames with a row */

/* For a row that yields the same caller as code analysis, which may be a coincidence. */
static RowVerification classify_matching_row(RowCheckKind check_result)
{
    if (check_result == ROW_CHECK_UNKNOWN_BASE)
        return ROW_VERIFICATION_UNDECIDED;
    return check_result > ROW_CHECK_UNKNOWN_BASE ? ROW_VERIFICATION_FAILED
                                                 : ROW_VERIFICATION_PASSED;
}

/* The caller's stack may lie below this one, as a goroutine's does when it has called C. */
static UnwindStep step_across_stack_switch(ThreadUnwinder *unwinder, UnwindStep by_table)
{
    unwinder_record_unrecovered_error(unwinder, UNWIND_ERROR_STACK_SWITCH);
    Registers registers = unwinder->registers;
    registers.values[unwinder->process->abi->stack_pointer] = 0;
    const UnwindStep by_pointer = step_by_frame_pointer(unwinder->process, &registers);
    by_table.origin = GUESSED_FROM_RETURN_SLOT;
    return by_pointer.error ? by_table : by_pointer;
}

/* After a pop, a row may still name the slot. That is below the stack pointer, where a sample has
 * no memory, but the code shows that the register is restored. */
static UnwindStep add_missing_registers(UnwindStep step, const Registers *source)
{
    for (unsigned column = 0; column < TARGET_REGISTER_COUNT; column++)
        if (!register_is_known(&step.caller, column) && register_is_known(source, column))
            register_set(&step.caller, column, source->values[column]);
    return step;
}

/* Given two steps to the same caller, returns the one with the more reliable registers. */
static UnwindStep merge_steps(StackFrame *frame, const UnwindStep *by_table, UnwindStep by_code,
                              const FrameStateInfo *facts)
{
    const bool is_proved = facts->confidence == STATE_PROVEN;
    frame->row_verification = classify_matching_row(facts->row_check);
    if (!is_proved || !have_register_conflict(&by_table->caller, &by_code.caller))
        return frame->is_return_address ? *by_table
                                        : add_missing_registers(*by_table, &by_code.caller);
    if (facts->omits_saves) {
        by_code.origin = by_table->origin;
        return by_code;
    }
    if (facts->row_check == ROW_CHECK_OK)
        return *by_table;
    frame->row_verification = ROW_VERIFICATION_FAILED;
    return by_code;
}

/* Checks `by_table` against code analysis, sets the frame's `row_verification`, and returns the
 * better step. */
static UnwindStep verify_table_step(ThreadUnwinder *unwinder, const UnwindStep *by_table,
                                    const FrameStateInfo *facts)
{
    Process *process = unwinder->process;
    StackFrame *frame = vec_last(&unwinder->stack->frames);
    const bool is_proved = facts->confidence == STATE_PROVEN;
    const bool is_correct = is_proved && facts->row_check == ROW_CHECK_OK;
    frame->row_verification = is_correct ? ROW_VERIFICATION_PASSED : ROW_VERIFICATION_UNDECIDED;
    /* Except at a call, the check result may be that of the instruction after a nop. */
    const bool is_fully_verified = is_correct && frame->is_return_address && !facts->omits_saves;
    if (by_table->is_outermost ? !facts->function_returns : is_fully_verified)
        return *by_table;

    const UnwindStep by_code = step_by_code(unwinder, facts);
    if (have_same_caller(process, by_table, &by_code))
        return merge_steps(frame, by_table, by_code, facts);
    /* Analysis from an entry point known only from the table, as in Dart, may have a wrong initial
     * state. */
    const UnwindStep emulated =
        facts->confidence == STATE_UNREACHED ? by_code : emulate_to_return(unwinder);
    if (have_same_caller(process, by_table, &emulated))
        return *by_table;

    const bool is_table_plausible = is_plausible_step(process, by_table);
    if (is_plausible_step(process, &by_code) &&
        (!is_table_plausible || (is_proved && !by_table->has_stack_pointer_rule))) {
        frame->row_verification = ROW_VERIFICATION_FAILED;
        return by_code;
    }
    if (facts->row_check == ROW_CHECK_WRONG_CFA || facts->row_check == ROW_CHECK_WRONG_RETURN) {
        frame->row_verification = ROW_VERIFICATION_FAILED;
        if (!is_table_plausible && !by_code.error)
            return by_code;
        if (by_code.error == UNWIND_ERROR_TRUNCATED) {
            stack_record_cfi_error(unwinder->stack, UNWIND_ERROR_WRONG_CFI);
            return by_code;
        }
        unwinder_record_unrecovered_error(unwinder, UNWIND_ERROR_WRONG_CFI);
    }
    if (facts->row_check == ROW_CHECK_UNKNOWN_BASE && !by_table->has_stack_pointer_rule &&
        by_table->error != UNWIND_ERROR_TRUNCATED)
        return step_across_stack_switch(unwinder, *by_table);
    return *by_table;
}

/* `debugger_step` is what a debugger gets from the tables for the last frame; `step` is the correct
 * result. */
static void simulate_debugger(ThreadUnwinder *unwinder, const UnwindStep *debugger_step,
                              const UnwindStep *step)
{
    Stack *stack = unwinder->stack;
    const bool is_corrected = step->origin == FOUND_IN_CODE;
    const bool debugger_has_frame = !debugger_step->error && !debugger_step->is_outermost;
    unwinder->debugger_registers = debugger_step->caller;
    unwinder->has_corrected_step |= is_corrected;
    if (!unwinder->has_corrected_step || step->error || step->is_outermost ||
        (debugger_has_frame && debugger_step->caller.pc == step->caller.pc))
        return;
    /* With a correct row, the debugger fails because an earlier row restored a register wrongly. */
    stack_record_cfi_error(stack, debugger_step->error == UNWIND_ERROR_MALFORMED_CFI
                                      ? UNWIND_ERROR_MALFORMED_CFI
                                  : is_corrected ? UNWIND_ERROR_WRONG_CFI
                                                 : UNWIND_ERROR_UNKNOWN_REGISTER);
    if (debugger_has_frame && process_is_code(unwinder->process, debugger_step->caller.pc - 1)) {
        stack->cfi_result = CFI_UNWIND_WRONG_PC;
        stack->wrong_pc = debugger_step->caller.pc;
    } else if (debugger_has_frame) {
        stack->cfi_result = CFI_UNWIND_INVALID_PC;
    }
}

static UnwindStep step_with_row(ThreadUnwinder *unwinder, const ModuleTables *tables,
                                const Fde *fde, uint64_t address)
{
    StackFrame *frame = vec_last(&unwinder->stack->frames);
    frame->is_trampoline = fde->cie->is_signal_frame;
    UnwindStep by_table = step_by_cfi(unwinder->process, &unwinder->registers, fde, address);
    if (is_routine_start(tables, fde->code.start, ROLE_INJECTED_CALL))
        by_table.origin = FOUND_IN_SIGNAL_CONTEXT;
    /* A debugger would have the register, so this is no break. */
    if (by_table.error == UNWIND_ERROR_UNKNOWN_REGISTER && unwinder->stack->has_partial_registers) {
        frame->row_verification = ROW_VERIFICATION_UNDECIDED;
        const UnwindStep by_code = step_by_code(unwinder, module_tables_get_facts(tables, address));
        unwinder->debugger_registers = by_code.caller;
        return is_plausible_step(unwinder->process, &by_code) ? by_code : by_table;
    }
    /* These rows differ from the code on purpose. */
    const bool is_special =
        by_table.origin == FOUND_IN_SIGNAL_CONTEXT ||
        is_routine_start(tables, fde->code.start, ROLE_SPLIT_STACK | ROLE_CONTEXT_SWITCH);
    frame->row_verification = ROW_VERIFICATION_UNDECIDED;
    const UnwindStep step =
        is_special
            ? by_table
            : verify_table_step(unwinder, &by_table, module_tables_get_facts(tables, address));
    unwinder->is_return_verified =
        frame->row_verification == ROW_VERIFICATION_PASSED || step.origin == FOUND_IN_CODE;
    if (unwinder->stack->cfi_error)
        return step;
    const UnwindStep debugger_step =
        unwinder->has_corrected_step
            ? step_by_cfi(unwinder->process, &unwinder->debugger_registers, fde, address)
            : by_table;
    simulate_debugger(unwinder, &debugger_step, &step);
    return step;
}

/* Frames without a row */

static UnwindStep fall_back_to_heuristics(ThreadUnwinder *unwinder, UnwindError error)
{
    unwinder_record_unrecovered_error(unwinder, error);
    return step_by_heuristics(unwinder->process, vec_last(&unwinder->stack->frames),
                              &unwinder->registers);
}

bool is_in_stub(const ModuleTables *tables, uint64_t address)
{
    const Function *function = model_find_function(&tables->model, address);
    const Section *section = image_find_section_by_address(tables->model.binary->image, address);
    return function ? function->is_stub : section && section_has_only_stubs(section->name);
}

/* The bounds of a function that is in no table may be wrong, so emulation is a cross-check. */
static UnwindStep step_in_unverified_function(const ThreadUnwinder *unwinder,
                                              const FrameStateInfo *facts, bool is_stub)
{
    Process *process = unwinder->process;
    const UnwindStep emulated = emulate_to_return(unwinder);
    if (facts->confidence != STATE_UNREACHED) {
        const UnwindStep analyzed = step_by_state(process, &unwinder->registers, &facts->state);
        if (!is_plausible_step(process, &analyzed))
            return emulated.error && analyzed.error == UNWIND_ERROR_TRUNCATED ? analyzed : emulated;
        return emulated.error || have_same_caller(process, &analyzed, &emulated)
                   ? analyzed
                   : (UnwindStep){.error = UNWIND_ERROR_INVALID_RETURN};
    }
    if (!emulated.error || !is_stub || vec_last(&unwinder->stack->frames)->is_return_address)
        return emulated;
    /* The entries of a PLT are called, and build no frame. */
    UnwindStep step = step_by_return_slot(process, &unwinder->registers);
    step.origin = FOUND_IN_CODE;
    return step;
}

/* An .ARM.exidx entry is valid only at calls. Elsewhere a debugger also analyzes the code. */
static UnwindStep step_with_exidx(ThreadUnwinder *unwinder, const ModuleTables *tables,
                                  uint64_t address, const UnwindStep *by_code)
{
    StackFrame *frame = vec_last(&unwinder->stack->frames);
    frame->row_verification = ROW_VERIFICATION_UNDECIDED;
    if (!frame->is_return_address && !by_code->error)
        return *by_code;
    const UnwindStep by_table =
        step_by_exidx(unwinder->process, &unwinder->registers, tables->model.unwind, address);
    if (!frame->is_return_address && !is_plausible_step(unwinder->process, &by_table))
        return fall_back_to_heuristics(unwinder, UNWIND_ERROR_NO_FDE);
    const UnwindStep step =
        verify_table_step(unwinder, &by_table, module_tables_get_facts(tables, address));
    if (!unwinder->stack->cfi_error)
        simulate_debugger(unwinder, &by_table, &step);
    return step;
}

static UnwindStep step_without_row(ThreadUnwinder *unwinder, const ModuleTables *tables,
                                   uint64_t address)
{
    const FrameStateInfo *facts = module_tables_get_facts(tables, address);
    const Function *function = model_find_function(&tables->model, address);
    UnwindStep step = {.error = UNWIND_ERROR_INVALID_RETURN};
    if (facts->confidence == STATE_PROVEN && function && !function->is_discovered)
        step = step_by_state(unwinder->process, &unwinder->registers, &facts->state);
    unwinder->is_return_verified = !step.error && facts->function_returns;
    if (!unwinder->is_return_verified && !is_plausible_step(unwinder->process, &step))
        step = step_in_unverified_function(unwinder, facts, is_in_stub(tables, address));
    if (facts->has_exidx_row)
        return step_with_exidx(unwinder, tables, address, &step);
    StackFrame *frame = vec_last(&unwinder->stack->frames);
    frame->is_start_code = frame->is_return_address &&
                           !is_plausible_step(unwinder->process, &step) &&
                           is_clone_child_call(tables, address);
    if (frame->is_start_code)
        return (UnwindStep){.is_outermost = true};
    if (step.error && step.error != UNWIND_ERROR_TRUNCATED)
        return fall_back_to_heuristics(unwinder, UNWIND_ERROR_NO_FDE);
    stack_record_cfi_error(unwinder->stack, UNWIND_ERROR_NO_FDE);
    return step;
}

static UnwindStep step_without_module(ThreadUnwinder *unwinder, uint64_t address)
{
    const Modules *modules = unwinder->process->modules;
    const UnwindError error = modules_find_mapping(modules, address) ? UNWIND_ERROR_NO_MODULE_FILE
                              : modules_find_foreign_code(modules, address)
                                  ? UNWIND_ERROR_FOREIGN_CODE
                                  : UNWIND_ERROR_GENERATED_CODE;
    const UnwindStep step = emulate_to_return(unwinder);
    if (step.error)
        return fall_back_to_heuristics(unwinder, error);
    stack_record_cfi_error(unwinder->stack, error);
    return step;
}

/* Whether the pc equals the link register or the word just popped, as it does after a return. */
static bool has_just_returned(const ThreadUnwinder *unwinder)
{
    Process *process = unwinder->process;
    const Registers *registers = &unwinder->registers;
    const uint8_t size = process->target->address_size;
    const UnwindValue source =
        process_has_link_register(process)
            ? process_get_register(process, registers, process->abi->link_register)
            : process_load_value(process, registers->values[process->abi->stack_pointer] - size,
                                 size);
    return !source.error && source.value == registers->pc && registers->pc != 0;
}

static UnwindStep step_without_code(ThreadUnwinder *unwinder)
{
    UnwindStep step = step_by_return_slot(unwinder->process, &unwinder->registers);
    step.origin = FOUND_AFTER_INVALID_CALL;
    if (!step.error) {
        unwinder->debugger_registers = step.caller;
        return step;
    }
    unwinder_record_unrecovered_error(unwinder,
                                      step.error == UNWIND_ERROR_TRUNCATED ? UNWIND_ERROR_TRUNCATED
                                      : has_just_returned(unwinder) ? UNWIND_ERROR_OVERWRITTEN
                                                                    : UNWIND_ERROR_NOT_CODE);
    return step_by_frame_pointer(unwinder->process, &unwinder->registers);
}

/* On PowerPC _start jumps into the C library, with a null return address and back chain. */
static bool is_back_chain_end(const ThreadUnwinder *unwinder, const ModuleTables *tables,
                              const Fde *fde, uint64_t address)
{
    if (!unwinder->process->abi->back_chain_return_offset ||
        !is_routine_start(tables, fde->code.start, ROLE_CALLS_MAIN))
        return false;
    const UnwindStep step = step_by_cfi(unwinder->process, &unwinder->registers, fde, address);
    return !step.error && step.caller.pc == 0;
}

/* On architectures with a link register, gdb recognizes a trampoline by its code and ignores the
 * tables. */
static bool is_trampoline_known_to_debugger(Process *process, uint64_t pc)
{
    const ModuleMapping *module_mapping = modules_find_mapping(process->modules, pc);
    const ModuleTables *tables = process_get_tables(process, module_mapping);
    if (!tables || process_has_link_register(process))
        return true;
    const Fde *fde = module_tables_find_fde(tables, pc - module_mapping->bias);
    const Symbol *symbol =
        layout_find_enclosing_function(&tables->model.layout, pc - module_mapping->bias);
    return (fde && fde->cie->is_signal_frame) || !symbol ||
           routine_has_role(symbol->name, ROLE_NAMED_TRAMPOLINE);
}

/* A thread that is in sigreturn has its pc behind the trampoline's code, and thus behind its FDE.
 */
static UnwindStep step_out_of_running_trampoline(const ThreadUnwinder *unwinder)
{
    constexpr unsigned MAX_TRAMPOLINE_SIZE = 9;
    Process *process = unwinder->process;
    Registers registers = unwinder->registers;
    for (unsigned offset = 1; offset <= MAX_TRAMPOLINE_SIZE; offset++) {
        registers.pc--;
        if (!is_signal_trampoline(process, registers.pc))
            continue;
        const UnwindStep step = step_out_of_signal(process, &registers);
        if (!step.error && process_is_code(process, step.caller.pc))
            return step;
    }
    return (UnwindStep){.error = UNWIND_ERROR_NO_FDE};
}

static UnwindStep compute_step(ThreadUnwinder *unwinder)
{
    Process *process = unwinder->process;
    StackFrame *frame = vec_last(&unwinder->stack->frames);
    unwinder->is_return_verified = false;
    if (is_signal_trampoline(process, frame->pc)) {
        frame->is_trampoline = true;
        frame->is_return_address = false;
        unwinder->has_corrected_step = false;
        if (!is_trampoline_known_to_debugger(process, frame->pc))
            stack_record_cfi_error(unwinder->stack, UNWIND_ERROR_UNMARKED_TRAMPOLINE);
        return step_out_of_signal(process, &unwinder->registers);
    }
    if (!process_is_code(process, stack_frame_get_address(frame)))
        return step_without_code(unwinder);

    const ModuleMapping *module_mapping =
        modules_find_mapping(process->modules, stack_frame_get_address(frame));
    const ModuleTables *tables = process_get_tables(process, module_mapping);
    if (!tables)
        return step_without_module(unwinder, stack_frame_get_address(frame));
    if (frame->is_return_address &&
        is_routine_start(tables, frame->pc - module_mapping->bias, ROLE_CONTEXT_START)) {
        frame->is_return_address = false;
        frame->is_start_code = true;
        return (UnwindStep){.is_outermost = true};
    }
    const uint64_t address = stack_frame_get_address(frame) - module_mapping->bias;
    const Fde *fde = module_tables_find_fde(tables, address);
    if (is_in_stack_root(tables, address) ||
        (fde && is_back_chain_end(unwinder, tables, fde, address)))
        return (UnwindStep){.is_outermost = true};
    if (fde)
        return step_with_row(unwinder, tables, fde, address);
    frame->is_start_code = is_start_code(process, module_mapping, tables, address);
    if (frame->is_start_code)
        return (UnwindStep){.is_outermost = true};
    if (!frame->is_return_address) {
        const UnwindStep step = step_out_of_running_trampoline(unwinder);
        frame->is_trampoline = !step.error;
        if (frame->is_trampoline) {
            stack_record_cfi_error(unwinder->stack, UNWIND_ERROR_NO_FDE);
            return step;
        }
    }
    return step_without_row(unwinder, tables, address);
}

/* A caller may rely on a scratch register that its callee does not write. Like a row without a rule
 * for it, a step by the code leaves it unchanged. */
static void retain_scratch_registers(const ThreadUnwinder *unwinder, Registers *caller)
{
    const Abi *abi = unwinder->process->target->arch->abi;
    RegisterSet remaining =
        abi ? abi_get_scratch_registers(abi) & ~REGISTER_BIT(abi->return_address) : 0;
    for (; remaining; remaining &= remaining - 1) {
        const unsigned index = (unsigned)__builtin_ctzll(remaining);
        if (index >= SCRATCH_REGISTER || !abi->registers[index].name)
            continue;
        const unsigned column = abi->registers[index].column;
        if (register_is_known(&unwinder->registers, column) && !register_is_known(caller, column))
            register_set(caller, column, unwinder->registers.values[column]);
    }
}

UnwindStep unwinder_find_caller(ThreadUnwinder *unwinder)
{
    UnwindStep step = compute_step(unwinder);
    if (!step.error && step.origin == FOUND_IN_CODE)
        retain_scratch_registers(unwinder, &step.caller);
    return step;
}
