#include "symbolized_pcs.h"

#include "base/demangle.h"
#include "crash_info.h"
#include "tail_calls.h"
#include "unwind_failures.h"

#include <inttypes.h>

static const char *get_arch_name(const Target *target)
{
    return target->arch->name;
}

void core_unwind_threads(Modules *modules, CoreReport *report)
{
    *report = (CoreReport){.pid = modules->target->proc_directory ? modules->target->pid : 0};
    stacks_unwind(modules, &report->stacks);
    core_collect_pcs(report, modules);
}

/* Returns whether a debugger misses libraries. A static executable has no list to miss. */
static bool check_link_map(FindingSink *sink, const Modules *modules)
{
    const LinkMapError *error = &modules->link_map_error;
    if (!error->structure || !modules->target->auxv.interpreter)
        return false;
    if (!target_is_address_truncated(modules->target, error->address) ||
        !sink_is_rule_enabled(sink, RULE_CORE_TRUNCATED))
        sink_emit(sink, &(Finding){.rule = RULE_CORE_LINK_MAP_MISSING},
                  "gdb cannot read the dynamic loader's list of libraries: %s %s", error->structure,
                  error->is_corrupt ? "is corrupt: its l_prev is not the preceding entry"
                                    : "is in memory that the core omits");
    return sink_is_rule_enabled(sink, RULE_CORE_LINK_MAP_MISSING);
}

void core_add_tail_calls(CoreReport *report, LintedModule *const *modules, size_t module_count)
{
    find_tail_calls(report, modules, module_count);
    core_symbolize_tail_calls(report, modules);
}

void core_lint_process(const Modules *modules, const LintOptions *options, CoreReport *report,
                       FileReport *file)
{
    Target *target = modules->target;
    crash_info_collect(report, target);
    file->arch = get_arch_name(target);
    FindingSink sink;
    sink_init(&sink, options, file);
    check_stacks(&sink, modules, report);
    report->is_link_map_missing = check_link_map(&sink, modules);
    if (target->declared_size > target->size)
        sink_emit(&sink, &(Finding){.rule = RULE_CORE_TRUNCATED},
                  "the core file is truncated: it has %" PRIu64 " of the %" PRIu64
                  " bytes that its program headers describe%s",
                  target->size, target->declared_size,
                  target->threads.count
                      ? ""
                      : "; the thread registers (NT_PRSTATUS) are in the missing part");
    sink_finish(&sink);
    vec_each (finding, &file->findings) {
        AUTO_FREE char *demangled = finding->symbol ? demangle_symbol(finding->symbol) : nullptr;
        finding->function = arena_strdup(&file->arena, demangled);
    }
}

/* The user cannot add debug info to the vDSO, and needs none for a library without frames. */
static void adjust_module_options(const Module *module, bool has_frame, LintOptions *options)
{
    RuleSetting *missing = &options->rules[RULE_DEBUG_INFO_MISSING];
    if (module->kind == MODULE_VDSO)
        missing->enabled = false;
    else if (!has_frame && missing->severity == SEVERITY_ERROR)
        missing->severity = SEVERITY_WARNING;

    if (module->state != LOOKUP_FOUND) {
        options->caller_finding.rule = get_lookup_failure_rule(module);
        options->caller_finding.message = module->error_message;
    } else if (module->is_unverified && has_frame) {
        options->caller_finding.rule = RULE_CORE_MODULE_UNVERIFIED;
        options->caller_finding.message =
            "the core has no build id for this module, so its file was matched by segment layout "
            "only and may be a different build";
    }
}

static void report_missing_module(const Modules *modules, const Module *module,
                                  const LintOptions *options, FileReport *file)
{
    AUTO_FREE char *id = build_id_format(module->build_id);
    file->arch = get_arch_name(modules->target);
    file->build_id = *id ? arena_strdup(&file->arena, id) : nullptr;
    FindingSink sink;
    sink_init(&sink, options, file);
    sink_emit(&sink, &(Finding){.rule = get_lookup_failure_rule(module)}, "%s",
              module->error_message);
    for (RuleId rule = 0; rule < RULE_COUNT; rule++)
        if (!rule_has_trait(rule, TRAIT_CORE_ONLY))
            sink_skip_rule(&sink, rule, "the module's file was not found");
    sink_finish(&sink);
}

Lint *core_lint_module(Modules *modules, Module *module, bool has_frame, LintOptions *options,
                       FileReport *file)
{
    const bool is_found = module->state == LOOKUP_FOUND;
    if (!is_found && !module->debug_only) {
        report_missing_module(modules, module, options, file);
        return nullptr;
    }
    const Binary *binary = is_found ? module_open(modules, module) : module->debug_only;
    if (!binary) {
        file->error = arena_strdup(&file->arena, module->error_message);
        return nullptr;
    }
    adjust_module_options(module, has_frame, options);
    return lint_run(binary, options, file);
}

void core_report_deinit(CoreReport *report)
{
    stacks_free(&report->stacks);
    vec_each (pc_info, &report->pcs) {
        vec_free(&pc_info->functions);
        vec_free(&pc_info->findings);
    }
    vec_each (pc_info, &report->tail_call_pcs)
        vec_free(&pc_info->functions);
    vec_free(&report->tail_call_pcs);
    vec_free(&report->tail_call_chains);
    vec_free(&report->pcs);
    vec_free(&report->keys);
    arena_deinit(&report->text);
}
