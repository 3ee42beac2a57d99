/* .ARM.exidx, the index table of the 32-bit ARM exception ABI. */
#pragma once

#include "dwarf/ehabi.h"

constexpr int EXIDX_ENTRY_SIZE = 8;

typedef enum {
    EXIDX_CANNOT_UNWIND,
    EXIDX_INLINE,   /* linkers fold a run of equal ones into the first */
    EXIDX_EXTERNAL, /* its instructions are in .ARM.extab */
    EXIDX_MALFORMED,
} ExidxKind;

/* An entry applies from its `start` to that of the next entry. */
typedef struct {
    uint64_t start;
    ExidxKind kind;
    uint64_t extab; /* if external: the address of its instructions */
    SectionOffset position;
    EhabiEntry content;       /* if external, the caller fills it from .ARM.extab */
    const char *unwind_error; /* why an entry with instructions cannot unwind, or nullptr */
} ExidxEntry;

typedef VEC(ExidxEntry) ExidxEntries;

static inline bool exidx_has_instructions(const ExidxEntry *entry)
{
    return (entry->kind == EXIDX_INLINE || entry->kind == EXIDX_EXTERNAL) &&
           entry->content.program.words.size;
}

/* Appends each complete entry, in section order. */
void exidx_read(const FrameSection *section, ExidxEntries *entries);

/* The entry that libgcc's binary search finds for `address`, or nullptr. `entries` may be unsorted.
 */
const ExidxEntry *exidx_search(const ExidxEntries *entries, uint64_t address);
