#include "rules/profile_report.h"

#include "../core/unwind_failures.h"
#include "base/demangle.h"
#include "io/number.h"

#include <inttypes.h>
#include <stdio.h>

MessageEntry profile_get_break_cause(const ProfileBreak *stack_break)
{
    static const MessageEntry callchain_messages[CALLCHAIN_ERROR_COUNT] = {
        [CALLCHAIN_ERROR_SKIPS_CALLER] =
            {"no-frame-record",
             "the function has no frame record here, so the callchain skips its caller"},
        [CALLCHAIN_ERROR_LOSES_CALLERS] =
            {"frame-pointer-clobbered",
             "the function overwrites the frame pointer, so the callchain loses its callers"},
    };
    if (stack_break->callchain_error)
        return callchain_messages[stack_break->callchain_error];
    MessageEntry cause = unwind_error_messages[stack_break->unwind_error];
    if (stack_break->unwind_error == UNWIND_ERROR_UNREADABLE)
        cause.text = "the CFI refers to memory outside the recorded stack";
    return cause;
}

SampleShare profile_format_share(const ProfileSummary *summary, uint64_t sample_count)
{
    const uint64_t permille =
        summary->sample_count ? sample_count * 1000 / summary->sample_count : 0;
    SampleShare share = {"<0.1%"};
    if (permille > 0 || sample_count == 0)
        snprintf(share.text, sizeof share.text, "%u.%u%%", (uint16_t)permille / 10U,
                 (uint16_t)permille % 10U);
    return share;
}

static void report_break(FindingSink *sink, const ProfileSummary *summary,
                         const ProfileBreak *stack_break)
{
    const ProfileFunction *function = &summary->functions.items[stack_break->function_index];
    if (stack_break->is_runtime_stub) {
        sink_add_excuse(sink,
                        &(Excuse){RULE_PROFILE_STACK_BROKEN, EXCUSE_SAMPLED_RUNTIME_STUB, 1,
                                  range_from_size(stack_break->address, 1), function->symbol});
        return;
    }
    AUTO_FREE char *location = function->module_path
                                   ? mem_printf("the frame is at 0x%" PRIx64 " in %s",
                                                stack_break->address, function->module_path)
                                   : mem_strdup("the frame is in no module");
    AUTO_FREE char *recovery = stack_break->repaired_count
                                   ? mem_printf("the machine code gives all callers for %s of them",
                                                format_thousands(stack_break->repaired_count).text)
                                   : nullptr;
    const Finding draft = {.rule = RULE_PROFILE_STACK_BROKEN,
                           .code = range_from_size(stack_break->address, 1),
                           .address = stack_break->address,
                           .sample_count = stack_break->sample_count,
                           .symbol = function->symbol,
                           .related_locations = {location, recovery}};
    sink_emit(sink, &draft, "the stacks of %s of %s samples (%s) break here: %s",
              format_thousands(stack_break->sample_count).text,
              format_thousands(summary->sample_count).text,
              profile_format_share(summary, stack_break->sample_count).text,
              profile_get_break_cause(stack_break).text);
}

void profile_lint_stacks(const ProfileSummary *summary, const LintOptions *options,
                         FileReport *file)
{
    FindingSink sink;
    sink_init(&sink, options, file);
    const bool reports_modules = sink_is_rule_enabled(&sink, RULE_CORE_MODULE_MISSING) &&
                                 sink_is_rule_enabled(&sink, RULE_CORE_MODULE_MISMATCH);
    vec_each (stack_break, &summary->breaks)
        if (stack_break->unwind_error != UNWIND_ERROR_NO_MODULE_FILE || !reports_modules)
            report_break(&sink, summary, stack_break);
    sink_finish(&sink);
    vec_each (finding, &file->findings) {
        AUTO_FREE char *demangled = finding->symbol ? demangle_symbol(finding->symbol) : nullptr;
        finding->function = arena_strdup(&file->arena, demangled);
    }
}

bool profile_has_module_problem(const Module *module)
{
    return !module->binary || module->is_unverified;
}

void profile_lint_module(const Module *module, uint64_t sample_count, const LintOptions *options,
                         FileReport *file)
{
    if (module->state == LOOKUP_FOUND && !module->binary) {
        file->error = arena_strdup(&file->arena, module->error_message);
        return;
    }
    AUTO_FREE char *id = build_id_format(module->build_id);
    file->build_id = *id ? arena_strdup(&file->arena, id) : nullptr;
    FindingSink sink;
    sink_init(&sink, options, file);
    const RuleId rule =
        module->binary ? RULE_CORE_MODULE_UNVERIFIED : get_lookup_failure_rule(module);
    sink_emit(&sink, &(Finding){.rule = rule}, "%s; %s %s a frame in it",
              module->binary
                  ? "the profile has no build id for this module, and this file has another inode "
                    "than the one that ran (perf record --buildid-mmap records all ids)"
                  : module->error_message,
              format_thousands(sample_count).text,
              sample_count == 1 ? "sample has" : "samples have");
    sink_finish(&sink);
}
