/* Which findings are shown. Only those are described, since demangling and source lines are slow.
 */
#pragma once

#include "gate/result.h"

typedef enum {
    SELECT_REPORTED, /* each finding with DISPOSITION_REPORTED */
    SELECT_EXCERPT,  /* of those, the first few groups of each cause */
} FindingSelection;

/* The size of an excerpt. A group is one finding, or the calls of one function. */
constexpr size_t MAX_GROUPS_PER_FILE = 5;
constexpr size_t MAX_GROUPS_PER_RUN = 10;
constexpr size_t MAX_NOTE_GROUPS = 2;
constexpr size_t MAX_CALLS_PER_GROUP = 3;

/* Appends each finding of the file that may be shown. */
void select_findings(const CheckedFile *file, FindingSelection selection, FindingList *shown);

/* Returns the number of findings in the group that starts at index `first`. */
size_t get_group_size(const FindingList *findings, size_t first);

/* Returns `limit`, or MAX_NOTE_GROUPS for notes. */
size_t get_group_limit(Severity severity, size_t limit);
