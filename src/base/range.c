#include "base/range.h"

void ranges_normalize(Ranges *ranges)
{
    vec_sort_by(ranges, start);
    size_t retained_count = 0;
    vec_each (range, ranges) {
        if (range_is_empty(*range))
            continue;
        if (retained_count == 0 || range->start > ranges->items[retained_count - 1].end)
            ranges->items[retained_count++] = *range;
        else if (range->end > ranges->items[retained_count - 1].end)
            ranges->items[retained_count - 1].end = range->end;
    }
    ranges->count = retained_count;
}

Ranges ranges_get_overlapping(const Ranges *set, Range range)
{
    const size_t first = ranges_find_index(set, range.start);
    size_t end = first;
    while (end < set->count && set->items[end].start < range.end)
        end++;
    return (Ranges){end > first ? set->items + first : nullptr, end - first, 0};
}

Range ranges_find_first_gap(const Ranges *set, Range range)
{
    size_t index = ranges_find_index(set, range.start);
    if (index < set->count && set->items[index].start <= range.start)
        range.start = set->items[index++].end;
    if (index < set->count && set->items[index].start < range.end)
        range.end = set->items[index].start;
    return range;
}

Range ranges_find_first_overlap(const Ranges *set, Range range)
{
    const size_t index = ranges_find_index(set, range.start);
    return index < set->count ? range_intersect(set->items[index], range) : (Range){};
}

uint64_t ranges_count_covered(const Ranges *set, Range range)
{
    uint64_t covered = 0;
    for (size_t i = ranges_find_index(set, range.start); i < set->count; i++) {
        if (set->items[i].start >= range.end)
            break;
        covered += range_get_size(range_intersect(set->items[i], range));
    }
    return covered;
}
