#include "repair/fix.h"

#include "atomic_write.h"
#include "elf/file.h"
#include "finding_comparison.h"
#include "partial_pass.h"
#include "refusals.h"
#include "repair/rewrite.h"
#include "rules/lint.h"

#include <errno.h>
#include <inttypes.h>

/* Each pass adds the FDEs of the code that those of the previous pass have revealed. */
constexpr unsigned MAX_REPAIR_PASSES = 8;

/* One run of the rules, and the repair that the file needs. */
typedef struct {
    FileReport report;
    Lint *lint;
    TableRepair *repair;
} RepairPass;

typedef struct {
    const Input *input;
    const FixOptions *options;
    const LintOptions
        *lint; /* the user's rules and the default ones, which --ignore cannot disable */
    const Binary *original;
    char *real_path;
    RepairPass original_pass, repaired_pass;
    RewrittenFile rewritten; /* empty if there is nothing to repair */
    Binary *repaired;
    size_t resolved_count; /* findings that are gone, of any rule */
    FixResult *result;
} FixJob;

/* The functions that return `char *` return a malloc'ed error message, or null on success. */

static void run_pass(const FixJob *job, const Binary *binary, RepairPass *pass)
{
    file_report_init(&pass->report, job->input->path);
    pass->repair = table_repair_new(job->lint->jobs);
    table_repair_set_first_pass(pass->repair, job->original_pass.repair);
    pass->lint = lint_run_observed(binary, job->lint, &pass->report,
                                   table_repair_get_observer(pass->repair));
    if (!pass->report.error)
        table_repair_finish(pass->repair, lint_get_model(pass->lint));
}

static void deinit_pass(RepairPass *pass)
{
    table_repair_free(pass->repair);
    if (pass->lint)
        lint_free(pass->lint);
    file_report_deinit(&pass->report);
    *pass = (RepairPass){};
}

static bool record_repair(const TableRepair *repair, const Image *image, FixResult *result)
{
    result->unfixed.count = result->notes.count = 0;
    vec_each (function, table_repair_get_unfixed(repair))
        vec_push(&result->unfixed,
                 {function->address, arena_strdup(&result->strings, function->symbol),
                  arena_strdup(&result->strings, function->reason)});
    bool has_changes = false;
    for (RepairedSection section = 0; section < REPAIRED_SECTION_COUNT; section++) {
        result->changed_sections[section] = table_repair_changes_section(repair, section);
        has_changes |= result->changed_sections[section];
    }
    if (result->changed_sections[REPAIRED_DEBUG_FRAME] &&
        !result->changed_sections[REPAIRED_EH_FRAME] && image->arch->has_exidx)
        vec_push(&result->notes, "run-time unwinding is not repaired: it uses .ARM.exidx, and only "
                                 "debuggers and profilers read .debug_frame");
    return has_changes;
}

/* Sets job->rewritten and job->repaired from the repair of the original. */
static char *rewrite_and_open(FixJob *job)
{
    binary_close(job->repaired);
    job->repaired = nullptr;
    vec_free(&job->rewritten.bytes);
    const char *error = rewrite_file(lint_get_model(job->original_pass.lint),
                                     job->original_pass.repair, &job->rewritten);
    if (error)
        return mem_strdup(error);
    AUTO_FREE char *open_error = nullptr;
    job->repaired = input_open_replacement(
        job->input, (Bytes){job->rewritten.bytes.items, job->rewritten.bytes.count},
        job->options->search, &open_error);
    return job->repaired ? nullptr : mem_printf("the repaired file cannot be read: %s", open_error);
}

/* Adds most of what the first FDEs reveal, so that one full pass usually suffices. */
static char *run_partial_passes(FixJob *job)
{
    bool is_extended = !job->original->dwarf && image_allows_partial_pass(job->original->image);
    for (unsigned pass_index = 0; is_extended && pass_index < MAX_REPAIR_PASSES; pass_index++) {
        char *error = rewrite_and_open(job);
        if (error)
            return error;
        is_extended = run_partial_pass(job->original_pass.repair, job->repaired, job->lint->jobs);
    }
    return nullptr;
}

/* Rewrites the original until the result needs no further repair, so a second run changes nothing.
 */
