/* The formats of a report. */
#pragma once

#include "gate/gate.h"
#include "report/text.h"

typedef enum {
    FORMAT_TEXT,
    FORMAT_JSON,
    FORMAT_SARIF,
    FORMAT_GITHUB,
    FORMAT_GITLAB,
    FORMAT_JUNIT,
    FORMAT_MARKDOWN,
    FORMAT_HTML,
    FORMAT_FOLDED,
    FORMAT_COUNT,
} ReportFormat;

/* The values of --format. */
extern const char *const format_names[FORMAT_COUNT];

typedef struct {
    TextStyle text;
    ExitStatus status;
} ReportStyle;

/* A machine-readable format needs fingerprints, and every reported finding described. */
bool format_is_machine_readable(ReportFormat format);

/* A write error is reported through ferror(out). */
void write_report(FILE *out, ReportFormat format, const Report *report, ReportStyle style);
