/* Builds a baseline, entry by entry. */
#pragma once

#include "gate/baseline.h"

[[nodiscard]] Baseline *baseline_new(void);
/* Names must be normalised. baseline_add_finding returns the `identity` for baseline_add_callee. */
uint64_t baseline_add_finding(Baseline *baseline, const char *file, const char *rule,
                              const char *name, uint64_t count);
void baseline_add_callee(Baseline *baseline, uint64_t identity, const char *callee);
/* Takes ownership of `snapshot`. */
void baseline_add_snapshot(Baseline *baseline, MetricSnapshot *snapshot);
/* Call after the last addition. For duplicate identities, only the largest count is retained. */
void baseline_finalize(Baseline *baseline, int version);
