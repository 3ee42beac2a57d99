#include "partial_pass.h"

#include "flow/driver.h"
#include "model/unwind_tables.h"
#include "toolchain/routines.h"

constexpr uint64_t METHOD_ALIGNMENT = 16;
/* Bytes on each side of selected code. */
constexpr uint64_t SELECTION_MARGIN = 32 << 10;

bool image_allows_partial_pass(const Image *image)
{
    vec_each (section, &image->sections)
        if (section_is_image_heap(section->name))
            return image->arch->abi != nullptr;
    return false;
}

/* Code that is not aligned is no method, so it may call the code without an FDE. */
static void select_unless_repaired_method(const Model *model, Range code, Ranges *selection)
{
    const uint64_t start = code.start > SELECTION_MARGIN ? code.start - SELECTION_MARGIN : 0;
    if (code.start % METHOD_ALIGNMENT ||
        !range_is_empty(ranges_find_first_gap(&model->unwind->index[FRAME_EH].covered, code)))
        vec_push(selection, {start, range_from_size(code.end, SELECTION_MARGIN).end});
}

/* The full pass reports these. */
static void ignore_skipped_region(void *, const char *)
{
}

static void ignore_exceeded_limit(void *)
{
}

static void analyze_selected_code(const Model *model, unsigned jobs, CodeObserver observer)
{
    Ranges selection = {};
    vec_each (function, &model->functions)
        select_unless_repaired_method(model, function->code, &selection);
    vec_each (gap, &model->gaps)
        select_unless_repaired_method(model, *gap, &selection);
    ranges_normalize(&selection);
    observer.on_start(observer.context, model);
    analyze_code(model, jobs,
                 &(AnalysisCallbacks){observer.on_decoded, observer.on_analyzed,
                                      ignore_skipped_region, ignore_exceeded_limit,
                                      observer.context, .selection = &selection});
    vec_free(&selection);
}

bool run_partial_pass(TableRepair *repair, const Binary *repaired, unsigned jobs)
{
    Model model;
    model_build(&model, repaired, jobs, UINT64_MAX, (ScopeObserver){});
    TableRepair *later = table_repair_new(jobs);
    table_repair_set_first_pass(later, repair);
    analyze_selected_code(&model, jobs, table_repair_get_observer(later));
    table_repair_finish(later, &model);
    const bool is_extended = table_repair_extend(repair, later);
    table_repair_free(later);
    model_deinit(&model);
    return is_extended;
}
