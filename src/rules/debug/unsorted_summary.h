/* Summarises out-of-order entries, which are common in valid files, in a single note. */
#pragma once

#include "rules/emit.h"

/* Zero-initialise before use. */
typedef struct {
    uint64_t count;
    FindingSpec first;
    char *first_message;
} UnsortedSummary;

/*
 * Calls lint_emit if the rule was enabled by name or its severity is above note. Otherwise only
 * counts the entry, and the strings of `spec` must stay valid until unsorted_summary_emit.
 */
PRINTF(4, 5)
void unsorted_summary_add(UnsortedSummary *summary, Lint *lint, const FindingSpec *spec,
                          const char *format, ...);

/* Emits "COUNT NOUNs are out of order" at the first counted entry, if there is one. */
void unsorted_summary_emit(UnsortedSummary *summary, Lint *lint, const char *entry_kind);
