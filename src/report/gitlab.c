/* GitLab's Code Quality report. */
#include "report/ci_formats.h"

#include "io/json_writer.h"
#include "report/paths.h"

static void write_issue(JsonWriter *json, const Annotation *annotation)
{
    static const char *const severities[SEVERITY_COUNT] = {
        [SEVERITY_NOTE] = "info",
        [SEVERITY_WARNING] = "minor",
        [SEVERITY_ERROR] = "major",
    };
    const bool unchecked = annotation->notice && annotation->notice->kind == NOTICE_NOT_CHECKED;
    const SourceLine location = annotation_get_location(annotation);
    AUTO_FREE char *path = path_make_relative(location.file);
    AUTO_FREE char *message = annotation_format_message(annotation);
    jw_begin_inline_object(json, nullptr);
    jw_write_string(json, "description", message);
    jw_write_string(json, "check_name", annotation->name);
    jw_write_hash(json, "fingerprint", annotation->fingerprint);
    jw_write_string(json, "severity", unchecked ? "blocker" : severities[annotation->severity]);
    jw_begin_object(json, "location");
    jw_write_string(json, "path", path);
    jw_begin_object(json, "lines");
    jw_write_number(json, "begin", location.line);
    jw_end_object(json);
    jw_end_object(json);
    jw_end_object(json);
}

void write_gitlab(FILE *out, const Report *report)
{
    Annotations annotations = {};
    annotations_collect(report, &annotations);
    JsonWriter json = {.out = out};
    jw_begin_array(&json, nullptr);
    vec_each (annotation, &annotations)
        write_issue(&json, annotation);
    jw_end_array(&json);
    vec_free(&annotations);
}
