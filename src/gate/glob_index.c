#include "glob_index.h"

#include "base/sort.h"

#include <fnmatch.h>

void glob_index_add(GlobIndex *index, const char *glob, uint64_t owner)
{
    IndexedGlob entry = {.glob = glob, .literal = glob, .owner = owner};
    for (const char *part = glob;; part++) {
        const size_t length = strcspn(part, "*?[\\");
        if (length > entry.literal_length) {
            entry.literal = part;
            entry.literal_length = length;
        }
        part += length;
        if (*part != '*' && *part != '?')
            break;
    }
    vec_push(index, entry);
}

/* Returns 0 if `position` is past the end of the literal. */
static unsigned get_literal_byte(const IndexedGlob *entry, size_t position)
{
    return position < entry->literal_length ? (unsigned char)entry->literal[position] : 0;
}

static int compare_literals(const void *left, const void *right)
{
    for (size_t i = 0;; i++) {
        const unsigned a = get_literal_byte(left, i), b = get_literal_byte(right, i);
        if (a != b || a == 0)
            return (int)a - (int)b;
    }
}

void glob_index_sort(GlobIndex *index)
{
    if (index->count > 0)
        qsort(index->items, index->count, sizeof *index->items, compare_literals);
}

/* Returns the first index in [first, end) whose literal has a value >= `byte` at `position`. The
 * literals must be equal before `position`. */
static size_t find_lower_bound(const GlobIndex *index, size_t first, size_t end, size_t position,
                               unsigned byte)
{
    while (first < end) {
        const size_t middle = first + (end - first) / 2;
        if (get_literal_byte(&index->items[middle], position) < byte)
            first = middle + 1;
        else
            end = middle;
    }
    return first;
}

/* Adds the first glob of each literal that is a prefix of `tail`. The sorted literals are traversed
 * as a trie. */
static void find_literals(const GlobIndex *index, const char *tail, GlobHits *first_indices)
{
    for (size_t depth = 0, first = 0, end = index->count; first < end; depth++) {
        if (index->items[first].literal_length == depth)
            vec_push(first_indices, {first});
        const unsigned byte = (unsigned char)tail[depth];
        if (byte == 0)
            return;
        first = find_lower_bound(index, first, end, depth, byte);
        end = find_lower_bound(index, first, end, depth, byte + 1);
    }
}

static void sort_unique_hits(GlobHits *hits)
{
    vec_sort_by(hits, index);
    size_t retained_count = 0;
    vec_each (hit, hits)
        if (retained_count == 0 || hits->items[retained_count - 1].index != hit->index)
            hits->items[retained_count++] = *hit;
    hits->count = retained_count;
}

void glob_index_search(const GlobIndex *index, const char *text, GlobHits *owners)
{
    if (index->count == 0)
        return;
    GlobHits first_indices = {};
    const char *tail = text;
    do
        find_literals(index, tail, &first_indices);
    while (*tail++);
    sort_unique_hits(&first_indices);
    vec_each (hit, &first_indices) {
        const IndexedGlob *first = &index->items[hit->index];
        for (const IndexedGlob *entry = first;
             entry <= vec_last(index) && compare_literals(entry, first) == 0; entry++)
            if (strcmp(entry->glob, text) == 0 || fnmatch(entry->glob, text, 0) == 0)
                vec_push(owners, {entry->owner});
    }
    vec_free(&first_indices);
    sort_unique_hits(owners);
}

bool glob_hits_contain(const GlobHits *owners, uint64_t owner)
{
    const size_t end_index = vec_upper_bound(owners, index, owner);
    return end_index > 0 && owners->items[end_index - 1].index == owner;
}
