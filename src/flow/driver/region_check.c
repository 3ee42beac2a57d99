#include "flow/region_check.h"

#include "../solver/analysis_internal.h"
#include "flow/stack_switches.h"

void region_check_init(RegionCheck *check, const Model *model, const Program *program)
{
    const Arch *arch = model->binary->image->arch;
    *check = (RegionCheck){.disassembly = {.program = program, .arch = arch},
                           .derived = analysis_new(),
                           .loader = {.model = model, .abi = arch->abi}};
    check->analysis = check->derived;
    for (UnwindTable table = 0; table < UNWIND_TABLE_COUNT; table++)
        check->check_buffers[table] = table_check_new();
}

void region_check_deinit(RegionCheck *check)
{
    disassembly_deinit(&check->disassembly);
    analysis_free(check->derived);
    if (check->alternative)
        analysis_free(check->alternative);
    plan_loader_deinit(&check->loader);
    vec_free(&check->entries);
    vec_free(&check->unchecked_exits);
    for (UnwindTable table = 0; table < UNWIND_TABLE_COUNT; table++) {
        plan_deinit(&check->plans[table]);
        table_check_free(check->check_buffers[table]);
    }
}

static void load_plans(RegionCheck *check, const Region *region)
{
    plan_loader_select_region(&check->loader, region);
    for (UnwindTable table = 0; table < UNWIND_TABLE_COUNT; table++) {
        UnwindPlan *plan = &check->plans[table];
        const bool is_loaded = plan_load(&check->loader, region, table, plan);
        check->checks[table] = is_loaded ? check->check_buffers[table] : nullptr;
        if (is_loaded && !check->exception_edges && plan->exception_edges.call_sites.count)
            check->exception_edges = &plan->exception_edges;
    }
}

/* Without an Abi no plan is loaded, but the landing pads are still code. */
static const LsdaCallSites *read_call_sites(RegionCheck *check, const Region *region)
{
    const Unwind *unwind = check->loader.model->unwind;
    const Fde *fde = unwind_find_fde(unwind, FRAME_EH, region->code.start);
    if (!fde || fde->code.start != region->code.start)
        return nullptr;
    unwind_read_call_sites(unwind, fde, &check->loader.call_sites);
    return &check->loader.call_sites;
}

bool region_check_decode(RegionCheck *check, const Region *region, RegionEdgeSpan incoming_edges)
{
    const LsdaCallSites *call_sites = nullptr;
    check->exception_edges = nullptr;
    if (check->loader.abi)
        load_plans(check, region);
    else
        call_sites = read_call_sites(check, region);
    if (check->exception_edges)
        call_sites = &check->exception_edges->call_sites;

    check->entries.count = 0;
    for (size_t i = 0; call_sites && i < call_sites->count; i++)
        if (call_sites->items[i].landing_pad)
            vec_push(&check->entries, call_sites->items[i].landing_pad);
    for (size_t i = 0; i < incoming_edges.count; i++)
        vec_push(&check->entries, incoming_edges.items[i].target);
    if (!disassembly_decode(&check->disassembly, region,
                            image_get_code(check->loader.model->binary->image, region->code),
                            &check->entries))
        return false;
    for (UnwindTable table = 0; table < UNWIND_TABLE_COUNT; table++)
        if (check->checks[table] && check->plans[table].has_signal_frame)
            plan_exclude_signal_trampolines(&check->plans[table], &check->disassembly);
    return true;
}

static bool check_tables(RegionCheck *check)
{
    bool is_verified = true;
    for (UnwindTable table = 0; table < UNWIND_TABLE_COUNT; table++)
        if (check->checks[table])
            is_verified &=
                table_check_run(check->checks[table], check->analysis, &check->plans[table]);
    return is_verified;
}

static bool analyze_and_check(RegionCheck *check, const AnalysisInput *input)
{
    analysis_run(check->analysis, &check->disassembly, input);
    return check_tables(check);
}

