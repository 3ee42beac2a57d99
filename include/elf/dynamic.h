/* The entries of the PT_DYNAMIC segment. Thread-safe. */
#pragma once

#include "elf/image.h"

typedef struct {
    uint64_t tag, value;
} DynamicEntry;

/* The cursor is empty if `image` has no such segment. */
Cursor dynamic_open_cursor(const Image *image);
/* Returns false at DT_NULL and at the end of the segment. */
bool dynamic_read_entry(const Image *image, Cursor *cursor, DynamicEntry *entry);
/* Returns the value of the first entry with `tag`, or 0. */
uint64_t dynamic_get_value(const Image *image, uint64_t tag);
