#include "base/sort.h"

#include "base/memory.h"

constexpr int HALF_BITS = 32;
constexpr int MAX_DIGIT_BITS = 11;
constexpr size_t INSERTION_SORT_THRESHOLD = 32;
constexpr size_t STACK_WORDS = 1024;

/*
 * 32 bits of an item's key in the high half, and its index in the low half. Entries are sorted
 * instead of items, so that each item is moved only once.
 */
typedef uint64_t SortEntry;

static void insertion_sort(SortEntry *entries, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        const SortEntry entry = entries[i];
        size_t index = i;
        for (; index > 0 && entries[index - 1] >> HALF_BITS > entry >> HALF_BITS; index--)
            entries[index] = entries[index - 1];
        entries[index] = entry;
    }
}

static unsigned get_bit_width(uint64_t value)
{
    return value ? 64 - (unsigned)__builtin_clzll(value) : 0;
}

/* Replaces each digit's count with the start index of its bucket (exclusive prefix sum). */
static void compute_prefix_sums(uint32_t *counts, uint32_t mask)
{
    for (uint32_t digit = 0, sum = 0; digit <= mask; digit++) {
        const uint32_t count = counts[digit];
        counts[digit] = sum;
        sum += count;
    }
}

/* Returns whichever of the two buffers holds the result. Each pass counts the digits of the next.
 */
static SortEntry *radix_sort(SortEntry *from, SortEntry *to, size_t count, unsigned key_bits)
{
    /* More counters than items would cost more than the passes that they save. */
    const unsigned max_bits = count < 1 << 8 ? 7 : count < 1 << MAX_DIGIT_BITS ? 9 : MAX_DIGIT_BITS;
    const unsigned pass_count = (key_bits + max_bits - 1) / max_bits;
    const unsigned digit_bits = (key_bits + pass_count - 1) / pass_count;
    const uint32_t mask = (1U << digit_bits) - 1;
    uint32_t counters[2][1 << MAX_DIGIT_BITS];
    memset(counters[0], 0, sizeof(uint32_t) << digit_bits);
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++)
        counters[0][from[i] >> HALF_BITS & mask]++;
    for (unsigned pass = 0, shift = HALF_BITS; pass < pass_count; pass++, shift += digit_bits) {
        uint32_t *const offsets = counters[pass % 2], *const next_counts = counters[1 - pass % 2];
        compute_prefix_sums(offsets, mask);
        const bool is_last = pass + 1 == pass_count;
        if (!is_last)
            memset(next_counts, 0, sizeof *next_counts << digit_bits);
#pragma GCC unroll 4
        for (size_t i = 0; i < count; i++) {
            const SortEntry entry = from[i];
            to[offsets[entry >> shift & mask]++] = entry;
            if (!is_last)
                next_counts[entry >> shift >> digit_bits & mask]++;
        }
        SortEntry *const sorted = to;
        to = from;
        from = sorted;
    }
    return from;
}

static bool is_sorted(const void *items, size_t count, size_t size, size_t key_offset)
{
    for (size_t i = 1; i < count; i++) {
        if (sort_get_key(items, i - 1, size, key_offset) > sort_get_key(items, i, size, key_offset))
            return false;
    }
    return true;
}

/* `entries` has a capacity of 2 * `count`, and the keys are not all equal. Returns the half that
 * holds the sorted entries. */
static const SortEntry *find_order(const void *items, size_t count, size_t size, size_t key_offset,
                                   SortEntry *entries)
{
    uint64_t min_key = UINT64_MAX, max_key = 0;
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        const uint64_t key = sort_get_key(items, i, size, key_offset);
        min_key = key < min_key ? key : min_key;
        max_key = key > max_key ? key : max_key;
    }
    const unsigned key_bits = get_bit_width(max_key - min_key);
    SortEntry *order = entries;
    for (unsigned shift = 0; shift < key_bits; shift += HALF_BITS) {
#pragma GCC unroll 4
        for (size_t i = 0; i < count; i++) {
            const uint32_t index = shift == 0 ? (uint32_t)i : (uint32_t)order[i];
            order[i] =
                (sort_get_key(items, index, size, key_offset) - min_key) >> shift << HALF_BITS |
                index;
        }
        if (count <= INSERTION_SORT_THRESHOLD)
            insertion_sort(order, count);
        else
            order = radix_sort(order, order == entries ? entries + count : entries, count,
                               key_bits - shift < HALF_BITS ? key_bits - shift : HALF_BITS);
    }
    return order;
}

/* With a constant `size`, memcpy is inlined. */
static inline void permute_items(char *items, const char *unsorted, const SortEntry *order,
                                 size_t count, size_t size)
{
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++)
        memcpy(items + i * size, unsorted + (uint32_t)order[i] * size, size);
}

void sort_by_key(void *items, size_t count, size_t size, size_t key_offset)
{
    if (is_sorted(items, count, size, key_offset))
        return;
    if (count > UINT32_MAX)
        mem_exit_out_of_memory();

    const size_t word_count =
        2 * count + (count * size + sizeof(SortEntry) - 1) / sizeof(SortEntry);
    uint64_t on_stack[STACK_WORDS];
    AUTO_FREE uint64_t *on_heap =
        word_count > STACK_WORDS ? mem_alloc_prefaulted(word_count, sizeof *on_heap) : nullptr;
    SortEntry *entries = on_heap ? on_heap : on_stack;
    const SortEntry *order = find_order(items, count, size, key_offset, entries);

    const char *unsorted = memcpy(entries + 2 * count, items, count * size);
    switch (size) {
    case 16:
        permute_items(items, unsorted, order, count, 16);
        break;
    case 24:
        permute_items(items, unsorted, order, count, 24);
        break;
    default:
        permute_items(items, unsorted, order, count, size);
    }
}
