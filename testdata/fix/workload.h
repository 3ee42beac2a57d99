#pragma once
#include <stddef.h>
#include <stdint.h>

static inline uint64_t update_checksum(uint64_t checksum, const void *data, size_t size)
{
    for (size_t i = 0; i < size; i++)
        checksum = checksum * 1000003 + ((const uint8_t *)data)[i];
    return checksum;
}
