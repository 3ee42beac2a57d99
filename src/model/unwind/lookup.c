/* Finds entries and bytes by address. */
#include "steps.h"

#include "base/sort.h"

const Ranges *unwind_get_fde_ranges(const Unwind *unwind)
{
    return &unwind->fde_ranges;
}

const Fdes *unwind_get_fdes(const Unwind *unwind, FrameKind kind)
{
    return &unwind->index[kind].fdes;
}

const Fde *unwind_find_fde(const Unwind *unwind, FrameKind kind, uint64_t address)
{
    const FdeIndex *index = &unwind->index[kind];
    const size_t after = vec_upper_bound(&index->fdes, code.start, address);
    if (after == 0)
        return nullptr;
    const Fde *fde = &index->fdes.items[after - 1];
    if (!range_contains(fde->code, address))
        fde = &index->fdes.items[index->max_end_index[after - 1]];
    return range_contains(fde->code, address) ? fde : nullptr;
}

bool unwind_fde_has_overlap(const Unwind *unwind, const Fde *fde)
{
    const FdeIndex *index = &unwind->index[fde->cie->section->kind];
    return bitmap_has(&index->overlapping, (uint64_t)(fde - index->fdes.items));
}

const Fde *unwind_find_fde_by_entry_address(const Unwind *unwind, uint64_t address)
{
    const FrameTable *table = unwind->runtime_table;
    return table ? frame_table_find_fde(table, address - table->section.address) : nullptr;
}

const ExidxEntry *unwind_find_exidx_entry(const Unwind *unwind, uint64_t address)
{
    const size_t after = vec_upper_bound(&unwind->exidx, start, address);
    if (after == 0)
        return nullptr;
    /* Before linking, sections are unordered, and an entry applies only within its own section. */
    const ExidxEntry *entry = &unwind->exidx.items[after - 1];
    const Image *image = unwind->layout->binary->image;
    if (image->type == ET_REL && image_find_section_by_address(image, entry->start) !=
                                     image_find_section_by_address(image, address))
        return nullptr;
    return entry;
}

FrameSection unwind_make_section(const Image *image, const char *name, Bytes bytes,
                                 uint64_t address)
{
    return (FrameSection){.name = name,
                          .kind = FRAME_EH,
                          .bytes = bytes,
                          .address = address,
                          .arch = image->arch,
                          .address_size = image->address_size,
                          .big_endian = image->big_endian};
}

FrameSection unwind_find_section(const Unwind *unwind, uint64_t address, const char *default_name)
{
    const Image *image = unwind->layout->binary->image;
    const Section *section = image_find_section_by_address(image, address);
    if (section)
        return unwind_make_section(image, section->name, section->bytes, section->memory.start);
    return unwind_make_section(image, default_name, image_get_bytes(image, address), address);
}

Range unwind_get_exidx_range(const Unwind *unwind, const ExidxEntry *entry)
{
    const Range *code = ranges_find(&unwind->layout->code, entry->start);
    const uint64_t next = entry < vec_last(&unwind->exidx) ? entry[1].start : UINT64_MAX;
    return code ? range_intersect(*code, (Range){entry->start, next}) : (Range){};
}

Range unwind_clip_to_exidx_entry(const Unwind *unwind, Range range)
{
    const size_t next = vec_upper_bound(&unwind->exidx, start, range.start);
    if (next < unwind->exidx.count && unwind->exidx.items[next].start < range.end)
        range.end = unwind->exidx.items[next].start;
    return range;
}

const Fde *unwind_find_extab_handler(const Unwind *unwind, const ExidxEntry *entry)
{
    const size_t after = vec_upper_bound(&unwind->handlers, fde.code.start, entry->start);
    const Fde *fde = after ? &unwind->handlers.items[after - 1].fde : nullptr;
    return fde && fde->code.start == entry->start && fde->offset == entry->position.offset
               ? fde
               : nullptr;
}

const Fde *unwind_get_handler_fde(const Unwind *unwind, const Fde *fde)
{
    const ExidxEntry *entry =
        unwind->handlers.count ? unwind_find_exidx_entry(unwind, fde->code.start) : nullptr;
    const Fde *handler = entry && entry->start == fde->code.start
                             ? unwind_find_extab_handler(unwind, entry)
                             : nullptr;
    return handler ? handler : fde;
}

const SframeEntry *unwind_find_next_sframe(const Unwind *unwind, uint64_t address)
{
    const size_t index = vec_upper_bound(&unwind->sframe_entries, code.end, address);
    return index < unwind->sframe_entries.count ? &unwind->sframe_entries.items[index] : nullptr;
}
