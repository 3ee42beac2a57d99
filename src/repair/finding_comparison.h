/* Compares the findings of a file before and after its repair. */
#pragma once

#include "findings/finding.h"
#include "model/model.h"

/*
 * Appends to `unmatched` each finding of `report` that has no counterpart in `other`. A counterpart
 * has the same rule and overlaps its code. Findings without code are matched by their number, since
 * their section offsets change.
 */
void collect_unmatched_findings(const FileReport *report, const FileReport *other,
                                FindingList *unmatched);

/*
 * Removes from `findings`, which only the repaired file has, those that are no loss against the
 * original file, which `model` and `report` describe. docs/fix.md lists them.
 */
void remove_revealed_findings(const Model *model, const FileReport *report, FindingList *findings);
