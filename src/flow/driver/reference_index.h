/*
 * The addresses that a binary's instructions or dynamic relocations refer to. Each starts an
 * object, and so ends the jump table before it. The index is built by the first query.
 */
#pragma once

#include "flow/program.h"
#include "model/model.h"

[[nodiscard]] ReferenceIndex *reference_index_new(const Model *model);
void reference_index_free(ReferenceIndex *index);

/* Implements Program.find_next_reference. Thread-safe. */
uint64_t reference_index_find_next(ReferenceIndex *index, uint64_t address);
