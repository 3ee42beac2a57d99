#include "text_common.h"

#include "fix_messages.h"
#include "io/escape.h"
#include "report/paths.h"

#include <inttypes.h>

/* Template arguments are elided from longer names and messages. */
constexpr size_t MAX_UNABRIDGED_LENGTH = 200;
/* Text is truncated at this length. */
constexpr size_t MAX_TEXT_LENGTH = 1000;

const char *get_severity_color(Severity severity)
{
    static const char *const colors[SEVERITY_COUNT] = {
        [SEVERITY_NOTE] = "\033[1;36m",
        [SEVERITY_WARNING] = "\033[1;35m",
        [SEVERITY_ERROR] = "\033[1;31m",
    };
    return colors[severity];
}

char *format_section_address(const char *section, uint64_t address)
{
    return mem_printf("%s%s0x%" PRIx64, section ? section : "", section ? "+" : "", address);
}

char *format_finding_address(const Finding *finding)
{
    if (range_is_empty(finding->code))
        return nullptr;
    return format_section_address(finding->address_section, finding->address);
}

/* GitHub's runner interprets a line that starts with "::" as a workflow command. */
static bool has_command_prefix(const char *text)
{
    return text[strspn(text, " ")] == ':';
}

void text_write_path(FILE *out, const char *path, bool color)
{
    fputs(color ? COLOR_BOLD : "", out);
    print_escaped(out, "%s%s:", has_command_prefix(path) ? "./" : "", path);
    fputs(color ? COLOR_RESET " " : " ", out);
}

void text_write_help(FILE *out, const Finding *finding, bool color)
{
    const char *help = finding_get_help(finding);
    fprintf(out, "    %s %s%s\n", color ? COLOR_HELP "help:" COLOR_RESET : "help:", help,
            finding->is_repairable && !strstr(help, "dwlint --fix")
                ? "; or repair this file with --fix"
                : "");
}

bool text_is_file_listed(const Report *report, const CheckedFile *file, TextStyle style)
{
    if (report->lookup_query)
        return file->lookup_results.count > 0;
    return style.all || !(file->is_core || file->is_module);
}

static bool is_file_listed(const void *context, const CheckedFile *file)
{
    const TextContext *text = context;
    return text_is_file_listed(text->report, file, text->style);
}

FileFilter text_get_file_filter(const TextContext *context)
{
    return (FileFilter){is_file_listed, context};
}

bool text_is_only_counted(const Report *report, const Finding *finding, TextStyle style)
{
    return rule_has_trait(finding->rule, TRAIT_HARMLESS) && finding->severity == SEVERITY_NOTE &&
           style.fail_on > SEVERITY_NOTE && !style.all && !report->lookup_query &&
           !report->rules[finding->rule].is_explicit;
}

bool text_is_severity_shown(Severity severity, TextStyle style)
{
    return !style.quiet || severity > SEVERITY_NOTE || severity >= style.fail_on;
}

bool text_has_shown_findings(const FindingCounts *counts, TextStyle style)
{
    for (Severity severity = 0; severity < SEVERITY_COUNT; severity++)
        if (counts->reported[severity] > 0 && text_is_severity_shown(severity, style))
            return true;
    return false;
}

/* The `>` that closes the template arguments at `open`, or nullptr if that is an operator. */
static const char *find_template_arguments_end(const char *text, const char *open)
{
    const char *name_end = open > text && open[-1] == '<' ? open - 1 : open;
    const size_t keyword_length = strlen("operator");
    if (name_end >= text + keyword_length &&
        strncmp(name_end - keyword_length, "operator", keyword_length) == 0)
        return nullptr;
    size_t depth = 0;
    for (const char *cursor = open; *cursor; cursor++) {
        depth += *cursor == '<';
        if (*cursor == '>' && cursor[-1] != '-' && --depth == 0)
            return cursor;
    }
    return nullptr;
}

void text_write_abridged(FILE *out, const char *text)
{
    const bool is_long = strlen(text) > MAX_UNABRIDGED_LENGTH;
    char abridged[MAX_TEXT_LENGTH + sizeof "<...>"];
    size_t length = 0;
    const char *cursor = text;
    for (; *cursor && length < MAX_TEXT_LENGTH; cursor++) {
        /* In Rust's <T as Trait>::f the brackets hold the name itself. */
        const bool follows_name = cursor > text && cursor[-1] != ' ';
        const char *close = is_long && *cursor == '<' && follows_name
                                ? find_template_arguments_end(text, cursor)
                                : nullptr;
        if (close) {
            length = (size_t)(stpcpy(abridged + length, "<...>") - abridged);
            cursor = close;
        } else {
            abridged[length++] = *cursor;
        }
    }
    print_escaped(out, "%.*s%s", (int)length, abridged, *cursor ? "..." : "");
}

