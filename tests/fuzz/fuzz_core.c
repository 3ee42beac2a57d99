/* Mutates a core file in place. Most of a core is never read, so the mutations are targeted. */
#include "check_bytes.h"

constexpr size_t MUTATION_SIZE = 64;
/* Headers and notes are at the start of the file or, in a core written by gdb, at the end. */
constexpr size_t METADATA_SIZE = 4096;

/* Avoids zero bytes, which are mostly memory that the process never used. */
static size_t choose_offset(const uint8_t *data, size_t size, unsigned seed)
{
    const size_t metadata_size = size < METADATA_SIZE ? size : METADATA_SIZE;
    if (seed % 4 == 0)
        return seed / 4 % metadata_size;
    if (seed % 4 == 1)
        return size - 1 - seed / 4 % metadata_size;
    size_t offset = seed / 4 % size;
    for (unsigned attempt = 0; data[offset] == 0 && attempt < 100; attempt++)
        offset = (size_t)rand_r(&seed) % size;
    return offset;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    (void)max_size;
    if (size <= MUTATION_SIZE)
        return size;
    const size_t offset = choose_offset(data, size - MUTATION_SIZE, seed) & ~(size_t)7;
    LLVMFuzzerMutate(data + offset, MUTATION_SIZE, MUTATION_SIZE);
    return size;
}
