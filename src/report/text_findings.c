#include "text_findings.h"

#include "gate/selection.h"
#include "io/escape.h"

typedef struct {
    FILE *out;
    TextStyle style;
    size_t group_count, finding_count; /* written so far */
} CauseWriter;

static void put_evidence(const CauseWriter *writer, const Finding *finding)
{
    for (const char *const *line = finding->evidence; writer->style.shows_code && line && *line;
         line++) {
        print_escaped(writer->out, "    | %s", *line);
        fputc('\n', writer->out);
    }
}

static void put_group(CauseWriter *writer, const char *path, const FindingList *group)
{
    FILE *out = writer->out;
    text_write_finding(out, path, group->items[0], writer->style.color);
    put_evidence(writer, group->items[0]);
    const size_t shown = writer->style.all || group->count < MAX_CALLS_PER_GROUP
                             ? group->count
                             : MAX_CALLS_PER_GROUP;
    for (size_t i = 1; i < shown; i++) {
        AUTO_FREE char *address = format_finding_address(group->items[i]);
        print_escaped(out, "    also%s%s: ", address ? " " : "", address ? address : "");
        text_write_abridged(out, group->items[i]->message);
        fputc('\n', out);
    }
    if (shown < group->count)
        fprintf(out, "    and %s more in this function\n",
                format_thousands(group->count - shown).text);
    if (writer->group_count == 0)
        text_write_help(out, group->items[0], writer->style.color);
    writer->group_count++;
    writer->finding_count += group->count;
}

static void put_file_groups(CauseWriter *writer, const CauseInFile *member)
{
    const FindingList *findings = &member->findings;
    const Severity severity = member->impact.severity;
    size_t remaining = SIZE_MAX;
    if (!writer->style.all) {
        const size_t run_limit =
            get_group_limit(severity, MAX_GROUPS_PER_RUN) - writer->group_count;
        const size_t file_limit = get_group_limit(severity, MAX_GROUPS_PER_FILE);
        remaining = run_limit < file_limit ? run_limit : file_limit;
    }
    for (size_t first = 0; first < findings->count && remaining > 0; remaining--) {
        const FindingList group = {findings->items + first, get_group_size(findings, first), 0};
        put_group(writer, member->file->lint.path, &group);
        first += group.count;
    }
}

void text_write_cause_findings(FILE *out, const Cause *cause, TextStyle style)
{
    CauseWriter writer = {.out = out, .style = style};
    vec_each (member, &cause->files)
        put_file_groups(&writer, member);
    if (writer.finding_count < cause->impact.finding_count)
        fprintf(out, "... %s more %s (--all lists them)\n",
                format_thousands(cause->impact.finding_count - writer.finding_count).text,
                rule_table[cause->first->rule].name);
    fputc('\n', out);
}

void text_write_cause_totals(FILE *out, const Cause *cause)
{
    text_write_count(out, cause->impact.finding_count, severity_names[cause->first->severity]);
    if (cause->impact.affected_size)
        fprintf(out, " in %s of code", format_byte_size(cause->impact.affected_size).text);
    if (cause->first->toolchain)
        fprintf(out, " from %s", cause->first->toolchain);
    if (cause->files.count > 1) {
        fputs(", in ", out);
        text_write_count(out, cause->files.count, "file");
    }
    if (cause->impact.sample_count) {
        fputs("; breaks ", out);
        text_write_count(out, cause->impact.sample_count, "sample");
    }
}

void text_write_cause(FILE *out, const Cause *cause, TextStyle style)
{
    if (cause->impact.finding_count > 1) {
        fprintf(out, "%s%s: ", style.color ? COLOR_BOLD : "", rule_table[cause->first->rule].name);
        text_write_cause_totals(out, cause);
        fputs(style.color ? COLOR_RESET "\n" : "\n", out);
    }
    text_write_cause_findings(out, cause, style);
}

Causes text_select_causes(const Report *report, TextStyle style)
{
    const TextContext context = {report, style};
    Causes all = causes_rank(report, text_get_file_filter(&context)), shown = {};
    size_t hidden_count = 0;
    vec_each (cause, &all) {
        if (text_is_severity_shown(cause->first->severity, style) &&
            !text_is_only_counted(report, cause->first, style))
            vec_push(&shown, *cause);
        else
            all.items[hidden_count++] = *cause;
    }
    all.count = hidden_count;
    causes_free(&all);
    return shown;
}
