/* The human-readable report, for a terminal or a CI log. */
#pragma once

#include "gate/result.h"

#include <stdio.h>

typedef struct {
    bool all; /* every finding, not the first few of each rule */
    bool color;
    bool shows_code; /* write Finding.evidence */
    /* Include the notices on standard error, for a report that is stored separately. */
    bool with_all_notices;
    bool quiet; /* no metrics, and no notes unless they reach `fail_on` */
    Severity fail_on;
} TextStyle;

/* The findings must be described: SELECT_REPORTED with `style.all`, else SELECT_EXCERPT. */
void write_text(FILE *out, const Report *report, TextStyle style);
/* Writes only the counts and metrics, without findings or notices. */
void write_text_summary(FILE *out, const Report *report, TextStyle style);