/* Leaves check->derived unchanged. */
static bool check_alternative(RegionCheck *check, const AnalysisInput *input)
{
    if (!check->alternative)
        check->alternative = analysis_new();
    check->analysis = check->alternative;
    return analyze_and_check(check, input);
}

static size_t count_mismatches(const RegionCheck *check)
{
    size_t count = 0;
    for (UnwindTable table = 0; table < UNWIND_TABLE_COUNT; table++)
        count += check->checks[table] ? table_check_count_mismatches(check->checks[table]) : 0;
    return count;
}

static bool describes_dropped_path(const RegionCheck *check)
{
    for (UnwindTable table = 0; table < UNWIND_TABLE_COUNT; table++)
        if (check->checks[table] && table_check_describes_dropped_path(check->checks[table]))
            return true;
    return false;
}

/* Whether the first row of a local subroutine does not describe a frame of its own. */
static bool contradicts_subroutine_frame(const FrameAnalysis *analysis)
{
    vec_each (origin, &analysis->origins)
        if (analysis->cfg.has_subroutine && origin->contradicts_row && origin->block != NO_BLOCK &&
            analysis->cfg.blocks.items[origin->block].is_called &&
            !analysis->context.abi->pushed_by_call)
            return true;
    return false;
}

void region_check_make_exhaustive(RegionCheck *check)
{
    AnalysisInput input = check->derived->input;
    if (input.is_exhaustive)
        return;
    input.is_exhaustive = true;
    analysis_run(check->derived, &check->disassembly, &input);
}

bool region_check_run(RegionCheck *check, EntryKind entry, RegionEdgeSpan incoming_edges,
                      bool is_exhaustive)
{
    check->analysis = check->derived;
    check->unchecked_exits.count = 0;
    if (!check->loader.abi)
        return true;
    AnalysisInput input = {check->loader.convention, check->exception_edges, incoming_edges,
                           .entry = entry, .is_exhaustive = is_exhaustive};
    for (UnwindTable table = 0; table < UNWIND_TABLE_COUNT; table++)
        input.extra_registers |= check->checks[table] ? check->plans[table].described_scratch : 0;
    if (analyze_and_check(check, &input))
        return true;
    input.is_exhaustive = true;
    if (!check->analysis->input.is_exhaustive && analyze_and_check(check, &input))
        return true;

    if (describes_dropped_path(check)) {
        input.prefers_later_edges = true;
        check_alternative(check, &input);
    }

    const size_t mismatch_count = count_mismatches(check);
    if (mismatch_count == 0)
        return false;

    /* The code may allow a second reading, and the tables may follow either. */
    AnalysisInput alternative = input;
    alternative.inlines_subroutines = check->analysis->cfg.has_subroutine;
    alternative.infers_no_cleanup = check->analysis->has_inferred_cleanup;
    alternative.convention.has_exact_millicode_frames =
        check->loader.abi->get_millicode_frame &&
        check->loader.model->binary->image->type == ET_REL;
    if (!alternative.inlines_subroutines && !alternative.infers_no_cleanup &&
        !alternative.convention.has_exact_millicode_frames)
        return false;
    const bool requires_alternative = contradicts_subroutine_frame(check->analysis);
    const bool is_verified = check_alternative(check, &alternative);
    if (count_mismatches(check) < mismatch_count || requires_alternative)
        return is_verified;
    if (input.prefers_later_edges)
        return check_alternative(check, &input);
    check->analysis = check->derived;
    return check_tables(check);
}

TableCheck *region_check_get_first(const RegionCheck *check)
{
    for (UnwindTable table = 0; table < UNWIND_TABLE_COUNT; table++)
        if (check->checks[table])
            return check->checks[table];
    return nullptr;
}

const UnwindPlan *region_check_get_first_plan(RegionCheck *check)
{
    for (UnwindTable table = 0; table < UNWIND_TABLE_COUNT; table++)
        if (check->checks[table])
            return &check->plans[table];
    plan_build_empty(&check->plans[0], check->loader.abi, check->loader.convention);
    return &check->plans[0];
}
