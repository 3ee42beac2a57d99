/* .eh_frame_hdr, and the searches that unwinders run on its table. */
#pragma once

#include "dwarf/frame.h"

typedef struct {
    uint64_t start; /* of the code */
    uint64_t fde;   /* the FDE's address */
} SearchEntry;

typedef struct {
    const char *error; /* why it cannot be read, or nullptr */
    uint64_t error_offset;
    uint64_t eh_frame_address; /* the address of .eh_frame */
    bool has_table;
    bool libgcc_uses_table; /* libgcc scans unless the table has one encoding, and is aligned */
    uint64_t table_offset, entry_size;
    VEC(SearchEntry) table; /* as written */
    size_t first_unsorted;  /* the first entry that starts below the one before it, or 0 */
    Arena messages;         /* owns `error` */
} FrameHeader;

/* If the section cannot be read, `header->error` says why. Deinit the header either way. */
void frame_header_read(FrameHeader *header, const FrameSection *section);
void frame_header_deinit(FrameHeader *header);

/* The entry that each unwinder's binary search finds, or nullptr. They agree on a sorted table. */
const SearchEntry *frame_header_search_libgcc(const FrameHeader *header, uint64_t address);
const SearchEntry *frame_header_search_libunwind(const FrameHeader *header, uint64_t address);
