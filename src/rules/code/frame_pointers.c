/* The `frame_pointer` metric and the fp-clobbered rule. */
#include "code_checks.h"

#include "model/debug.h"
#include "toolchain/routines.h"

/* Code that was probably built with one set of flags. */
typedef enum {
    GROUP_USER,         /* code with debug info, probably the user's own */
    GROUP_PREBUILT,     /* such as a statically linked C library */
    GROUP_OWN_UNWINDER, /* Go, which is independent of the flags of any C code in the file */
    GROUP_COUNT,
} BuildGroup;

static bool has_trait(const Function *function, Trait trait)
{
    const Producer *producer = function_get_producer(function);
    return producer && producer_has_trait(producer, trait);
}

/* Whether `function` was probably not built with the user's flags. */
static bool is_prebuilt(const Function *function)
{
    return !function->unit || unit_is_compiler_runtime(function->unit->main_unit);
}

static BuildGroup get_build_group(const Function *function)
{
    if (is_prebuilt(function))
        return GROUP_PREBUILT;
    return has_trait(function, TRAIT_OWN_UNWINDER) ? GROUP_OWN_UNWINDER : GROUP_USER;
}

static void count_frame_use(Coverage *coverage, const FramePointerUsage *use)
{
    coverage->total += use->record_status != FRAME_RECORD_NOT_NEEDED;
    coverage->covered += use->record_status == FRAME_RECORD_PRESENT;
}

/* Whether the code of `function` reveals if it was built with -fomit-frame-pointer. */
static bool reveals_compiler_flags(const Function *function, const FramePointerUsage *use)
{
    return !use->has_dynamic_stack && use->record_status != FRAME_RECORD_UNKNOWN &&
           !has_trait(function, TRAIT_HAND_WRITTEN);
}

/* The threshold is two thirds. */
static bool is_majority(Coverage counts)
{
    return counts.total > 0 && 3 * counts.covered >= 2 * counts.total;
}

/* Evidence of the frame pointer flags that each group was built with. */
typedef struct {
    Coverage counts[GROUP_COUNT];
    bool main_omits; /* the user's build omits frame pointers, even if a large library does not */
} FramePointerStats;

/* Prebuilt code qualifies only if the user's code, and both combined, qualify too. */
static bool group_keeps_frame_pointers(BuildGroup group, const FramePointerStats *stats)
{
    const Coverage *counts = stats->counts;
    const Coverage user = counts[GROUP_USER], prebuilt = counts[GROUP_PREBUILT];
    const Coverage both = {.covered = user.covered + prebuilt.covered,
                           .total = user.total + prebuilt.total};
    if (group == GROUP_OWN_UNWINDER)
        return is_majority(counts[group]);
    if (stats->main_omits)
        return false;
    if (user.total == 0)
        return is_majority(prebuilt);
    return is_majority(user) && (group == GROUP_USER || is_majority(both));
}

static bool is_go_library_symbol(const Image *image, const char *name)
{
    return (package_is_go_standard(name) || routine_has_role(name, ROLE_GO_RUNTIME)) &&
           producer_has_trait(producer_get_without_unit(image, true), TRAIT_OWN_UNWINDER);
}

static ExcuseId find_clobber_excuse(const Image *image, const Function *function)
{
    if (image->entry && function->code.start == image->entry)
        return EXCUSE_FP_ENTRY_POINT;
    const char *name = function->symbol ? function->symbol->name : nullptr;
    if (routine_has_role(name, ROLE_CONTEXT_SWITCH | ROLE_UNWINDER | ROLE_SPLIT_STACK) ||
        (name && routine_has_role(name, ROLE_NORETURN) && strstr(name, "longjmp")))
        return EXCUSE_FP_CONTEXT_SWITCH;
    if (routine_has_role(name, ROLE_ARITHMETIC) && is_prebuilt(function))
        return EXCUSE_FP_ARITHMETIC_HELPER;
    if (function->unit ? unit_is_compiler_runtime(function->unit->main_unit)
                       : routine_has_role(name, ROLE_ENTRY_HOOK | ROLE_GENERATED_CALLER |
                                                    ROLE_LAZY_RESOLVER | ROLE_COMPILER_RUNTIME))
        return EXCUSE_FP_TOOLCHAIN_HELPER;
    if (function->unit ? is_in_go_library(function) : is_go_library_symbol(image, name))
        return EXCUSE_FP_GO_LIBRARY;
    return EXCUSE_NONE;
}

