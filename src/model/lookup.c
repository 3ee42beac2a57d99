/* Model lookups by address. */
#include "model/debug.h"

const Function *model_find_overlapping_function(const Model *model, Range range)
{
    const size_t index = vec_upper_bound(&model->functions, code.end, range.start);
    return index < model->functions.count &&
                   range_overlaps(model->functions.items[index].code, range)
               ? &model->functions.items[index]
               : nullptr;
}

const Function *model_find_function(const Model *model, uint64_t address)
{
    return model_find_overlapping_function(model, range_from_size(address, 1));
}

const char *model_find_symbol_name(const Model *model, uint64_t address)
{
    const Symbol *symbol = layout_find_enclosing_function(&model->layout, address);
    if (symbol && symbol->size > 0)
        return symbol->name;
    const Function *function = model_find_function(model, address);
    if (function && function->symbol)
        return function->symbol->name;
    if (function && function->unit) {
        const DieNames names = debug_get_subprogram(model->debug, function)->names;
        return names.linkage_name ? names.linkage_name : names.name;
    }
    symbol = layout_find_symbol(&model->layout, address);
    return symbol ? symbol->name : nullptr;
}

bool model_is_row_start(const Model *model, uint64_t address)
{
    const Range *code = model->debug ? ranges_find(&model->layout.code, address) : nullptr;
    return code && bitmap_has(&model->row_starts,
                              model->code_offsets.items[code - model->layout.code.items] +
                                  (address - code->start));
}

bool model_is_thumb(const Model *model, const Function *function)
{
    if (function->is_discovered)
        return function->is_thumb;
    if (function->symbol && function->symbol->type != STT_NOTYPE)
        return function->symbol->is_thumb;
    return layout_is_thumb(&model->layout, function->code.start);
}
