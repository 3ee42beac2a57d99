#include "flow/model_program.h"

#include "flow/calls.h"
#include "flow/summaries.h"
#include "program_data.h"
#include "reference_index.h"
#include "toolchain/routines.h"

constexpr uint64_t MAX_FRAGMENT_GAP = 4096; /* bytes between two sections of one function */

static const Function *find_function(const void *model, uint64_t address)
{
    return model_find_function(model, address);
}

static Code get_code(const void *context, Range range)
{
    const Model *model = context;
    return image_get_code(model->binary->image, range);
}

static bool is_instruction_start(const void *model, uint64_t address)
{
    return model_is_row_start(model, address);
}

static bool is_branch_target(const void *context, uint64_t address)
{
    const Model *model = context;
    return ranges_find(&model->layout.code, address) || symbols_find_import(model->binary, address);
}

static const char *find_import(const void *context, uint64_t address)
{
    const Model *model = context;
    return symbols_find_import(model->binary, address);
}

static bool may_return(const void *model, const Call *call)
{
    return !routine_has_role(call_get_target_name(model, call), ROLE_NORETURN);
}

static bool is_resolved_locally(const void *model, const Call *call)
{
    return call_is_resolved_locally(model, call);
}

static CodeSourceKind get_source_kind(const void *model, const Function *function)
{
    (void)model;
    const Producer *producer = function_get_producer(function);
    if (!producer)
        return CODE_SOURCE_UNKNOWN;
    return producer_has_trait(producer, TRAIT_HAND_WRITTEN) ? CODE_SOURCE_ASSEMBLY
                                                            : CODE_SOURCE_COMPILER;
}

static bool is_fragment_of(const void *model, const Function *fragment, const Function *parent)
{
    (void)model;
    if (fragment->is_fragment && fragment->unit == parent->unit && fragment->die == parent->die)
        return true;
    return fragment->symbol && parent->symbol &&
           routine_is_fragment_of(fragment->symbol->name, parent->symbol->name);
}

Program program_from_model(const Model *model)
{
    return (Program){
        .context = model,
        .functions = model->functions.items,
        .summaries = summary_cache_new(model->functions.count),
        .elf_flags = model->binary->image->flags,
        .labels = &model->layout.other_symbols,
        .starts_in_thumb = model->binary->image->entry & 1,
        .find_function = find_function,
        .get_code = get_code,
        .is_instruction_start = is_instruction_start,
        .is_branch_target = is_branch_target,
        .find_import = find_import,
        .may_return = may_return,
        .is_resolved_locally = is_resolved_locally,
        .get_source_kind = get_source_kind,
        .is_fragment_of = is_fragment_of,
        .read_data = read_model_data,
        .toc_pointer = get_toc_pointer(model->binary->image),
        .find_next_reference = reference_index_find_next,
        .references = reference_index_new(model),
    };
}

void program_deinit(Program *program)
{
    summary_cache_free(program->summaries);
    reference_index_free(program->references);
}

static bool is_same_section(const Model *model, uint64_t a, uint64_t b)
{
    return image_find_section_by_address(model->binary->image, a) ==
           image_find_section_by_address(model->binary->image, b);
}

/* Adjacent basic block sections of one function are one region, and so is a group. */
static bool continues_region(const Function *function, const Region *region)
{
    const Function *first = region->functions;
    return function->code.start - region->code.end < MAX_FRAGMENT_GAP &&
           (function->continues_group ? !function->is_stub && !function[-1].is_stub
                                      : is_fragment_of(nullptr, function, first) &&
                                            !is_fragment_of(nullptr, first, first));
}

Regions regions_from_model(const Model *model)
{
    const Ranges *fdes = unwind_get_fde_ranges(model->unwind);
    size_t next_fde = 0;
    uint64_t fde_end = 0; /* the highest end address of the last region's FDEs */
    Regions regions = {};
    vec_reserve(&regions, model->functions.count);

    vec_each (function, &model->functions) {
        Region *last = regions.count ? vec_last(&regions) : nullptr;
        const uint64_t start = function->code.start;
        if (last &&
            (start < last->code.end || start < fde_end || continues_region(function, last)) &&
            is_same_section(model, last->code.start, start)) {
            last->function_count++;
            if (function->code.end > last->code.end)
                last->code.end = function->code.end;
        } else {
            if (last && last->code.end > start)
                last->code.end = start;
            vec_push(&regions, {function->code, function, 1});
            fde_end = 0;
        }
        for (; next_fde < fdes->count && fdes->items[next_fde].start <= start; next_fde++)
            if (fdes->items[next_fde].end > fde_end)
                fde_end = fdes->items[next_fde].end;
    }
    return regions;
}

bool region_is_named_fragment(const Region *region)
{
    return is_fragment_of(nullptr, region->functions, region->functions);
}

size_t regions_find(const Regions *regions, uint64_t address)
{
    const size_t after = vec_upper_bound(regions, code.start, address);
    return after && range_contains(regions->items[after - 1].code, address) ? after - 1
                                                                            : regions->count;
}
