/* Reports where and why unwinding fails for the stacks of a core. */
#include "unwind_failures.h"

#include "base/sort.h"

#include <inttypes.h>

const MessageEntry unwind_error_messages[UNWIND_ERROR_COUNT] = {
    [UNWIND_ERROR_NO_FDE] = {"no-fde", "no FDE covers this address"},
    [UNWIND_ERROR_NO_MODULE_FILE] =
        {"no-module-file", "the module's file, which has the unwind tables, was not found"},
    [UNWIND_ERROR_GENERATED_CODE] = {"generated-code",
                                     "no unwind information is known for this code"},
    [UNWIND_ERROR_FOREIGN_CODE] = {"foreign-code",
                                   "the code is mapped from a file that is not loaded as ELF"},
    [UNWIND_ERROR_NOT_CODE] = {"not-code",
                               "the program jumped or returned to a non-executable address"},
    [UNWIND_ERROR_MALFORMED_CFI] = {"bad-cfi",
                                    "the CFI for this address cannot be parsed or evaluated"},
    [UNWIND_ERROR_WRONG_CFI] = {"wrong-cfi", "the machine code contradicts the CFI"},
    [UNWIND_ERROR_STACK_SWITCH] =
        {"moved-stack", "the function switched stacks, and the CFI does not describe the switch"},
    [UNWIND_ERROR_UNMARKED_TRAMPOLINE] =
        {"unmarked-trampoline", "neither its CFI nor its name marks this as a signal frame"},
    [UNWIND_ERROR_UNKNOWN_REGISTER] = {"lost-register",
                                       "the CFI needs a register whose value is not known"},
    [UNWIND_ERROR_UNREADABLE] = {"unreadable-memory",
                                 "the CFI refers to memory that is not in the core"},
    [UNWIND_ERROR_TRUNCATED] = {"core-truncated",
                                "the stack memory is in the truncated part of the core"},
    [UNWIND_ERROR_INVALID_RETURN] = {"bad-return-address",
                                     "the return address is not in executable memory"},
    [UNWIND_ERROR_OVERWRITTEN] = {"overwritten", "the return address was overwritten"},
    [UNWIND_ERROR_LOOP] = {"loop", "unwinding loops back to an earlier frame"},
    [UNWIND_ERROR_TOO_DEEP] = {"too-deep", "the stack exceeds the frame limit"},
    [UNWIND_ERROR_NOT_STOPPED] = {"not-stopped",
                                  "the CFI needs a register that only stopping the "
                                  "thread gives, which would interrupt its system call"},
};

/* Wrong CFI can yield a plausible caller. The CFI rules may detect what the unwinder did not. */
static void mark_wrong_cfi_frame(const CoreReport *report, Stack *stack)
{
    const size_t end =
        stack->unrecovered_error ? stack->unrecovered_frame + 1 : stack->frames.count;
    for (size_t i = 0; i < end; i++) {
        const StackFrame *frame = &stack->frames.items[i];
        if (frame->row_verification == ROW_VERIFICATION_FAILED ||
            !core_get_pc_info(report, frame)->has_wrong_cfi)
            continue;
        stack->unrecovered_error = UNWIND_ERROR_WRONG_CFI;
        stack->unrecovered_frame = i;
        if (stack->cfi_error == UNWIND_ERROR_NONE || i <= stack->cfi_error_frame) {
            stack->cfi_error = UNWIND_ERROR_WRONG_CFI;
            stack->cfi_error_frame = i;
            stack->cfi_result = CFI_UNWIND_NO_FRAME;
        }
        return;
    }
}

/* Counts the leading frames that are reliable evidence of JIT code. Without the executable, a
 * guessed frame may be anywhere; without NT_FILE, any code may belong to a library. */
static size_t count_reliable_frames(const Modules *modules, const Stack *stack)
{
    const Module *first = modules->list.count ? modules->list.items : nullptr;
    if (first && first->kind == MODULE_EXECUTABLE && first->state == LOOKUP_FOUND)
        return stack->frames.count;
    if (modules->target->mappings.count == 0)
        return 0;
    return stack->unrecovered_error ? stack->unrecovered_frame + 1 : stack->frames.count;
}

