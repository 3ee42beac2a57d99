#pragma once

#include <stddef.h>
#include <stdint.h>

/* Fibonacci hashing. Returns an index below 2 to the power `index_bits`, which is 1 to 32. */
static inline size_t hash_to_index(uint64_t key, int index_bits)
{
    return (size_t)(key * UINT64_C(0x9e3779b97f4a7c15) >> (64 - index_bits));
}