static char *rewrite_to_fixed_point(FixJob *job)
{
    TableRepair *repair = job->original_pass.repair;
    RepairPass *pass = &job->repaired_pass;
    for (unsigned pass_index = 0; pass_index < MAX_REPAIR_PASSES; pass_index++) {
        deinit_pass(pass);
        char *error = rewrite_and_open(job);
        if (error)
            return error;
        run_pass(job, job->repaired, pass);
        if (pass->report.error)
            return mem_printf("the repaired file cannot be checked: %s", pass->report.error);
        if (!table_repair_extend(repair, pass->repair)) {
            record_repair(repair, job->original->image, job->result);
            return nullptr;
        }
    }
    return mem_strdup("the repair of the unwind tables does not converge");
}

static char *compare_reports(FixJob *job)
{
    const RepairPass *original = &job->original_pass, *repaired = &job->repaired_pass;
    FindingList findings = {};
    collect_unmatched_findings(&repaired->report, &original->report, &findings);
    remove_revealed_findings(lint_get_model(original->lint), &original->report, &findings);
    char *error = nullptr;
    if (findings.count > 0) {
        lint_symbolize_findings(repaired->lint, findings.items, 1);
        const Finding *first = findings.items[0];
        error = mem_printf("the repaired file would have a new finding, %s at 0x%" PRIx64 ": %s",
                           rule_table[first->rule].name, first->address, first->message);
    }
    findings.count = 0;
    collect_unmatched_findings(&original->report, &repaired->report, &findings);
    job->resolved_count = findings.count;
    vec_each (finding, &findings)
        job->result->fixed_count += job->options->lint->rules[(*finding)->rule].enabled;
    vec_free(&findings);
    return error;
}

static void add_strip_notes(const FixJob *job)
{
    /* objcopy and GNU strip discard the section that protects the table; see segment_layout.c. */
    if (job->rewritten.moves_program_headers && image_find_section(job->original->image, ".symtab"))
        vec_push(&job->result->notes,
                 "the program headers moved, and eu-strip would erase them if GNU objcopy or "
                 "strip -g runs before it; in that case, repair the file last");
    if (job->rewritten.is_loader_dependent)
        vec_push(&job->result->notes,
                 "if this executable is stripped afterwards, it does not start under qemu-user or "
                 "Linux before 5.18; strip it before the repair");
}

/* Whether the result equals the original, because each FDE that was added has been withdrawn. */
static bool is_entirely_withdrawn(const FixJob *job)
{
    const Unwind *before = lint_get_model(job->original_pass.lint)->unwind,
                 *after = lint_get_model(job->repaired_pass.lint)->unwind;
    for (FrameKind kind = 0; kind < FRAME_KIND_COUNT; kind++)
        if (unwind_get_fdes(before, kind)->count != unwind_get_fdes(after, kind)->count)
            return false;
    return job->resolved_count == 0 && table_repair_has_withdrawals(job->original_pass.repair);
}

static void discard_repaired_file(FixJob *job)
{
    deinit_pass(&job->repaired_pass);
    binary_close(job->repaired);
    job->repaired = nullptr;
    vec_free(&job->rewritten.bytes);
}

/* Leaves job->repaired null if the original needs no change. */
static char *rewrite_and_verify(FixJob *job)
{
    char *error = run_partial_passes(job);
    if (!error)
        error = rewrite_to_fixed_point(job);
    if (!error)
        error = compare_reports(job);
    if (!error && is_entirely_withdrawn(job)) {
        discard_repaired_file(job);
        memset(job->result->changed_sections, 0, sizeof job->result->changed_sections);
    }
    return error;
}

/* Takes over the result of `next`, which has repaired job->repaired. */
static void adopt_result(FixJob *job, FixJob *next)
{
    next->rewritten.moves_program_headers |= job->rewritten.moves_program_headers;
    next->rewritten.is_loader_dependent |= job->rewritten.is_loader_dependent;
    discard_repaired_file(job);
    job->rewritten = next->rewritten;
    job->repaired = next->repaired;
    for (RepairedSection section = 0; section < REPAIRED_SECTION_COUNT; section++)
        next->result->changed_sections[section] |= job->result->changed_sections[section];
    next->result->fixed_count += job->result->fixed_count;
    vec_free(&next->result->notes);
    next->result->notes = job->result->notes;
    job->result->notes = (typeof(job->result->notes)){};
    next->result->output_path = job->result->output_path;
    fix_result_free(job->result);
    job->result = next->result;
}

/*
 * A withdrawn FDE is not tried again within a job, but may hold among the FDEs that were added
 * after it. So the result is repaired as a second run would repair it, which then changes nothing.
 */
