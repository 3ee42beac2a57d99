/* Simulates the lookup of the 32-bit ARM unwinder, from PT_ARM_EXIDX to each entry. */
#include "unwind_checks.h"

static bool can_unwind(const ExidxEntry *entry)
{
    return entry->kind == EXIDX_INLINE || entry->kind == EXIDX_EXTERNAL;
}

/* A static executable may find its table through __exidx_start instead of a segment. */
static FrameSection get_runtime_table(const Unwind *unwind, const Image *image)
{
    const Segment *segment = image_find_segment(image, PT_ARM_EXIDX);
    if (segment) {
        FrameSection table = {.name = ".ARM.exidx",
                              .bytes = image_get_bytes(image, segment->memory.start),
                              .address = segment->memory.start,
                              .big_endian = image->big_endian};
        if (table.bytes.size > range_get_size(segment->memory))
            table.bytes.size = (size_t)range_get_size(segment->memory);
        return table;
    }
    const Section *section = image_find_section(image, ".ARM.exidx");
    if (!section || image_find_segment(image, PT_DYNAMIC))
        return (FrameSection){};
    return unwind_find_section(unwind, section->memory.start, section->name);
}

static bool is_sorted(const ExidxEntries *entries)
{
    for (size_t i = 1; i < entries->count; i++)
        if (entries->items[i].start < entries->items[i - 1].start)
            return false;
    return true;
}

static void check_entry_lookups(Lint *lint, const Model *model, const ExidxEntries *runtime_entries)
{
    const char *error_message =
        is_sorted(runtime_entries) ? "PT_ARM_EXIDX does not cover it" : "the table is not sorted";
    vec_each (entry, &model->unwind->exidx) {
        if (!can_unwind(entry) || !ranges_find(&model->layout.code, entry->start))
            continue;
        const Function *function = model_find_function(model, entry->start);
        const Range code = {entry->start, function ? function->code.end : entry->start + 1};
        const uint64_t boundaries[] = {code.start, code.end - 1};
        for (size_t i = 0; i < COUNT_OF(boundaries); i++) {
            const ExidxEntry *found = exidx_search(runtime_entries, boundaries[i]);
            if (unwind_find_exidx_entry(model->unwind, boundaries[i]) != entry ||
                (found && found->start == entry->start))
                continue;
            lint_emit(lint,
                      &(FindingSpec){.rule = RULE_FDE_UNREACHABLE,
                                     .code = code,
                                     .section_offset = entry->position},
                      "the run-time lookup does not find this function's .ARM.exidx entry: %s",
                      error_message);
            break;
        }
    }
}

void check_exidx_lookup(Lint *lint, const Model *model)
{
    size_t usable_count = 0;
    vec_each (entry, &model->unwind->exidx)
        usable_count += can_unwind(entry);
    if (usable_count == 0)
        return;
    const Image *image = model->binary->image;
    const FrameSection table = get_runtime_table(model->unwind, image);
    if (table.name) {
        ExidxEntries runtime_entries = {};
        exidx_read(&table, &runtime_entries);
        check_entry_lookups(lint, model, &runtime_entries);
        vec_free(&runtime_entries);
    } else if (image_find_segment(image, PT_DYNAMIC)) {
        lint_emit(lint,
                  &(FindingSpec){.rule = RULE_FRAME_NO_HEADER,
                                 .section_offset = {".ARM.exidx", NO_OFFSET}},
                  "there is no PT_ARM_EXIDX, so unwinders find none of the %zu entries in "
                  ".ARM.exidx",
                  usable_count);
    }
}
