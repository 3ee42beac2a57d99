/* What --compare adds to a report. */
#pragma once

#include "io/json_writer.h"
#include "report/text.h"

/* Writes nothing if the run has no comparison, or if `style.quiet` is set. */
void text_write_comparison(FILE *out, const Report *report, TextStyle style);
/* The key `comparison`, of a file or of the run. */
void json_write_comparison(JsonWriter *json, const BuildComparison *comparison);
