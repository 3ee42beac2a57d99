#include "section_size_inference.h"

#include "base/sort.h"
#include "store.h"

static bool has_sized_code(const Image *image)
{
    vec_each (section, &image->sections)
        if (section->flags & SHF_EXECINSTR && !range_is_empty(section->memory))
            return true;
    return false;
}

void image_infer_section_sizes(Image *image)
{
    if (image->type == ET_REL || has_sized_code(image))
        return;
    /* A non-empty section also bounds an empty one that has the same address. */
    VEC(struct {
        uint64_t start;
        uint64_t sort_key;
    })
    limits = {};
    vec_each (section, &image->sections)
        if (section->flags & SHF_ALLOC)
            vec_push(&limits, {section->memory.start,
                               section->memory.start + !range_is_empty(section->memory)});
    vec_sort_by(&limits, sort_key);

    vec_each (section, &image->sections) {
        if (section->type != SHT_NOBITS || !(section->flags & SHF_EXECINSTR) ||
            !(section->flags & SHF_ALLOC))
            continue;
        const uint64_t start = section->memory.start;
        const size_t next = vec_upper_bound(&limits, sort_key, start);
        const Segment *segment = image_find_segment_by_address(image, start);
        uint64_t end = next < limits.count ? limits.items[next].start : UINT64_MAX;
        if (segment && segment->memory.end < end)
            end = segment->memory.end;
        if (end != UINT64_MAX && (segment ? segment->flags & PF_X : image->segments.count == 0)) {
            section->memory.end = end;
            section->is_size_inferred = true;
        }
    }
    vec_free(&limits);
}
