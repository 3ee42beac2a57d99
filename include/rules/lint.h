/* Runs the rules on one binary. */
#pragma once

#include "findings/finding.h"
#include "findings/options.h"
#include "flow/region_check.h"
#include "model/model.h"

/* Whether `path`, from a line table, is a regular file after the source map is applied. */
bool source_is_on_disk(const LintOptions *options, const char *path);

typedef struct Lint Lint;

/* Fills the initialised `report`. `binary`, `options` and `report` must outlive the result. */
[[nodiscard]] Lint *lint_run(const Binary *binary, const LintOptions *options, FileReport *report);

/* Receives the machine code analysis of the rules, if one runs. See AnalysisCallbacks. */
typedef struct {
    void (*on_start)(void *context, const Model *model);
    void (*on_decoded)(void *context, const Disassembly *disassembly);
    void (*on_analyzed)(void *context, RegionCheck *result, unsigned worker_index);
    void *context; /* nullptr for no observer */
} CodeObserver;

/* Like lint_run. `observer` gets each region after the rules do. */
[[nodiscard]] Lint *lint_run_observed(const Binary *binary, const LintOptions *options,
                                      FileReport *report, CodeObserver observer);

/* Moves the report of `lint` into `target`, which has no findings. Its strings stay valid. */
void lint_move_report(Lint *lint, FileReport *target);

/* Adds demangled names, source lines and fixes. Slow: call it once per displayed finding. */
void lint_symbolize_findings(Lint *lint, Finding *const *findings, size_t count);

/* Like lint_symbolize_findings, for the per-function metrics of the report. */
void lint_symbolize_functions(Lint *lint, const FunctionMetricsList *functions);

/* The model is valid until lint_free, which frees neither the report nor the binary. */
const Model *lint_get_model(const Lint *lint);
void lint_free(Lint *lint);
