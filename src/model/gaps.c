/* Finds the executable bytes that are not in a function, a stub, padding or marked data. */
#include "build.h"

#include "toolchain/routines.h"

constexpr uint64_t MAX_TRACEBACK_TABLE_SIZE = 64;
constexpr uint64_t RELEASE_BYTES = 2 << 20; /* reading the padding faults in all code pages */

/* Whether all of `object` decodes as a function that sets up a frame, makes a call and exits. */
static bool is_mistyped_function(const Layout *layout, Range object)
{
    const Image *image = layout->binary->image;
    if (!image->arch->decode || !ranges_find(&layout->code, object.start))
        return false;
    const ProbeRequest request = {
        .entry = {object.start, false}, .bounds = object, .is_single_function = true};
    const ProbeResult probe = probe_code(layout, request, nullptr);
    return probe.end == object.end && probe.has_direct_call && probe.adjusts_stack &&
           probe.has_exit && !probe.is_invalid && !probe.overruns_bounds && !probe.is_unbalanced;
}

static void add_marked_data(const Layout *layout, Ranges *data)
{
    const Symbol *data_symbol = nullptr; /* a $d, which applies until the next mapping symbol */
    uint64_t probed_end = 0;             /* objects may overlap */
    vec_each (symbol, &layout->other_symbols) {
        const Range object = range_from_size(symbol->address, symbol->size);
        if (symbol->type == STT_OBJECT && object.end > probed_end) {
            if (object.start < probed_end || !is_mistyped_function(layout, object))
                vec_push(data, object);
            probed_end = object.end;
        }
        if (symbol->type != STT_NOTYPE || symbol->name[0] != '$')
            continue;
        if (data_symbol)
            vec_push(data, {data_symbol->address, symbol->address});
        data_symbol = symbol->name[1] == 'd' ? symbol : nullptr;
    }
    const Range *code = data_symbol ? ranges_find(&layout->code, data_symbol->address) : nullptr;
    if (code)
        vec_push(data, {data_symbol->address, code->end});
}

static bool is_traceback_table(const Image *image, Range gap)
{
    if (!image->arch->zero_word_ends_code || range_get_size(gap) > MAX_TRACEBACK_TABLE_SIZE)
        return false;
    Cursor cursor = cursor_create(image_get_bytes(image, gap.start), 0, false);
    return cursor_read_u32(&cursor) == 0 && !cursor.error;
}

static void add_gap(const Layout *layout, const Ranges *known, Range range, Ranges *gaps)
{
    for (Range gap;
         !range_is_empty(range) && !range_is_empty(gap = ranges_find_first_gap(known, range));) {
        range.start = gap.end;
        if (is_traceback_table(layout->binary->image, gap))
            continue;
        gap.start = probe_skip_padding(layout, gap);
        if (!range_is_empty(gap))
            vec_push(gaps, gap);
    }
}

Ranges gaps_find(const Model *model, const Ranges *data)
{
    const Layout *layout = &model->layout;
    const Image *image = layout->binary->image;
    Ranges known = {}, gaps = {};
    vec_append(&known, data);
    add_marked_data(layout, &known);
    vec_each (section, &image->sections) {
        if (section->flags & SHF_EXECINSTR && section_has_only_stubs(section->name))
            vec_push(&known, section->memory);
    }
    ranges_normalize(&known);

    const Functions *functions = &model->functions;
    size_t next = 0;
    vec_each (code, &layout->code) {
        uint64_t start = code->start, mapped_start = start;
        for (; next < functions->count && functions->items[next].code.start < code->end; next++) {
            const Range function = functions->items[next].code;
            add_gap(layout, &known, (Range){start, function.start}, &gaps);
            if (function.end > start)
                start = function.end;
            if (start - mapped_start >= RELEASE_BYTES) {
                image_evict_pages(image, image_get_code(image, (Range){mapped_start, start}).bytes);
                mapped_start = start;
            }
        }
        add_gap(layout, &known, (Range){start, code->end}, &gaps);
    }
    vec_free(&known);
    return gaps;
}
