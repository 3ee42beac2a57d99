#include "progressions.h"

#include "base/cursor.h"

/* Operations on progressions */

Progression progression_make_constant(uint64_t value, bool is_address)
{
    return (Progression){.start = value, .count = 1, .is_address = is_address};
}

Progression progression_make_interval(uint64_t start, uint64_t count, BoundKind bound)
{
    return count == 0 || count >= MAX_PROGRESSION_LENGTH
               ? UNKNOWN_PROGRESSION
               : (Progression){.start = start, .stride = 1, .count = count, .bound = bound};
}

Progression progression_make_unknown(uint8_t size, bool is_signed)
{
    return size < 4 && !is_signed ? progression_make_interval(0, 1U << 8 * size, INDEX_BOUND_NONE)
                                  : UNKNOWN_PROGRESSION;
}

bool progression_is_constant(const Progression *item)
{
    return item->bound == INDEX_BOUND_CONSTANT && item->count == 1 && !item->entry_size;
}

uint64_t progression_get_last(const Progression *item)
{
    return item->start + (item->count - 1) * item->stride;
}

static uint64_t compute_gcd(uint64_t a, uint64_t b)
{
    return b ? compute_gcd(b, a % b) : a;
}

/* The smallest progression that contains the integers `a` and `b`. */
static Progression join_integers(Progression a, Progression b)
{
    if (a.bound == INDEX_BOUND_NONE || b.bound == INDEX_BOUND_NONE)
        return UNKNOWN_PROGRESSION;
    if ((int64_t)b.start < (int64_t)a.start)
        return join_integers(b, a);
    const uint64_t last = (int64_t)progression_get_last(&a) > (int64_t)progression_get_last(&b)
                              ? progression_get_last(&a)
                              : progression_get_last(&b);
    a.min_index = 0;
    a.stride = compute_gcd(compute_gcd(a.stride, b.stride), b.start - a.start);
    a.count = a.stride ? (last - a.start) / a.stride + 1 : 1;
    a.bound = a.bound > b.bound ? a.bound : b.bound;
    return a.count - 1 < MAX_PROGRESSION_LENGTH ? a : UNKNOWN_PROGRESSION;
}

Progression scale_progression(Progression item, uint64_t factor)
{
    if (item.adds_entry_address)
        return UNKNOWN_PROGRESSION;
    if (item.entry_size) {
        item.scale *= factor;
        item.addend *= factor;
        return item;
    }
    if ((int64_t)factor < 0 && item.bound == INDEX_BOUND_NONE)
        return UNKNOWN_PROGRESSION;
    item.min_index = (int64_t)factor < 0 ? 0 : item.min_index;
    item.start = ((int64_t)factor < 0 ? progression_get_last(&item) : item.start) * factor;
    item.stride *= (int64_t)factor < 0 ? -factor : factor;
    return item;
}

Progression add_progressions(Progression a, Progression b)
{
    if (!progression_is_constant(&b))
        return progression_is_constant(&a) ? add_progressions(b, a) : UNKNOWN_PROGRESSION;
    if (a.entry_size) {
        a.addend += b.start;
        a.is_relative |= b.is_address && !a.adds_entry_address;
    } else if (a.bound == INDEX_BOUND_NONE && a.stride == 1 && !a.is_address && !b.is_address) {
        return UNKNOWN_PROGRESSION; /* the sum is the index, whose lowest value is taken to be 0 */
    } else {
        a.start += b.start;
    }
    a.is_address |= b.is_address;
    a.coverage = a.coverage > b.coverage ? a.coverage : b.coverage;
    return a;
}

Progression extend_progression(Progression item, uint8_t size, bool is_signed)
{
    const uint64_t mask = UINT64_MAX >> (64 - 8 * size);
    if (progression_is_constant(&item)) {
        item.start = is_signed ? (uint64_t)sign_extend(item.start, 8U * size) : item.start & mask;
        return item;
    }
    if (item.entry_size && item.scale == 1 && !item.addend && !item.adds_entry_address &&
        size >= item.entry_size) {
        if (size == item.entry_size)
            item.is_signed = is_signed;
        return item;
    }
    if (item.entry_size) {
        item.is_truncated |= !is_signed;
        return size == 4 ? item : UNKNOWN_PROGRESSION;
    }
    const uint64_t max = is_signed ? mask / 2 : mask;
    return size == 4 || (item.start <= max && progression_get_last(&item) <= max)
               ? item
               : progression_make_unknown(size, is_signed);
}

/* Operations on sets */

void value_set_assign(ValueSet *set, Progression item)
{
    set->items[0] = item;
    set->count = 1;
}

static bool is_same_table(const Progression *a, const Progression *b)
{
    return a->start == b->start && a->stride == b->stride && a->entry_size == b->entry_size &&
           a->scale == b->scale && a->addend == b->addend && a->is_signed == b->is_signed &&
           a->adds_entry_address == b->adds_entry_address;
}

void value_set_insert(ValueSet *set, Progression item)
{
    if (set->count && !(item.is_address && set->items[0].is_address)) {
        value_set_assign(set, item.is_address || set->items[0].is_address
                                  ? UNKNOWN_PROGRESSION
                                  : join_integers(set->items[0], item));
        return;
    }
    for (Progression *other = set->items; other < set->items + set->count; other++) {
        if (is_same_table(other, &item)) {
            other->count = other->count > item.count ? other->count : item.count;
            other->min_index =
                other->min_index < item.min_index ? other->min_index : item.min_index;
            other->bound = other->bound > item.bound ? other->bound : item.bound;
            other->coverage = other->coverage > item.coverage ? other->coverage : item.coverage;
            return;
        }
    }
    if (set->count == MAX_PROGRESSIONS)
        value_set_assign(set, UNKNOWN_PROGRESSION);
    else
        set->items[set->count++] = item;
}

bool value_set_has_only_constant_addresses(const ValueSet *set)
{
    for (size_t i = 0; i < set->count; i++)
        if (!set->items[i].is_address || !progression_is_constant(&set->items[i]))
            return false;
    return set->count > 0;
}

bool value_set_has_only_tables(const ValueSet *set)
{
    for (size_t i = 0; i < set->count; i++)
        if (!set->items[i].entry_size)
            return false;
    return set->count > 0;
}

void add_value_sets(const ValueSet *left, const ValueSet *right, ValueSet *result)
{
    if (right->count && right->items[0].entry_size && left->count && !left->items[0].entry_size) {
        add_value_sets(right, left, result);
        return;
    }
    for (const Progression *a = left->items; a < left->items + left->count; a++) {
        const Progression *first = right->items, *end = first + right->count;
        for (const Progression *b = first; a->entry_size && b < end; b++)
            if (b->start == a->start)
                end = (first = b) + 1;
        for (const Progression *b = first; b < end; b++)
            value_set_insert(result, add_progressions(*a, *b));
    }
}

void value_set_keep_constants(ValueSet *set)
{
    size_t count = 0;
    for (size_t i = 0; i < set->count; i++)
        if (progression_is_constant(&set->items[i]))
            set->items[count++] = set->items[i];
    set->count = count;
}
