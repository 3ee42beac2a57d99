/* Dispatches the results of the machine code analysis to the rules. */
#include "rules/checks.h"

#include "base/parallel.h"
#include "code_checks.h"

typedef struct {
    ConflictFinder conflicts;
    CodeAddresses wrong_calls;
    CacheLinePadding padding;
} WorkerState;

typedef struct {
    Lint *lint;
    CallsVisitor *visit;
    void *context;
    bool checks_conflicts;
    WorkerState *worker_state;                  /* one per worker */
    CfiOutcome *outcomes;                       /* one per function of the model */
    FramePointerUsage *frame_uses;              /* one per function of the model */
    FunctionLocationResults **location_results; /* one per function of the model */
    const CodeObserver *observer;               /* or nullptr */
} CodeCheck;

static void dispatch_calls(void *context, const Disassembly *disassembly)
{
    const CodeCheck *check = context;
    const Region *region = disassembly->region;
    size_t next = 0;
    for (size_t i = 0; i < region->function_count; i++) {
        const size_t first = next;
        const uint64_t end =
            i + 1 < region->function_count ? region->functions[i + 1].code.start : UINT64_MAX;
        while (next < disassembly->calls.count && disassembly->calls.items[next].code.start < end)
            next++;
        const Calls calls = {next > first ? disassembly->calls.items + first : nullptr,
                             next - first, 0};
        check->visit(check->context, &region->functions[i], &calls);
    }
    if (check->observer)
        check->observer->on_decoded(check->observer->context, disassembly);
}

/* Runs the checks that apply with or without CFI. */
static void check_frames(const CodeCheck *check, RegionCheck *region_check)
{
    const Model *model = lint_get_model(check->lint);
    const Disassembly *disassembly = &region_check->disassembly;
    const ptrdiff_t first = disassembly->region->functions - model->functions.items;
    const UnwindPlan *plan = region_check_get_first_plan(region_check);
    check_signal_frames(check->lint, region_check, check->outcomes + first);
    check_locations(check->lint, region_check, plan, check->outcomes + first,
                    check->location_results + first);
    if (disassembly->arch->abi->frame_records.count)
        analysis_find_frame_pointer_usage(region_check->analysis, plan, model,
                                          check->frame_uses + first);
}

static void check_region(void *context, RegionCheck *region_check, unsigned worker_index)
{
    const CodeCheck *check = context;
    WorkerState *worker_state = &check->worker_state[worker_index];
    const Disassembly *disassembly = &region_check->disassembly;
    CfiOutcome *outcomes = check->outcomes + (disassembly->region->functions -
                                              lint_get_model(check->lint)->functions.items);
    check_cfi(check->lint, region_check, &worker_state->wrong_calls, outcomes);
    if (check->checks_conflicts)
        check_frame_conflict(check->lint, &worker_state->conflicts, region_check,
                             &worker_state->wrong_calls);
    if (disassembly->arch->abi)
        check_frames(check, region_check);
    if (check->observer)
        check->observer->on_analyzed(check->observer->context, region_check, worker_index);
}

static void skip_region(void *context, const char *reason)
{
    const CodeCheck *check = context;
    lint_skip_rules(check->lint, NEEDS_CALLS | NEEDS_FLOW, "%s", reason);
}

static void reject_region(void *context)
{
    const CodeCheck *check = context;
    lint_reject_file(check->lint,
                     "a function is larger than the limit of %d MiB or %d instructions",
                     DISASSEMBLY_MAX_BYTES >> 20, DISASSEMBLY_MAX_INSTRUCTIONS);
}

/* Returns false if the file has no machine code or its architecture has no decoder. */
static bool can_decode(Lint *lint)
{
    const Binary *binary = lint_get_model(lint)->binary;
    const Arch *arch = binary->image->arch;
    const char *name = binary->image->arch->name;
    if (!binary->has_code)
        lint_skip_rules(lint, NEEDS_CALLS | NEEDS_FLOW, "a debug file contains no machine code");
    else if (!arch->decode)
        lint_skip_rules(lint, NEEDS_CALLS | NEEDS_FLOW, "no instruction decoder for %s", name);
    else if (!arch->abi)
        lint_skip_rules(lint, NEEDS_FLOW, "no instruction model for %s", name);
    else if (!arch->abi->frame_records.count)
        lint_skip_rules(lint, NEEDS_FRAME_RECORDS, "%s has no frame records", name);
    return binary->has_code && arch->decode;
}

void check_code(Lint *lint, CallsVisitor *visit, void *context)
{
    const Model *model = lint_get_model(lint);
    const unsigned jobs = lint_get_options(lint)->jobs;
    AUTO_FREE CfiOutcome *outcomes = mem_alloc(model->functions.count, sizeof *outcomes);
    AUTO_FREE FramePointerUsage *frame_uses = mem_alloc(model->functions.count, sizeof *frame_uses);
    AUTO_FREE FunctionLocationResults **location_results =
        mem_alloc(model->functions.count, sizeof(FunctionLocationResults *));
    if (can_decode(lint)) {
        AUTO_FREE WorkerState *worker_state = mem_alloc(jobs, sizeof *worker_state);
        const bool has_both_tables = unwind_get_fdes(model->unwind, FRAME_EH)->count &&
                                     unwind_get_fdes(model->unwind, FRAME_DEBUG)->count;
        const CodeObserver *observer =
            model->binary->image->arch->abi ? lint_get_code_observer(lint) : nullptr;
        CodeCheck check = {lint,     visit,      context,          has_both_tables, worker_state,
                           outcomes, frame_uses, location_results, observer};
        if (observer)
            observer->on_start(observer->context, model);
        analyze_code(model, jobs,
                     &(AnalysisCallbacks){dispatch_calls, check_region, skip_region, reject_region,
                                          &check, .is_exhaustive = false});
        for (unsigned i = 0; i < jobs; i++) {
            conflict_finder_deinit(&worker_state[i].conflicts);
            vec_free(&worker_state[i].wrong_calls);
        }
    }
    report_cfi_outcomes(lint, outcomes);
    report_frame_pointers(lint, frame_uses);
    report_locations(lint, location_results);
}
