#include "../testing.h"

#include "base/bitmap.h"
#include "base/range.h"
#include "base/sort.h"

constexpr int ADDRESS_SPACE_SIZE = 200;

static Range generate_range(uint64_t *seed)
{
    const uint64_t start = generate_random_below(seed, ADDRESS_SPACE_SIZE - 30);
    return (Range){start, start + generate_random_below(seed, 30)};
}

/* Returns the first run of addresses in `range` whose membership equals `is_member`. */
static Range find_first_run(const Bitmap *members, Range range, bool is_member)
{
    while (range.start < range.end && bitmap_has(members, range.start) != is_member)
        range.start++;
    Range run = {range.start, range.start};
    while (run.end < range.end && bitmap_has(members, run.end) == is_member)
        run.end++;
    return run;
}

static void assert_ranges_equal(Range actual, Range expected)
{
    assert_true(range_is_empty(expected) ? range_is_empty(actual) : range_equals(actual, expected));
}

static void compare_queries(const Ranges *set, const Bitmap *members, Range query)
{
    uint64_t covered = 0;
    for (uint64_t address = query.start; address < query.end; address++)
        covered += bitmap_has(members, address);
    assert_int_equal(ranges_count_covered(set, query), covered);
    assert_int_equal(ranges_find(set, query.start) != nullptr, bitmap_has(members, query.start));
    assert_ranges_equal(ranges_find_first_gap(set, query), find_first_run(members, query, false));
    assert_ranges_equal(ranges_find_first_overlap(set, query),
                        find_first_run(members, query, true));
    const Ranges overlapping = ranges_get_overlapping(set, query);
    assert_int_equal(ranges_count_covered(&overlapping, query), covered);
    vec_each (range, &overlapping)
        assert_true(range_is_empty(query) || range_overlaps(*range, query));
    const Range next = ranges_find_first_overlap(set, (Range){query.start, ADDRESS_SPACE_SIZE});
    assert_int_equal(bitmap_find_next(members, query.start) < ADDRESS_SPACE_SIZE,
                     !range_is_empty(next));
}

static void sets_agree_with_a_bitmap(void **state)
{
    (void)state;
    uint64_t seed = 3;
    for (int iteration = 0; iteration < 500; iteration++) {
        Ranges set = {};
        Bitmap members = bitmap_new(ADDRESS_SPACE_SIZE);
        for (uint64_t count = generate_random_below(&seed, 12); count > 0; count--) {
            const Range range = generate_range(&seed);
            vec_push(&set, range);
            for (uint64_t address = range.start; address < range.end; address++)
                bitmap_add(&members, address);
        }
        ranges_normalize(&set);
        for (size_t i = 1; i < set.count; i++)
            assert_true(set.items[i - 1].end < set.items[i].start);
        for (int query = 0; query < 30; query++)
            compare_queries(&set, &members, generate_range(&seed));
        bitmap_free(&members);
        vec_free(&set);
    }
}

static void sorting_is_stable_and_keeps_every_item(void **state)
{
    (void)state;
    uint64_t seed = 4;
    for (int iteration = 0; iteration < 200; iteration++) {
        Ranges items = {};
        const uint64_t count = generate_random_below(&seed, 40U << iteration % 8),
                       shift = generate_random_below(&seed, 58);
        uint64_t sum = 0;
        for (uint64_t i = 0; i < count; i++) {
            vec_push(&items,
                     {.start = (generate_random_below(&seed, 64) << shift) + i % 3, .end = i});
            sum += vec_last(&items)->start ^ i;
        }
        vec_sort_by(&items, start);
        vec_each (item, &items) {
            sum -= item->start ^ item->end;
            assert_true(item == items.items || item[-1].start < item->start ||
                        (item[-1].start == item->start && item[-1].end < item->end));
            assert_in_range(item - items.items, vec_lower_bound(&items, start, item->start),
                            vec_upper_bound(&items, start, item->start) - 1);
        }
        assert_int_equal(sum, 0);
        vec_free(&items);
    }
}

static void range_arithmetic_does_not_overflow(void **state)
{
    (void)state;
    assert_int_equal(range_from_size(UINT64_MAX - 1, 5).end, UINT64_MAX);
    assert_int_equal(range_get_size((Range){5, 3}), 0);
    assert_true(range_fits(3, 2, 5));
    assert_false(range_fits(3, 3, 5));
    assert_false(range_fits(UINT64_MAX, 2, 5));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sets_agree_with_a_bitmap),
        cmocka_unit_test(sorting_is_stable_and_keeps_every_item),
        cmocka_unit_test(range_arithmetic_does_not_overflow),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
