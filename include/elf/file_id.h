/* The identity of a file, independent of its path. */
#pragma once

#include <stdint.h>

typedef struct {
    uint64_t device, inode;
} FileId;
