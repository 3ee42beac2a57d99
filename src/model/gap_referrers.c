/* Finds the functions that reference a gap. Few do, so most are rejected without being decoded. */
#include "build.h"

#include "base/parallel.h"

constexpr size_t FUNCTIONS_PER_BATCH = 256;
constexpr uint64_t FILTER_PAGE_SIZE = 4096;
constexpr size_t FILTER_PAGE_COUNT = 1 << 14; /* distant pages share an element */

typedef struct {
    const Model *model;
    const Ranges *gaps;
    Bitmap referrers;
    bool may_overlap_gap[FILTER_PAGE_COUNT]; /* see get_filter_index */
} ReferrerSearch;

static size_t get_filter_index(uint64_t address)
{
    return (size_t)(address / FILTER_PAGE_SIZE % FILTER_PAGE_COUNT);
}

static void add_to_filter(ReferrerSearch *search, Range gap)
{
    const uint64_t page_count = (gap.end - 1) / FILTER_PAGE_SIZE - gap.start / FILTER_PAGE_SIZE + 1;
    for (uint64_t i = 0; i < page_count && i < FILTER_PAGE_COUNT; i++)
        search->may_overlap_gap[get_filter_index(gap.start + i * FILTER_PAGE_SIZE)] = true;
}

[[gnu::always_inline]] static inline bool is_in_gap(const ReferrerSearch *search, uint64_t address)
{
    return search->may_overlap_gap[get_filter_index(address)] && ranges_find(search->gaps, address);
}

/* Whether any 4 bytes of `range`, as a relative or absolute address, point into a gap. */
static bool may_refer_to_gap(const ReferrerSearch *search, Range range)
{
    const Image *image = search->model->binary->image;
    if (!image->arch->has_unpacked_displacements)
        return true;
    const bool is_fixed_address = image->type != ET_DYN;
    const Code code = image_get_code(image, range);
    uint64_t address = range.start;
    uint32_t word = 0;
    for (Cursor cursor = cursor_create(code.bytes, 0, false); !cursor_is_done(&cursor);) {
        word = word >> 8 | (uint32_t)cursor_read_u8(&cursor) << 24;
        if (is_in_gap(search, ++address + (uint64_t)(int32_t)word) ||
            (is_fixed_address && is_in_gap(search, word)))
            return true;
    }
    return false;
}

static bool refers_to_gap(const ReferrerSearch *search, const Function *function,
                          CodeReferences *references)
{
    if (!may_refer_to_gap(search, function->code))
        return false;
    references->count = 0;
    probe_sweep_range(&search->model->layout, function->code,
                      model_is_thumb(search->model, function), references);
    vec_each (reference, references)
        if (is_in_gap(search, reference->target.address))
            return true;
    return false;
}

static void search_batch(void *context, size_t batch, unsigned)
{
    ReferrerSearch *search = context;
    const Functions *functions = &search->model->functions;
    BitmapWriter writer = {.bitmap = &search->referrers};
    CodeReferences references = {};
    for (size_t i = batch * FUNCTIONS_PER_BATCH;
         i < (batch + 1) * FUNCTIONS_PER_BATCH && i < functions->count; i++)
        if (refers_to_gap(search, &functions->items[i], &references))
            bitmap_writer_add(&writer, i);
    bitmap_writer_flush(&writer);
    vec_free(&references);
}

Bitmap gaps_find_referrers(const Model *model, const Ranges *gaps, unsigned jobs)
{
    const size_t count = model->functions.count;
    ReferrerSearch search = {model, gaps, .referrers = bitmap_new(count)};
    vec_each (gap, gaps)
        add_to_filter(&search, *gap);
    parallel_for(jobs, (count + FUNCTIONS_PER_BATCH - 1) / FUNCTIONS_PER_BATCH, search_batch,
                 &search);
    return search.referrers;
}
