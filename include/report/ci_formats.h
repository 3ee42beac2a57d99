/* The formats that CI services read. Each writes both findings and notices as annotations. */
#pragma once

#include "gate/result.h"

#include <stdio.h>

void write_sarif(FILE *out, const Report *report);
/* Notes are omitted, unless they reach `fail_on`. */
void write_github(FILE *out, const Report *report, Severity fail_on);
void write_gitlab(FILE *out, const Report *report);
/* An error is always a failure; a lower severity is one if it reaches `fail_on`. */
void write_junit(FILE *out, const Report *report, Severity fail_on);

/* A reported finding (`entry`) or a `notice`, for the file `path`. */
typedef struct {
    const char *path;
    const ReportEntry *entry;
    const Notice *notice;
    const char *name; /* of the rule, or of the kind of notice */
    Severity severity;
    uint64_t fingerprint;
} Annotation;

typedef VEC(Annotation) Annotations;

/* Sorted by descending severity, so that a service's limit drops the least severe. */
void annotations_collect(const Report *report, Annotations *annotations);

/* The source line where it is known, else the input itself at line 1. */
SourceLine annotation_get_location(const Annotation *annotation);
/* Returns a self-contained one-line message. The caller frees it. */
[[nodiscard]] char *annotation_format_message(const Annotation *annotation);
/* Returns a message that `count` findings exceeded the limits of `service`. The caller frees it. */
[[nodiscard]] char *format_omitted_message(size_t count, const char *service);