/* Adjacent compiled functions have the same cause, a compiler flag, so they share a finding. */
static bool has_same_cause(const Function *first, const Function *other,
                           const FramePointerUsage *use)
{
    return other->unit == first->unit && use->record_status != FRAME_RECORD_PRESENT &&
           !has_trait(first, TRAIT_HAND_WRITTEN) && !has_trait(first, TRAIT_OWN_UNWINDER);
}

static bool clobbers_frame_pointer(const Function *function, const FramePointerUsage *use)
{
    return use->clobber_size && !function->is_stub;
}

/* Reports function `first`. Returns the index of the last function that the finding covers. */
static size_t report_clobber(Lint *lint, const FramePointerUsage *uses, size_t first,
                             const char *register_name)
{
    const Functions *functions = &lint_get_model(lint)->functions;
    size_t last = first, other_count = 0;
    for (size_t i = first + 1;
         uses[first].record_status != FRAME_RECORD_PRESENT && i < functions->count; i++) {
        const Function *other = &functions->items[i];
        if (!has_same_cause(&functions->items[first], other, &uses[i]))
            break;
        if (clobbers_frame_pointer(other, &uses[i]) &&
            !find_clobber_excuse(lint_get_model(lint)->binary->image, other)) {
            last = i;
            other_count++;
        }
    }
    const FramePointerUsage *use = &uses[first];
    AUTO_FREE char *more_text = other_count
                                    ? mem_printf("; the same in %zu more function%s after it",
                                                 other_count, other_count == 1 ? "" : "s")
                                    : nullptr;
    const FindingSpec spec = {.rule = RULE_FP_CLOBBERED,
                              .code = range_from_size(use->clobber_address, use->clobber_size)};
    lint_emit(lint, &spec,
              use->clobber_is_return
                  ? "the function returns with frame pointer %s clobbered, although the "
                    "surrounding code keeps frame pointers%s"
                  : "frame pointer %s no longer points to a frame record after this instruction, "
                    "although the surrounding code keeps frame pointers%s",
              register_name, more_text ? more_text : "");
    return last;
}

static void report_clobbers(Lint *lint, const FramePointerUsage *uses,
                            const FramePointerStats *stats)
{
    const Model *model = lint_get_model(lint);
    const Abi *abi = model->binary->image->arch->abi;
    bool keeps[GROUP_COUNT], any_keeps = false;
    for (BuildGroup group = 0; group < GROUP_COUNT; group++)
        any_keeps |= keeps[group] = group_keeps_frame_pointers(group, stats);
    for (size_t i = 0; any_keeps && i < model->functions.count; i++) {
        const Function *function = &model->functions.items[i];
        if (!clobbers_frame_pointer(function, &uses[i]))
            continue;
        const ExcuseId excuse = keeps[get_build_group(function)]
                                    ? find_clobber_excuse(model->binary->image, function)
                                    : EXCUSE_FP_OMITTED_BY_GROUP;
        if (excuse)
            lint_excuse(lint, RULE_FP_CLOBBERED, function->code, excuse);
        else
            i = report_clobber(lint, uses, i, abi->registers[abi->frame_pointer].name);
    }
}

void report_frame_pointers(Lint *lint, const FramePointerUsage *uses)
{
    const Functions *functions = &lint_get_model(lint)->functions;
    FramePointerStats stats = {};
    for (size_t i = 0; i < functions->count; i++) {
        const Function *function = &functions->items[i];
        if (function->is_stub)
            continue;
        Coverage metric = {0, 0};
        count_frame_use(&metric, &uses[i]);
        lint_add_function_metric(lint, COVERAGE_FRAME_POINTER, function, metric);
        if (uses[i].has_dynamic_stack)
            lint_mark_frame_pointer_required(lint, function);
        if (!reveals_compiler_flags(function, &uses[i]))
            continue;
        Coverage *counts = &stats.counts[get_build_group(function)];
        /* The ABI's frame pointer register is then free for data. */
        if (uses[i].uses_alternate_register)
            counts->total++;
        else
            count_frame_use(counts, &uses[i]);
        stats.main_omits |= uses[i].record_status == FRAME_RECORD_MISSING && function->symbol &&
                            strcmp(function->symbol->name, "main") == 0;
    }
    if (lint_is_rule_enabled(lint, RULE_FP_CLOBBERED))
        report_clobbers(lint, uses, &stats);
}
