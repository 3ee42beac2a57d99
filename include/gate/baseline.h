/* A project's recorded findings and metrics, so that the gate fails only on regressions. */
#pragma once

#include "gate/result.h"

typedef struct Baseline Baseline;
typedef VEC(const char *) FileNames;

/* On failure, prints the error to standard error and returns nullptr. */
[[nodiscard]] Baseline *baseline_read(const char *path);
/* Takes ownership of the snapshots of the report's files. */
[[nodiscard]] Baseline *baseline_from_report(Report *report);
void baseline_free(Baseline *baseline);

/*
 * Call with the run's normalised file `names` before any file is checked. A name with a version,
 * such as app-1.3, is then matched to the baseline's app-1.2.
 */
void baseline_match_names(Baseline *baseline, const FileNames *names);

/* Whether the baseline has any MetricSnapshot. Version 1 has none. */
bool baseline_has_snapshots(const Baseline *baseline);
/*
 * Returns the recorded counterpart of `file`, whose metrics are `snapshot`, or nullptr. Among
 * duplicate names, the most similar directory wins. A file with an unknown name is matched by its
 * functions or the prefix of its name, which sets its `baseline_name`. Thread-safe for different
 * files.
 */
const MetricSnapshot *baseline_match_file(const Baseline *baseline, const MetricSnapshot *snapshot,
                                          CheckedFile *file);
/* Adds a notice for the baseline's files that `report` lacks, and an error if it lacks all. */
void baseline_report_missing_files(const Baseline *baseline, Report *report);

/*
 * Marks the entries that the baseline has, and consumes their quotas. Files with the same
 * normalised name share quotas, so apply those in a fixed order; other files may be applied
 * concurrently.
 */
void baseline_apply(Baseline *baseline, CheckedFile *file);

/* Returns a disabled rule whose findings or metrics the baseline records, or RULE_COUNT. */
RuleId baseline_find_disabled_rule(const Baseline *baseline, const RuleSetting rules[RULE_COUNT]);

/* Counts the unmatched baseline findings, only for checked files and rules that ran on them. */
size_t baseline_count_resolved(const Baseline *baseline, const Report *report);

/* Whether a new baseline records `entry`. For coverage-dropped, the new snapshot suffices. */
static inline bool baseline_is_recordable(const ReportEntry *entry)
{
    return entry->disposition != DISPOSITION_EXCEPTED &&
           entry->finding->rule != RULE_COVERAGE_DROPPED;
}

/* Writes the findings and the snapshots. On failure, prints the error to standard error. */
[[nodiscard]] bool baseline_write(const char *path, const Report *report);

constexpr int BASELINE_VERSION = 3;
