/* Unwinds each address once by unwinder_find_caller, and afterwards by a rule that gave the same
 * result. */
#include "cached_step.h"

#include "rule_cache.h"

static bool reproduces_step(const ThreadUnwinder *unwinder, const StepRule *rule,
                            const UnwindStep *expected)
{
    UnwindStep step = {.origin = expected->origin};
    if (!step_rule_apply(unwinder->process, &unwinder->registers, rule, &step) ||
        !have_same_caller(unwinder->process, &step, expected))
        return false;
    for (unsigned column = 0; column < TARGET_REGISTER_COUNT; column++)
        if (register_is_known(&expected->caller, column) &&
            !register_is_known(&step.caller, column))
            return false;
    return !have_register_conflict(&step.caller, &expected->caller);
}

/* Whether `step` is unwound by the same `*rule` on every stack for which that gives a valid return
 * address. It is not so for a wrong row, whose effect on a debugger depends on the stack. */
static bool find_step_rule(const ThreadUnwinder *unwinder, const UnwindStep *step, StepRule *rule)
{
    Process *process = unwinder->process;
    const StackFrame *frame = vec_last(&unwinder->stack->frames);
    const ModuleMapping *mapping =
        modules_find_mapping(process->modules, stack_frame_get_address(frame));
    const ModuleTables *tables = process_get_tables(process, mapping);
    if (!tables || step->has_stack_pointer_rule ||
        frame->row_verification == ROW_VERIFICATION_FAILED)
        return false;
    const uint64_t address = stack_frame_get_address(frame) - mapping->bias;
    const Fde *fde = module_tables_find_fde(tables, address);
    const FrameStateInfo *facts = module_tables_get_facts(tables, address);
    const bool is_proved = facts->confidence == STATE_PROVEN;
    if (step->origin != (fde ? FOUND_BY_CFI : FOUND_IN_CODE) || facts->has_exidx_row ||
        (fde && is_proved && facts->row_check != ROW_CHECK_OK))
        return false;
    if (fde && !(is_proved && facts->omits_saves) &&
        step_rule_from_cfi(process, fde, address, rule) && reproduces_step(unwinder, rule, step))
        return true;
    return (fde ? is_proved : facts->confidence != STATE_UNREACHED) &&
           step_rule_from_state(process, &facts->state, rule) &&
           reproduces_step(unwinder, rule, step);
}

static void cache_step(const ThreadUnwinder *unwinder, const UnwindStep *step)
{
    Process *process = unwinder->process;
    const StackFrame *frame = vec_last(&unwinder->stack->frames);
    StepRule rule;
    if (!process->rule_cache || step->error || step->is_outermost ||
        unwinder_validate_return(unwinder, step) || !find_step_rule(unwinder, step, &rule))
        return;
    RuleCacheEntry *entry = rule_cache_get_entry(process, frame->pc, frame->is_return_address);
    entry->has_rule = true;
    entry->rule = rule;
    entry->origin = step->origin;
    entry->row_verification = frame->row_verification;
}

/* Returns false if there is no cached rule or it fails, so that unwinder_find_caller finds the
 * cause. */
static bool step_by_cached_rule(ThreadUnwinder *unwinder, UnwindStep *step)
{
    Process *process = unwinder->process;
    StackFrame *frame = vec_last(&unwinder->stack->frames);
    const RuleCacheEntry *entry =
        rule_cache_get_entry(process, frame->pc, frame->is_return_address);
    /* After a corrected step, the debugger's registers have to be unwound too. */
    if (!entry || !entry->has_rule || (unwinder->has_corrected_step && !unwinder->stack->cfi_error))
        return false;
    const RowVerification row_verification = entry->row_verification;
    step->origin = entry->origin;
    if (!step_rule_apply(process, &unwinder->registers, &entry->rule, step) ||
        unwinder_validate_return(unwinder, step))
        return false;
    frame->row_verification = row_verification;
    if (step->origin == FOUND_IN_CODE)
        stack_record_cfi_error(unwinder->stack, UNWIND_ERROR_NO_FDE);
    return true;
}

UnwindStep unwinder_find_caller_cached(ThreadUnwinder *unwinder)
{
    UnwindStep step = {};
    if (!step_by_cached_rule(unwinder, &step)) {
        step = unwinder_find_caller(unwinder);
        cache_step(unwinder, &step);
    }
    return step;
}
