/* Merges the functions from DIEs, symbols and FDEs into one list of disjoint ranges. */
#include "build.h"

#include "base/sort.h"
#include "toolchain/routines.h"

constexpr size_t MAX_PADDING = 63;

static bool matches_symbol_size(const Symbol *symbol, Range code)
{
    return symbol && symbol->size == range_get_size(code);
}

/* Of the subprogram ranges at one address, the Function is built from the first. */
static void index_subprograms(DebugModel *debug, const Layout *layout)
{
    VEC(struct {
        uint64_t start;
        const SubprogramRange *subprogram;
    })
    order = {};
    vec_each (unit, &debug->units) {
        vec_each (subprogram, &unit->subprograms)
            vec_push(&order, {subprogram->code.start, subprogram});
        vec_each (address, &unit->empty_functions)
            vec_push(&debug->empty_functions, {*address});
    }
    vec_sort_by(&order, start);
    vec_sort_by(&debug->empty_functions, address);

    vec_reserve(&debug->subprograms, order.count);
    size_t first = 0;
    vec_each (entry, &order) {
        const SubprogramRange *subprogram = entry->subprogram;
        if (debug->subprograms.count == 0 ||
            debug->subprograms.items[first]->code.start != entry->start) {
            first = debug->subprograms.count;
        } else if (!range_equals(debug->subprograms.items[first]->code, subprogram->code) &&
                   matches_symbol_size(layout_find_symbol(layout, entry->start),
                                       subprogram->code)) {
            subprogram = debug->subprograms.items[first];
            debug->subprograms.items[first] = entry->subprogram;
        }
        vec_push(&debug->subprograms, subprogram);
        vec_push(&debug->subprogram_starts, {entry->start});
        vec_push(&debug->subprogram_code, entry->subprogram->code);
    }
    ranges_normalize(&debug->subprogram_code);
    vec_free(&order);
}

static void add_dwarf_functions(Functions *functions, const DebugModel *debug, const Layout *layout)
{
    vec_each (entry, &debug->subprograms) {
        const SubprogramRange *subprogram = *entry;
        Function *last = functions->count ? vec_last(functions) : nullptr;
        if (last && last->code.start == subprogram->code.start) {
            last->is_merged |= range_equals(last->code, subprogram->code);
            continue;
        }
        if (last && subprogram->code.start < last->code.end) {
            /* A second entry point if the symbol's size matches; else the previous DIE is too long.
             */
            if (matches_symbol_size(last->symbol, last->code) &&
                range_encloses(last->code, subprogram->code))
                continue;
            last->code.end = subprogram->code.start;
        }
        vec_push(functions, {
                                .code = subprogram->code,
                                .symbol = layout_find_symbol(layout, subprogram->code.start),
                                .unit = subprogram->unit,
                                .die = subprogram->die,
                                .is_fragment = subprogram->is_fragment,
                            });
    }
}

void functions_fill_gaps(Functions *functions, Functions *found)
{
    Functions merged = {};
    vec_reserve(&merged, functions->count + found->count);
    size_t next = 0;
    vec_each (candidate, found) {
        while (next < functions->count &&
               functions->items[next].code.start <= candidate->code.start)
            merged.items[merged.count++] = functions->items[next++];
        if (merged.count > 0 && candidate->code.start < vec_last(&merged)->code.end)
            continue;
        if (next < functions->count && functions->items[next].code.start < candidate->code.end)
            candidate->code.end = functions->items[next].code.start;
        merged.items[merged.count++] = *candidate;
    }
    while (next < functions->count)
        merged.items[merged.count++] = functions->items[next++];
    vec_free(functions);
    vec_free(found);
    *functions = merged;
}

static bool is_padding(const Image *image, Range range)
{
    Cursor cursor = cursor_create(image_get_bytes(image, range.start), 0, false);
    const Bytes bytes = cursor_read_bytes(&cursor, range_get_size(range));
    return !cursor.error && bytes.size <= MAX_PADDING && arch_is_padding(image->arch, bytes);
}

