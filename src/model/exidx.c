#include "model/exidx.h"

const ExidxEntry *model_find_exidx_entry(const Model *model, const Function *function)
{
    const ExidxEntry *entry = unwind_find_exidx_entry(model->unwind, function->code.start);
    if (!entry || entry->kind == EXIDX_CANNOT_UNWIND)
        return nullptr;
    if (entry->kind == EXIDX_INLINE || entry->start == function->code.start)
        return entry;
    /* Linkers merge only inline entries, so `entry` belongs to the previous function, unless the
     * two nest. */
    const Function *owner = model_find_function(model, entry->start);
    return owner && (owner->has_inferred_end || owner->code.end > function->code.start) ? entry
                                                                                        : nullptr;
}

/* An entry does not encode the instruction set, but most ARM instructions have the condition AL in
 * bits 28-31. */
static bool is_likely_thumb(const Image *image, uint64_t address)
{
    constexpr uint32_t CONDITION_ALWAYS = 0xe;
    constexpr unsigned SAMPLE_WORD_COUNT = 4;
    const Code code =
        image_get_code(image, range_from_size(address, SAMPLE_WORD_COUNT * sizeof(uint32_t)));
    Cursor cursor = cursor_create(code.bytes, 0, code.big_endian);
    unsigned unconditional_count = 0;
    for (unsigned i = 0; i < SAMPLE_WORD_COUNT; i++)
        unconditional_count += cursor_read_u32(&cursor) >> 28 == CONDITION_ALWAYS;
    return address % sizeof(uint32_t) || unconditional_count < SAMPLE_WORD_COUNT - 1;
}

void exidx_collect_references(const Model *model, const Ranges *gaps, CodeReferences *references)
{
    const Image *image = model->binary->image;
    vec_each (entry, &model->unwind->exidx)
        if (exidx_has_instructions(entry) && ranges_find(gaps, entry->start))
            vec_push(references,
                     {{entry->start, is_likely_thumb(image, entry->start)}, CODE_REF_POINTER});
}
