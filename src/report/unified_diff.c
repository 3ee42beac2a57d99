#include "unified_diff.h"

#include <assert.h>

constexpr size_t CONTEXT_LINES = 3;

typedef struct {
    const char *text;
    size_t length; /* including the line terminator, if any */
} Line;

typedef struct {
    FILE *out;
    VEC(Line) lines;
    const char *terminator; /* for new lines: that of the file's first line */
} DiffWriter;

/* The steps on one line, or in one hunk. */
typedef struct {
    const FixStep *const *items;
    size_t count;
} StepSlice;

/* A path comes from the binary. Unusual bytes are written as a C string, which patch decodes. */
static void write_header(FILE *out, const char *marker, const char *path)
{
    bool needs_quotes = false;
    for (const uint8_t *byte = (const uint8_t *)path; *byte; byte++)
        needs_quotes |= *byte <= ' ' || *byte > '~' || *byte == '"' || *byte == '\\';
    fprintf(out, "%s %s", marker, needs_quotes ? "\"" : "");
    for (const uint8_t *byte = (const uint8_t *)path; *byte; byte++) {
        if (*byte < ' ' || *byte > '~' || *byte == '"' || *byte == '\\')
            fprintf(out, "\\%03o", *byte);
        else
            fputc(*byte, out);
    }
    fputs(needs_quotes ? "\"\n" : "\n", out);
}

static bool has_terminator(Line line)
{
    return line.text[line.length - 1] == '\n';
}

static void write_line(FILE *out, char marker, Line line)
{
    fputc(marker, out);
    fwrite(line.text, 1, line.length, out);
    if (!has_terminator(line))
        fputs("\n\\ No newline at end of file\n", out);
}

static size_t count_added_lines(const FixStep *step)
{
    if (step->column)
        return 0;
    size_t count = 1;
    for (const char *cursor = step->directives; *cursor; cursor++)
        count += *cursor == ';';
    return count;
}

/* Writes the steps that go on lines of their own, on one side of `line`, with its indentation. */
static void write_added_lines(const DiffWriter *writer, Line line, StepSlice steps, bool is_after)
{
    const size_t indentation = strspn(line.text, " \t");
    for (size_t i = 0; i < steps.count; i++) {
        if (steps.items[i]->column || steps.items[i]->is_after != is_after)
            continue;
        for (const char *directive = steps.items[i]->directives; *directive;) {
            const size_t length = strcspn(directive, ";");
            fprintf(writer->out, "+%.*s%.*s%s", indentation ? (int)indentation : 1,
                    indentation ? line.text : "\t", (int)length, directive, writer->terminator);
            directive += length + strspn(directive + length, "; ");
        }
    }
}

static void write_modified_line(const DiffWriter *writer, Line line, StepSlice steps)
{
    size_t offset = 0;
    fputc('+', writer->out);
    for (size_t i = 0; i < steps.count; i++) {
        const FixStep *step = steps.items[i];
        if (step->column <= offset)
            continue;
        fwrite(line.text + offset, 1, step->column - 1 - offset, writer->out);
        offset = step->column - 1;
        fprintf(writer->out, step->is_after ? "; %s" : "%s; ", step->directives);
    }
    fwrite(line.text + offset, 1, line.length - offset, writer->out);
    fputs(has_terminator(line) ? "" : writer->terminator, writer->out);
}

static void write_line_with_steps(const DiffWriter *writer, Line line, StepSlice steps)
{
    bool is_modified = false;
    for (size_t i = 0; i < steps.count; i++)
        is_modified |=
            steps.items[i]->column || (steps.items[i]->is_after && !has_terminator(line));
    if (is_modified)
        write_line(writer->out, '-', line);
    write_added_lines(writer, line, steps, false);
    if (is_modified)
        write_modified_line(writer, line, steps);
    else
        write_line(writer->out, ' ', line);
    write_added_lines(writer, line, steps, true);
}

/* `line_shift` is the number of lines that earlier hunks added. Returns it for the next hunk. */
static size_t write_hunk(const DiffWriter *writer, StepSlice steps, size_t line_shift)
{
    assert(steps.items && steps.count > 0);
    const FixStep *first_step = steps.items[0], *last_step = steps.items[steps.count - 1];
    /* patch takes unequal context for the start or the end of the file. */
    const size_t leading = CONTEXT_LINES - (first_step->is_after && !first_step->column ? 1 : 0);
    const size_t trailing = CONTEXT_LINES - (last_step->is_after || last_step->column ? 0 : 1);
    const size_t first = first_step->source.line > leading ? first_step->source.line - leading : 1;
    const size_t last = last_step->source.line + trailing < writer->lines.count
                            ? last_step->source.line + trailing
                            : writer->lines.count;
    size_t added_count = 0;
    for (size_t i = 0; i < steps.count; i++)
        added_count += count_added_lines(steps.items[i]);
    fprintf(writer->out, "@@ -%zu,%zu +%zu,%zu @@\n", first, last - first + 1, first + line_shift,
            last - first + 1 + added_count);
    size_t next = 0;
    for (size_t number = first; number <= last; number++) {
        StepSlice on_line = {steps.items + next, 0};
        for (; next < steps.count && steps.items[next]->source.line == number; next++)
            on_line.count++;
        write_line_with_steps(writer, writer->lines.items[number - 1], on_line);
    }
    return line_shift + added_count;
}

static bool is_in_text(const DiffWriter *writer, const FixStep *step)
{
    return step->source.line > 0 && step->source.line <= writer->lines.count &&
           step->column <= writer->lines.items[step->source.line - 1].length + 1;
}

bool write_unified_diff(FILE *out, const char *path, const char *text, const FixStepList *steps)
{
    const char *newline = strchr(text, '\n');
    DiffWriter writer = {
        .out = out, .terminator = newline && newline > text && newline[-1] == '\r' ? "\r\n" : "\n"};
    while (*text) {
        const char *end = strchrnul(text, '\n');
        end += *end == '\n';
        vec_push(&writer.lines, {text, (size_t)(end - text)});
        text = end;
    }
    bool is_valid = true;
    vec_each (step, steps)
        is_valid &= is_in_text(&writer, *step);
    if (is_valid) {
        write_header(out, "---", path);
        write_header(out, "+++", path);
    }
    for (size_t first = 0, line_shift = 0; is_valid && first < steps->count;) {
        size_t end = first + 1;
        while (end < steps->count && steps->items[end]->source.line <=
                                         steps->items[end - 1]->source.line + 2 * CONTEXT_LINES + 1)
            end++;
        line_shift =
            write_hunk(&writer, (StepSlice){steps->items + first, end - first}, line_shift);
        first = end;
    }
    vec_free(&writer.lines);
    return is_valid;
}