static void mark_jit_code(const Modules *modules, CoreReport *report, const Stack *stack)
{
    const size_t count = count_reliable_frames(modules, stack);
    for (size_t i = 0; i < count; i++) {
        const SymbolizedPc *pc_info = core_get_pc_info(report, &stack->frames.items[i]);
        if (pc_info->missing == MISSING_MODULE && !pc_info->is_stub)
            report->pcs.items[pc_info - report->pcs.items].is_jit_code = true;
    }
}

/* Emits one finding per mapping, since a core does not record which JIT generated the code. */
static void check_jit_code(FindingSink *sink, const Target *target, const CoreReport *report)
{
    const TargetSegment *reported = nullptr;
    vec_each (pc_info, &report->pcs) {
        const TargetSegment *segment = target_find_segment(target, pc_info->runtime_address);
        if (!pc_info->is_jit_code || !segment || segment == reported)
            continue;
        reported = segment;
        const Finding draft = {.rule = RULE_CORE_JIT_NO_UNWIND,
                               .code = {pc_info->runtime_address, segment->memory.end},
                               .address = pc_info->runtime_address};
        sink_emit(sink, &draft,
                  "the frame at 0x%" PRIx64 " is in generated code that no JIT object describes",
                  pc_info->runtime_address);
    }
}

RuleId get_lookup_failure_rule(const Module *module)
{
    return module->state == LOOKUP_MISSING ? RULE_CORE_MODULE_MISSING : RULE_CORE_MODULE_MISMATCH;
}

/* Whether a more specific, enabled rule reports `cause`, or `cause` is a limit of dwlint itself. */
static bool is_reported_elsewhere(const FindingSink *sink, const Modules *modules,
                                  const SymbolizedPc *pc_info, UnwindError cause)
{
    const Module *module =
        pc_info->module != NO_MODULE ? &modules->list.items[pc_info->module] : nullptr;
    switch (cause) {
    case UNWIND_ERROR_NO_MODULE_FILE:
        return module && module->state != LOOKUP_FOUND &&
               sink_is_rule_enabled(sink, get_lookup_failure_rule(module));
    case UNWIND_ERROR_GENERATED_CODE:
        return pc_info->is_jit_code && sink_is_rule_enabled(sink, RULE_CORE_JIT_NO_UNWIND);
    case UNWIND_ERROR_TRUNCATED:
        return sink_is_rule_enabled(sink, RULE_CORE_TRUNCATED);
    default:
        return unwind_error_is_own_limit(cause);
    }
}

static const char *get_function_name(const SymbolizedPc *pc_info)
{
    const char *name =
        pc_info->functions.count ? vec_last(&pc_info->functions)->demangled_name : nullptr;
    return name ? name : "??";
}

char *core_describe_debugger_result(const CoreReport *report, const Stack *stack)
{
    const StackFrame *frame = &stack->frames.items[stack->cfi_error_frame];
    if (stack->cfi_result == CFI_UNWIND_WRONG_PC) {
        const StackFrame shown = {.pc = stack->wrong_pc, .is_return_address = true};
        const bool is_known =
            frame != vec_last(&stack->frames) && !stack_frame_is_guessed(frame + 1);
        const char *wrong_caller = get_function_name(core_get_pc_info(report, &shown));
        const char *actual_caller =
            is_known ? get_function_name(core_get_pc_info(report, frame + 1)) : "";
        AUTO_FREE char *address = is_known && strcmp(wrong_caller, actual_caller) == 0
                                      ? mem_printf(" (0x%" PRIx64 ")", frame[1].pc)
                                      : nullptr;
        return mem_printf("a debugger shows %s (0x%" PRIx64 ") as the caller%s%s%s", wrong_caller,
                          shown.pc, is_known ? ", instead of " : "", actual_caller,
                          address ? address : "");
    }
    if (stack->cfi_result == CFI_UNWIND_INVALID_PC ||
        stack->cfi_error == UNWIND_ERROR_OVERWRITTEN ||
        stack->cfi_error == UNWIND_ERROR_INVALID_RETURN)
        return mem_strdup("a debugger shows ?? as the caller, at a non-executable address");
    if (stack->cfi_error == UNWIND_ERROR_WRONG_CFI)
        return mem_strdup("a debugger stops there, or shows wrong callers");
    return mem_strdup("a debugger stops there, or has to guess the callers");
}

