/* The private definition of Lint. */
#pragma once

#include "findings/sink.h"
#include "rules/emit.h"

struct Lint {
    Model model;
    FindingSink sink;
    CodeObserver code_observer;
};

/* Sets the symbol, unit and address of each finding with a code range. Call after sink_finish. */
void lint_resolve_locations(Lint *lint);
/* Sets what ranks the findings and selects their help. Call after sink_finish. */
void lint_attribute_findings(Lint *lint);

/* Allocates one metrics row per function in the report. The model must be complete. */
void lint_begin_metric_details(Lint *lint);
/* Names the metrics rows and sums them by unit. Call after sink_finish. */
void lint_finish_metric_details(Lint *lint);
