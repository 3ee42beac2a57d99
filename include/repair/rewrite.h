/* Builds the repaired ELF file in memory. */
#pragma once

#include "repair/tables.h"

typedef struct {
    ByteBuffer bytes;
    bool moves_program_headers;
    /* An executable whose stripped copy needs Linux 5.18: see src/repair/segment_layout.c. */
    bool is_loader_dependent;
} RewrittenFile;

/*
 * Writes the sections that `repair` changes into a copy of the file of `model`. Returns nullptr, or
 * a static message that says why the file cannot be rewritten. The caller frees `output->bytes`.
 */
[[nodiscard]] const char *rewrite_file(const Model *model, const TableRepair *repair,
                                       RewrittenFile *output);

/* Such as ".eh_frame". */
const char *repaired_section_get_name(RepairedSection section);
