/* Finds and reads .sframe, and sorts the functions whose rows can be checked against the code. */
#include "steps.h"

#include "base/sort.h"

static void add_table(Unwind *unwind, FrameSection section)
{
    Sframe sframe = {.section = section};
    sframe_read(&sframe.table, &section, unwind->layout->binary->image->type == ET_REL);
    vec_push(&unwind->sframes, sframe);
}

static void find_tables(Unwind *unwind, const Image *image)
{
    vec_each (section, &image->sections) {
        if (strcmp(section->name, ".sframe") != 0 || section->bytes.size == 0)
            continue;
        if (section->relocation_error)
            unwind->has_unrelocated_sframe = true;
        else
            add_table(unwind, unwind_make_section(image, section->name, section->bytes,
                                                  section->memory.start));
    }
    const Segment *segment = image_find_segment(image, SEGMENT_TYPE_SFRAME);
    if (segment && segment->bytes.size && !unwind->sframes.count)
        add_table(unwind,
                  unwind_make_section(image, ".sframe", segment->bytes, segment->memory.start));
}

static bool is_function_start(const Unwind *unwind, uint64_t address)
{
    const Fde *fde = unwind_find_fde(unwind, FRAME_EH, address);
    return (fde && fde->code.start == address) ||
           layout_find_aliases(unwind->layout, address).count > 0;
}

/* Whether most start addresses match a function only relative to the base that the header does not
 * declare. */
static bool has_wrong_base(const Unwind *unwind, const SframeTable *table)
{
    size_t misplaced_count = 0;
    vec_each (function, &table->functions) {
        const uint64_t start = function->code.start;
        misplaced_count +=
            !is_function_start(unwind, start) &&
            is_function_start(unwind, table->is_pc_relative ? start - function->offset
                                                            : start + function->offset);
    }
    return misplaced_count > table->functions.count / 2;
}

static void index_functions(Unwind *unwind, const Sframe *sframe)
{
    vec_each (function, &sframe->table.functions)
        if (!range_is_empty(function->code) && layout_is_live(unwind->layout, function->code) &&
            (function->row_count || function->is_signal_frame))
            vec_push(&unwind->sframe_entries, {function->code, function, sframe});
}

/* Retains the first of overlapping entries. Overlaps are reported separately, unless the entries
 * are equal. */
static void remove_overlaps(SframeEntries *entries)
{
    size_t retained_count = 0;
    vec_each (entry, entries)
        if (retained_count == 0 || entry->code.start >= entries->items[retained_count - 1].code.end)
            entries->items[retained_count++] = *entry;
    entries->count = retained_count;
}

void unwind_read_sframes(Unwind *unwind)
{
    const Binary *binary = unwind->layout->binary;
    if (binary->has_code)
        find_tables(unwind, binary->image);
    vec_each (sframe, &unwind->sframes) {
        sframe->has_wrong_base = has_wrong_base(unwind, &sframe->table);
        if (!sframe->has_wrong_base && !sframe->table.has_next_table)
            index_functions(unwind, sframe);
    }
    vec_sort_by(&unwind->sframe_entries, code.start);
    remove_overlaps(&unwind->sframe_entries);
}
