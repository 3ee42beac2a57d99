/* Half-open address ranges, and sets of them. */
#pragma once

#include "base/sort.h"
#include "base/vec.h"

#include <stdckdint.h>
#include <stdint.h>

typedef struct {
    uint64_t start, end;
} Range;

typedef VEC(Range) Ranges;

/* The end saturates at UINT64_MAX. */
static inline Range range_from_size(uint64_t start, uint64_t size)
{
    uint64_t end;
    return (Range){start, ckd_add(&end, start, size) ? UINT64_MAX : end};
}

/* Whether `start` + `size` is at most `limit`, without overflow. */
static inline bool range_fits(uint64_t start, uint64_t size, uint64_t limit)
{
    uint64_t end;
    return !ckd_add(&end, start, size) && end <= limit;
}

static inline bool range_is_empty(Range range)
{
    return range.end <= range.start;
}

static inline uint64_t range_get_size(Range range)
{
    return range_is_empty(range) ? 0 : range.end - range.start;
}

static inline bool range_equals(Range a, Range b)
{
    return a.start == b.start && a.end == b.end;
}

static inline bool range_contains(Range range, uint64_t address)
{
    return range.start <= address && address < range.end;
}

static inline bool range_encloses(Range outer, Range inner)
{
    return outer.start <= inner.start && inner.end <= outer.end;
}

static inline Range range_intersect(Range a, Range b)
{
    return (Range){a.start > b.start ? a.start : b.start, a.end < b.end ? a.end : b.end};
}

static inline bool range_overlaps(Range a, Range b)
{
    return !range_is_empty(range_intersect(a, b));
}

/* Sorts `ranges`, removes empty ones, and merges those that overlap or are adjacent. */
void ranges_normalize(Ranges *ranges);

/* The functions below require a normalized `set`. */

/* Returns the index of the first range that ends after `address`, or `set->count`. */
static inline size_t ranges_find_index(const Ranges *set, uint64_t address)
{
    return vec_upper_bound(set, end, address);
}

/* Returns the range that contains `address`, or null. */
static inline const Range *ranges_find(const Ranges *set, uint64_t address)
{
    const size_t index = ranges_find_index(set, address);
    return index < set->count && set->items[index].start <= address ? &set->items[index] : nullptr;
}

/* A view of the ranges that overlap `range`. */
Ranges ranges_get_overlapping(const Ranges *set, Range range);
/* Returns the first subrange of `range` that is not in `set`; empty if there is none. */
Range ranges_find_first_gap(const Ranges *set, Range range);
/* Returns the first subrange of `range` that is in `set`; empty if there is none. */
Range ranges_find_first_overlap(const Ranges *set, Range range);
/* Returns the number of addresses of `range` that are in `set`. */
uint64_t ranges_count_covered(const Ranges *set, Range range);