static void put_heading(FILE *out, const char *path, const Finding *finding, bool color)
{
    AUTO_FREE char *address = format_finding_address(finding);
    AUTO_FREE char *location = address ? mem_printf("%s:%s", path, address) : mem_strdup(path);
    text_write_path(out, location, color);
    fprintf(out, "%s%s:%s ", color ? get_severity_color(finding->severity) : "",
            severity_names[finding->severity], color ? COLOR_RESET : "");
}

static void put_function_and_rule(FILE *out, const Finding *finding, bool color)
{
    if (finding->function) {
        fputs(color ? ", in " COLOR_BOLD : ", in ", out);
        text_write_abridged(out, finding->function);
        fputs(color ? COLOR_RESET : "", out);
    }
    fprintf(out, " [%s]\n", rule_table[finding->rule].name);
}

static void put_source(FILE *out, SourceLine source)
{
    AUTO_FREE char *path = path_shorten(source.file);
    print_escaped(out, "%s", path);
    if (source.line)
        fprintf(out, ":%" PRIu32, source.line);
}

/* Writes the source line, or else the unit, and the section offset unless `related_locations` has
 * it. */
static void put_location(FILE *out, const Finding *finding)
{
    const bool has_offset = finding->section_offset.section &&
                            finding->section_offset.offset != NO_OFFSET &&
                            !finding->related_locations[0];
    const bool has_unit = finding->unit && !finding->related_locations[0];
    if (finding->source.file) {
        fputs("    at ", out);
        put_source(out, finding->source);
    } else if (has_unit) {
        print_escaped(out, "    in unit %s", finding->unit);
    } else if (!has_offset) {
        return;
    }
    if (has_offset)
        print_escaped(out, "%s%s+0x%" PRIx64, finding->source.file || has_unit ? ", " : "    at ",
                      finding->section_offset.section, finding->section_offset.offset);
    fputc('\n', out);
}

static void put_fix(FILE *out, const Finding *finding)
{
    constexpr size_t MAX_SHOWN_STEPS = 8;
    const Fix fix = finding->fix;
    if (!fix.count || !fix.steps[0].source.file)
        return;
    const bool is_pair = fix.count == 2; /* as for a push and its pop; it takes one line */
    for (size_t i = 0; i < fix.count && i < MAX_SHOWN_STEPS; i++) {
        AUTO_FREE char *path = path_shorten(fix.steps[i].source.file);
        AUTO_FREE char *step = format_fix_step(finding, i, path);
        print_escaped(out, "%s%s", is_pair && i == 1 ? " and " : "    fix: ", step);
        if (!is_pair || i == 1)
            fputc('\n', out);
    }
    if (fix.count > MAX_SHOWN_STEPS)
        fprintf(out, "    fix: ... %zu more (--fix-diff prints the patch)\n",
                fix.count - MAX_SHOWN_STEPS);
}

void text_write_finding(FILE *out, const char *path, const Finding *finding, bool color)
{
    put_heading(out, path, finding, color);
    text_write_abridged(out, finding->message);
    put_function_and_rule(out, finding, color);
    for (size_t i = 0; i < COUNT_OF(finding->related_locations); i++) {
        const char *related_location = finding->related_locations[i];
        if (related_location) {
            print_escaped(out, "    %s%s", has_command_prefix(related_location) ? "- " : "",
                          related_location);
            fputc('\n', out);
        }
    }
    put_location(out, finding);
    put_fix(out, finding);
}

void text_write_count(FILE *out, size_t count, const char *noun)
{
    fprintf(out, "%s %s%s", format_thousands(count).text, noun, count == 1 ? "" : "s");
}

void text_write_finding_counts(FILE *out, const FindingCounts *counts, bool color)
{
    for (Severity severity = SEVERITY_COUNT; severity-- > 0;) {
        const bool colored = color && counts->reported[severity] > 0;
        fputs(colored ? get_severity_color(severity) : "", out);
        text_write_count(out, counts->reported[severity], severity_names[severity]);
        fputs(colored ? COLOR_RESET : "", out);
        fputs(severity > 0 ? ", " : "", out);
    }
    if (counts->baselined)
        fprintf(out, "; %s in the baseline", format_thousands(counts->baselined).text);
    if (counts->excepted)
        fprintf(out, "; %s excepted", format_thousands(counts->excepted).text);
}