/* A function that is only __builtin_unreachable() legitimately has size 0. */
static bool is_empty_function(const Model *model, Range inferred)
{
    if (is_padding(model->binary->image, inferred))
        return true;
    if (!model->debug)
        return false;
    const size_t index = vec_lower_bound(&model->debug->empty_functions, address, inferred.start);
    return index < model->debug->empty_functions.count &&
           model->debug->empty_functions.items[index].address == inferred.start &&
           range_get_size(inferred) <= MAX_PADDING;
}

static uint64_t find_next_start(const Model *model, const Symbol *symbol, uint64_t limit)
{
    const Layout *layout = &model->layout;
    const size_t next = vec_upper_bound(&layout->functions, address, symbol->address);
    if (next < layout->functions.count && layout->functions.items[next].address < limit)
        limit = layout->functions.items[next].address;
    const Function *next_function =
        model_find_overlapping_function(model, (Range){symbol->address, limit});
    if (next_function)
        limit = next_function->code.start;
    const Section *section = image_find_section_by_address(model->binary->image, symbol->address);
    return section && section->memory.end < limit ? section->memory.end : limit;
}

/* A startup helper has no size, and must not absorb the unnamed code linked after it. */
static uint64_t infer_function_end(const Model *model, const Symbol *symbol, Range bounds)
{
    if (!model->binary->has_code || !model->binary->image->arch->decode ||
        !routine_has_role(symbol->name, ROLE_STARTUP))
        return bounds.end;
    const ProbeRequest request = {
        .entry = {bounds.start, symbol->is_thumb}, .bounds = bounds, .is_single_function = true};
    const ProbeResult probe = probe_code(&model->layout, request, nullptr);
    return probe.end > bounds.start ? probe.end : bounds.end;
}

static void add_symbol_functions(Model *model)
{
    const Layout *layout = &model->layout;
    const Ranges *fdes = unwind_get_fde_ranges(model->unwind);
    Functions found = {};
    vec_each (symbol, &layout->functions) {
        const Range *code = ranges_find(&layout->code, symbol->address);
        if (!code || (symbol > layout->functions.items && symbol[-1].address == symbol->address))
            continue;
        Function function = {.symbol = symbol, .has_inferred_end = symbol->size == 0};
        function.code = range_intersect(*code, range_from_size(symbol->address, symbol->size));
        if (function.has_inferred_end) {
            function.code.end = find_next_start(model, symbol, code->end);
            const size_t fde = vec_upper_bound(fdes, start, symbol->address);
            if (fde < fdes->count && fdes->items[fde].start < function.code.end)
                function.code.end = fdes->items[fde].start;
            if (range_is_empty(function.code) || is_empty_function(model, function.code))
                continue;
            function.code.end = infer_function_end(model, symbol, function.code);
        }
        vec_push(&found, function);
    }
    functions_fill_gaps(&model->functions, &found);
}

static void add_fde_functions(Model *model)
{
    Functions found = {};
    const Function *known = model->functions.items;
    const Function *const end = known + model->functions.count;
    vec_each (fde, unwind_get_fde_ranges(model->unwind)) {
        while (known < end && known->code.end <= fde->start)
            known++;
        const Range *code = known < end && known->code.start < fde->end
                                ? nullptr
                                : ranges_find(&model->layout.code, fde->start);
        if (code && !range_is_empty(*fde))
            vec_push(&found, {.code = range_intersect(*code, *fde),
                              .symbol = layout_find_symbol(&model->layout, fde->start)});
    }
    functions_fill_gaps(&model->functions, &found);
}

void functions_build(Model *model)
{
    if (model->debug) {
        index_subprograms(model->debug, &model->layout);
        add_dwarf_functions(&model->functions, model->debug, &model->layout);
    }
    add_symbol_functions(model);
    add_fde_functions(model);
}
