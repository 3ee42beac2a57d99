/* GitHub Actions' workflow commands. */
#include "report/ci_formats.h"

#include "io/escape.h"
#include "report/paths.h"

#include <inttypes.h>

constexpr size_t MAX_ANNOTATIONS_PER_SEVERITY = 10;

static void put_annotation(FILE *out, const Annotation *annotation)
{
    static const char *const commands[SEVERITY_COUNT] = {
        [SEVERITY_NOTE] = "notice",
        [SEVERITY_WARNING] = "warning",
        [SEVERITY_ERROR] = "error",
    };
    const SourceLine location = annotation_get_location(annotation);
    AUTO_FREE char *path = path_shorten(location.file);
    AUTO_FREE char *message = annotation_format_message(annotation);
    fprintf(out, "::%s file=", commands[annotation->severity]);
    write_escaped(out, ESCAPE_GITHUB_PROPERTY, path);
    fprintf(out, ",line=%" PRIu32 ",title=%s::", location.line, annotation->name);
    write_escaped(out, ESCAPE_GITHUB_MESSAGE, message);
    if (annotation->entry) {
        fputs("%0Ahelp: ", out);
        write_escaped(out, ESCAPE_GITHUB_MESSAGE,
                      rule_table[annotation->entry->finding->rule].help);
    }
    fputc('\n', out);
}

void write_github(FILE *out, const Report *report, Severity fail_on)
{
    Annotations annotations = {};
    annotations_collect(report, &annotations);
    while (fail_on > SEVERITY_NOTE && annotations.count > 0 &&
           vec_last(&annotations)->severity == SEVERITY_NOTE)
        annotations.count--;
    size_t remaining[SEVERITY_COUNT] = {MAX_ANNOTATIONS_PER_SEVERITY, MAX_ANNOTATIONS_PER_SEVERITY,
                                        MAX_ANNOTATIONS_PER_SEVERITY};
    size_t counts[SEVERITY_COUNT] = {};
    vec_each (annotation, &annotations)
        /* The message about omitted findings uses one of the note slots. */
        if (++counts[annotation->severity] > MAX_ANNOTATIONS_PER_SEVERITY)
            remaining[SEVERITY_NOTE] = MAX_ANNOTATIONS_PER_SEVERITY - 1;

    size_t omitted_count = 0;
    vec_each (annotation, &annotations) {
        if (remaining[annotation->severity] == 0) {
            omitted_count++;
            continue;
        }
        remaining[annotation->severity]--;
        put_annotation(out, annotation);
    }
    if (omitted_count) {
        AUTO_FREE char *message = format_omitted_message(omitted_count, "GitHub");
        fprintf(out, "::notice title=dwlint::%s\n", message);
    }
    vec_free(&annotations);
}
