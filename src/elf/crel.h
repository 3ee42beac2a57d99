/* LLVM's compact relocations (CREL): each field is delta-encoded against the previous entry. */
#pragma once

#include "elf/records.h"

typedef struct {
    Cursor cursor; /* `cursor.error` is set if the table is truncated */
    uint64_t remaining;
    unsigned offset_shift;
    bool has_addends, is_64_bit;
    uint64_t offset, addend;
    uint32_t symbol, type;
} CrelReader;

CrelReader crel_create_reader(const Image *image, const Section *table);
/* Returns false after the last entry, and at a truncated one. */
bool crel_read_next(CrelReader *reader, RelocationRecord *record);
