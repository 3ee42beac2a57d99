/* Reads the targets that a ValueSet describes, and decides where a table without a bound ends. */
#pragma once

#include "value_sets.h"

typedef struct {
    uint64_t address;
} SortedAddress;

typedef VEC(SortedAddress) SortedAddresses;

/* The caller sets `slicer`, and maintains `table_starts` and `is_code_complete`. */
typedef struct {
    Slicer *slicer;
    SortedAddresses table_starts; /* of all tables of the region */
    bool is_code_complete;        /* all instructions of the region are decoded */

    /* Results */
    SortedAddresses targets; /* distinct */
    Ranges tables;           /* the bytes that were read */
    bool is_final;           /* the result depends on neither `table_starts` nor further code */
} TableReader;

/* Returns false unless the targets are complete and `values` is a jump table or a set of labels. */
bool table_reader_read_targets(TableReader *reader, const ValueSet *values);
/* Whether `item` is an absolute table whose first entry is no label of the region. */
bool table_reader_may_be_biased(TableReader *reader, const Progression *item);
void table_reader_deinit(TableReader *reader);