char *core_describe_recovery(const Stack *stack)
{
    if (stack->unrecovered_error == UNWIND_ERROR_NONE)
        return mem_strdup("the callers shown were recovered by analysing the machine code");
    const StackFrame *lost_frame = &stack->frames.items[stack->unrecovered_frame];
    if (stack->unrecovered_frame != stack->cfi_error_frame)
        return mem_printf("the callers were recovered from the machine code up to frame #%" PRIu64
                          ", where %s",
                          lost_frame->number, unwind_error_messages[stack->unrecovered_error].text);
    if (stack->unrecovered_error == UNWIND_ERROR_OVERWRITTEN)
        return mem_strdup("the program overwrote its stack, so better unwind tables cannot help");
    if (lost_frame != vec_last(&stack->frames))
        return mem_strdup("the later frames were found heuristically, and some may be missing");
    if (stack->unrecovered_error == UNWIND_ERROR_INVALID_RETURN ||
        stack->unrecovered_error == UNWIND_ERROR_UNREADABLE ||
        stack->unrecovered_error == UNWIND_ERROR_NOT_CODE)
        return mem_strdup("either the CFI is wrong or the stack was overwritten");
    return mem_strdup("the callers cannot be recovered");
}

static void report_unwind_failure(FindingSink *sink, const CoreReport *report, const Stack *stack,
                                  size_t other_count)
{
    const StackFrame *frame = &stack->frames.items[stack->cfi_error_frame];
    const SymbolizedPc *pc_info = core_get_pc_info(report, frame);
    AUTO_FREE char *debugger_result = core_describe_debugger_result(report, stack);
    AUTO_FREE char *recovery = core_describe_recovery(stack);
    AUTO_FREE char *thread_text = stack == report->stacks.items && !other_count
                                      ? mem_strdup("")
                                      : mem_printf(" of thread %" PRIu32, stack->tid);
    AUTO_FREE char *more_text =
        other_count ? mem_printf(" (and %zu more)", other_count) : mem_strdup("");
    const bool is_named = pc_info->functions.count > 0;
    const Finding draft = {.rule = RULE_CORE_STACK_BROKEN,
                           .code = range_from_size(pc_info->runtime_address, 1),
                           .address = pc_info->runtime_address,
                           .symbol = is_named ? vec_last(&pc_info->functions)->symbol : nullptr,
                           .source = is_named ? pc_info->functions.items->source : (SourceLine){},
                           .related_locations = {debugger_result, recovery}};
    sink_emit(sink, &draft, "unwinding the stack%s%s fails at frame #%" PRIu64 ": %s", thread_text,
              more_text, frame->number, unwind_error_messages[stack->cfi_error].text);
}

typedef struct {
    uint64_t key; /* combines the PC index and the cause */
    const Stack *stack;
} FailedUnwind;

/* Emits one finding for all threads that fail at the same PC with the same cause. */
static void check_unwind_failures(FindingSink *sink, const Modules *modules,
                                  const CoreReport *report)
{
    VEC(FailedUnwind) failures = {};
    vec_each (stack, &report->stacks) {
        const SymbolizedPc *pc_info =
            core_get_pc_info(report, &stack->frames.items[stack->cfi_error_frame]);
        const uint64_t pc_index = (uint64_t)(pc_info - report->pcs.items);
        if (stack->cfi_error != UNWIND_ERROR_NONE &&
            !is_reported_elsewhere(sink, modules, pc_info, stack->cfi_error))
            vec_push(&failures, {pc_index * UNWIND_ERROR_COUNT + stack->cfi_error, stack});
    }
    vec_sort_by(&failures, key);
    for (size_t first = 0, end; first < failures.count; first = end) {
        end = vec_upper_bound(&failures, key, failures.items[first].key);
        report_unwind_failure(sink, report, failures.items[first].stack, end - first - 1);
    }
    vec_free(&failures);
}

void check_stacks(FindingSink *sink, const Modules *modules, CoreReport *report)
{
    vec_each (stack, &report->stacks) {
        mark_wrong_cfi_frame(report, stack);
        mark_jit_code(modules, report, stack);
    }
    check_jit_code(sink, modules->target, report);
    check_unwind_failures(sink, modules, report);
}
