/* Matches a renamed file with an older build's by the functions that both define. */
#pragma once

#include "gate/snapshot.h"

typedef struct {
    uint64_t key; /* the hash of a function's name */
    uint64_t file_index;
} FunctionDefinition;

typedef VEC(FunctionDefinition) FunctionDefinitions;

typedef struct {
    const MetricSnapshot *snapshot;
    size_t definition_count;
} IndexedFile;

/* A zeroed index is empty. */
typedef struct {
    VEC(IndexedFile) files;
    FunctionDefinitions definitions; /* sorted by key */
} DefinitionIndex;

/* Borrows `snapshot`. */
void definition_index_add(DefinitionIndex *index, const MetricSnapshot *snapshot);
/* Call after the last addition. */
void definition_index_finalize(DefinitionIndex *index);
/* Returns the indexed file that is most similar to `file`, or nullptr if none is. Thread-safe. */
const MetricSnapshot *definition_index_find_match(const DefinitionIndex *index,
                                                  const MetricSnapshot *file);
void definition_index_deinit(DefinitionIndex *index);
