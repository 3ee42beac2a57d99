/* Adds a loaded segment to a linked file, and finds room for its program header. */
#pragma once

#include "elf_editor.h"

/* The section that covers a moved program header table. */
#define PROGRAM_HEADER_SECTION_NAME ".phdr"

typedef struct {
    uint64_t end_address, end_offset; /* the new tables must end here */
    /* After strip, AT_PHDR is right only if the loader derives it from the segments. */
    bool is_loader_dependent;
} NewSegment;

/*
 * Adds a read-only PT_LOAD with room for `size` bytes above all others, and a PT_GNU_EH_FRAME for
 * the caller to fill in if there is none. Returns nullptr, or why that is impossible.
 */
[[nodiscard]] const char *segment_layout_add_tables(ElfEditor *editor, uint64_t size,
                                                    NewSegment *result);