static void retry_withdrawn_entries(FixJob *job)
{
    bool is_changed = job->repaired && table_repair_has_withdrawals(job->original_pass.repair);
    for (unsigned round = 0; is_changed && round < MAX_REPAIR_PASSES; round++) {
        FixJob next = {job->input, job->options, job->lint, job->repaired,
                       .result = mem_alloc(1, sizeof(FixResult))};
        run_pass(&next, next.original, &next.original_pass);
        const bool has_changes =
            !next.original_pass.report.error &&
            record_repair(next.original_pass.repair, next.original->image, next.result);
        AUTO_FREE char *error = has_changes ? rewrite_and_verify(&next) : nullptr;
        is_changed = !error && next.repaired;
        deinit_pass(&next.repaired_pass);
        deinit_pass(&next.original_pass);
        if (is_changed) {
            adopt_result(job, &next);
        } else {
            discard_repaired_file(&next);
            fix_result_free(next.result);
        }
    }
}

static char *repair_original(FixJob *job)
{
    char *error = refusal_check_contents(job->original->image, job->real_path);
    if (!error && !job->options->output_path)
        error = refusal_check_symlink(job->real_path, job->options->input_paths,
                                      job->options->input_path_count);
    if (!error)
        error = rewrite_and_verify(job);
    if (error || !job->repaired)
        return error;
    retry_withdrawn_entries(job);
    add_strip_notes(job);
    return nullptr;
}

static char *run_job(FixJob *job)
{
    char *error = refusal_check_input(job->input, job->original);
    if (error)
        return error;
    job->real_path = realpath(input_get_file_path(job->input), nullptr);
    if (!job->real_path)
        return mem_printf("cannot resolve its path: %s", strerror(errno));

    const Image *image = job->original->image;
    run_pass(job, job->original, &job->original_pass);
    if (job->original_pass.report.error)
        return mem_strdup(job->original_pass.report.error);
    if (record_repair(job->original_pass.repair, image, job->result))
        error = repair_original(job);
    const Bytes contents = {job->rewritten.bytes.items, job->rewritten.bytes.count};
    const char *output_path = job->options->output_path;
    if (error || (contents.size == 0 && !output_path))
        return error;
    return atomic_write_file(output_path ? output_path : job->real_path,
                             contents.size > 0 ? contents : image_get_file_bytes(image),
                             image_get_file_buffer(image), !output_path);
}

/* Returns whether any rule was disabled. */
static bool enable_default_rules(LintOptions *options)
{
    bool is_changed = false;
    for (RuleId rule = 0; rule < RULE_COUNT; rule++)
        if (!options->rules[rule].enabled && !rule_table[rule].off_by_default)
            is_changed = options->rules[rule].enabled = true;
    return is_changed;
}

Lint *fix_input(const Input *input, const FixOptions *options, Binary **binary, FileReport *report,
                FixResult **result)
{
    LintOptions extended_options = *options->lint;
    extended_options.collects_metric_details = false;
    const bool has_other_rules = enable_default_rules(&extended_options);
    FixJob job = {.input = input,
                  .options = options,
                  .lint = has_other_rules ? &extended_options : options->lint,
                  .original = *binary,
                  .result = mem_alloc(1, sizeof(FixResult))};
    job.result->output_path = options->output_path;
    AUTO_FREE char *error = run_job(&job);
    Lint *lint = nullptr;
    RepairPass *last_pass = job.repaired ? &job.repaired_pass : &job.original_pass;
    if (!error && !has_other_rules && last_pass->lint) {
        lint = last_pass->lint;
        last_pass->lint = nullptr;
        lint_move_report(lint, report);
    }
    deinit_pass(&job.repaired_pass);
    deinit_pass(&job.original_pass);
    vec_free(&job.rewritten.bytes);
    free(job.real_path);
    if (error) {
        report->error = arena_printf(&report->arena, "not fixed: %s", error);
        binary_close(job.repaired);
        fix_result_free(job.result);
        return nullptr;
    }
    if (job.repaired) {
        binary_close(*binary);
        *binary = job.repaired;
    }
    *result = job.result;
    return lint ? lint : lint_run(*binary, options->lint, report);
}

void fix_result_free(FixResult *result)
{
    if (!result)
        return;
    vec_free(&result->unfixed);
    vec_free(&result->notes);
    arena_deinit(&result->strings);
    free(result);
}
