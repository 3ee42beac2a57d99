#include "report/ci_formats.h"

#include "gate/identity.h"
#include "text_common.h"

static void collect_notices(const Report *report, Severity severity, Annotations *annotations)
{
    vec_each (notice, &report->notices) {
        if (notice_get_severity(notice->kind) != severity)
            continue;
        const char *name = notice_get_name(notice->kind);
        const uint64_t position = (uint64_t)(notice - report->notices.items);
        vec_push(annotations, {.path = notice->path,
                               .notice = notice,
                               .name = name,
                               .severity = severity,
                               .fingerprint = identity_to_fingerprint(
                                   identity_compute(name, notice->path, ""), position)});
    }
}

static void collect_findings(const CheckedFile *file, Severity severity, Annotations *annotations)
{
    vec_each (entry, &file->entries)
        if (entry->disposition == DISPOSITION_REPORTED && entry->finding->severity == severity)
            vec_push(annotations, {.path = file->lint.path,
                                   .entry = entry,
                                   .name = rule_table[entry->finding->rule].name,
                                   .severity = severity,
                                   .fingerprint = entry->fingerprint});
}

void annotations_collect(const Report *report, Annotations *annotations)
{
    for (Severity severity = SEVERITY_COUNT; severity-- > 0;) {
        collect_notices(report, severity, annotations);
        vec_each (file, &report->files)
            collect_findings(*file, severity, annotations);
    }
}

SourceLine annotation_get_location(const Annotation *annotation)
{
    if (annotation->notice)
        return (SourceLine){annotation->path,
                            annotation->notice->line ? annotation->notice->line : 1};
    const SourceLine source = annotation->entry->finding->source;
    if (!source.file || !*source.file)
        return (SourceLine){annotation->path, 1};
    return (SourceLine){source.file, source.line ? source.line : 1};
}

char *annotation_format_message(const Annotation *annotation)
{
    if (annotation->notice)
        return mem_printf("%s: %s", annotation->path, annotation->notice->message);
    const Finding *finding = annotation->entry->finding;
    AUTO_FREE char *address = format_finding_address(finding);
    return mem_printf("%s%s%s: %s%s%s", annotation->path, address ? ":" : "",
                      address ? address : "", finding->message, finding->function ? ", in " : "",
                      finding->function ? finding->function : "");
}

char *format_omitted_message(size_t count, const char *service)
{
    return mem_printf("%zu more %s omitted to stay within the limits of %s; --format json lists "
                      "them all",
                      count, count == 1 ? "finding was" : "findings were", service);
}
