/* Formatting functions that the sections of the text report share. */
#pragma once

#include "io/number.h"
#include "report/causes.h"
#include "report/text.h"

/* Elides the template arguments of a long `text`, and truncates a very long one. */
void text_write_abridged(FILE *out, const char *text);
/* Such as "2,113 files". */
void text_write_count(FILE *out, size_t count, const char *noun);

/* Writes a described finding: its compiler-style line, and its related locations. */
void text_write_finding(FILE *out, const char *path, const Finding *finding, bool color);

/* "PATH: " at the start of a line. */
void text_write_path(FILE *out, const char *path, bool color);
/* Such as "1 error, 0 warnings, 2 notes". */
void text_write_finding_counts(FILE *out, const FindingCounts *counts, bool color);
void text_write_help(FILE *out, const Finding *finding, bool color);

/* Whether `file` is listed separately. A core's report covers the core and its modules. */
bool text_is_file_listed(const Report *report, const CheckedFile *file, TextStyle style);

typedef struct {
    const Report *report;
    TextStyle style;
} TextContext;

/* Accepts the files that are listed. `context` must outlive the result. */
FileFilter text_get_file_filter(const TextContext *context);

/* Whether `finding` is a harmless note that the user did not ask for. */
bool text_is_only_counted(const Report *report, const Finding *finding, TextStyle style);
/* Whether findings of `severity` are shown, given --quiet. */
bool text_is_severity_shown(Severity severity, TextStyle style);
/* Whether any finding in `counts` is shown. */
bool text_has_shown_findings(const FindingCounts *counts, TextStyle style);

/* Returns "0x1139", or ".text+0x19" if `section` is given. The caller frees the result. */
[[nodiscard]] char *format_section_address(const char *section, uint64_t address);
/* As format_section_address; returns nullptr if `finding` has no code address. */
[[nodiscard]] char *format_finding_address(const Finding *finding);

#define COLOR_BOLD "\033[1m"
#define COLOR_HELP "\033[1;32m"
#define COLOR_RESET "\033[0m"
const char *get_severity_color(Severity severity);
