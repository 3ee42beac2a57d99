/* SARIF 2.1.0, within what GitHub's code scanning accepts. */
#include "report/ci_formats.h"

#include "io/escape.h"
#include "io/json_writer.h"
#include "report/paths.h"

#include <libdeflate.h>

#define SCHEMA                                                                                     \
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"

constexpr size_t MAX_RESULTS = 25'000;
constexpr size_t MAX_GZIPPED_BYTES = 9'500'000;

/* Notices are results too, since a service shows nothing else. */
static const struct {
    const char *summary, *help;
} notice_texts[] = {
    [NOTICE_NOT_CHECKED] = {"An input could not be checked",
                            "fix the cause that the message names"},
    [NOTICE_LOW_COVERAGE] = {"A coverage metric is below --min-coverage",
                             "fix the findings that lower the metric"},
    [NOTICE_UNUSED_EXCEPTION] = {"An exception matches no finding",
                                 "remove the exception, or correct its globs"},
    [NOTICE_MISSING_FILE] =
        {"A file in the baseline or old build is missing from the inputs",
         "add it to the inputs, or regenerate the baseline with --write-baseline"},
};

/* The sections that addresses in object files are relative to: run.addresses. */
typedef VEC(const char *) ParentSections;

/* In a message, {} is a placeholder, so a literal brace is doubled (SARIF 3.11.5). */
static void write_message(JsonWriter *json, const char *key, const char *message)
{
    AUTO_FREE char *text = mem_alloc(2 * strlen(message) + 1, 1);
    for (char *out = text; *message; *out++ = *message++)
        if (*message == '{' || *message == '}')
            *out++ = *message;
    jw_begin_object(json, key);
    jw_write_string(json, "text", text);
    jw_end_object(json);
}

static void write_descriptor(JsonWriter *json, const Rule *rule, const char *help)
{
    jw_begin_inline_object(json, nullptr);
    jw_write_string(json, "id", rule->name);
    write_message(json, "shortDescription", rule->summary);
    write_message(json, "fullDescription", rule->meaning);
    write_message(json, "help", help);
    jw_begin_object(json, "defaultConfiguration");
    jw_write_string(json, "level", severity_names[rule->severity]);
    jw_write_bool(json, "enabled", !rule->off_by_default);
    jw_end_object(json);
    jw_end_object(json);
}

static void write_tool(JsonWriter *json)
{
    jw_begin_object(json, "tool");
    jw_begin_object(json, "driver");
    jw_write_string(json, "name", "dwlint");
    jw_write_string(json, "version", DWLINT_VERSION);
    jw_begin_array(json, "rules");
    for (const Rule *rule = rule_table; rule < rule_table + RULE_COUNT; rule++) {
        AUTO_FREE char *help = mem_printf("%s\n\n%s", rule->breaks, rule->fix);
        write_descriptor(json, rule, help);
    }
    for (NoticeKind kind = 0; kind < COUNT_OF(notice_texts); kind++) {
        const Rule rule = {.name = notice_get_name(kind),
                           .severity = notice_get_severity(kind),
                           .summary = notice_texts[kind].summary,
                           .meaning = notice_texts[kind].summary};
        write_descriptor(json, &rule, notice_texts[kind].help);
    }
    jw_end_array(json);
    jw_end_object(json);
    jw_end_object(json);
}

static void write_artifact(JsonWriter *json, const char *key, const char *file)
{
    AUTO_FREE char *path = path_shorten(file);
    AUTO_FREE char *encoded = escape_string(ESCAPE_URI, path);
    AUTO_FREE char *uri = mem_printf("%s%s", path[0] == '/' ? "file://" : "", encoded);
    jw_begin_object(json, key);
    jw_write_string(json, "uri", uri);
    jw_end_object(json);
}

static void write_address(JsonWriter *json, const Finding *finding, ParentSections *parents)
{
    /* Readers hold a number in a double or an int64_t; a kernel's addresses fit neither. */
    if (range_is_empty(finding->code) || finding->address >> 53)
        return;
    jw_begin_object(json, "address");
    if (finding->address_section) {
        /* An offset needs a parent (3.32.8). */
        if (parents->count == 0 || strcmp(*vec_last(parents), finding->address_section) != 0)
            vec_push(parents, finding->address_section);
        jw_write_number(json, "parentIndex", parents->count - 1);
        jw_write_number(json, "offsetFromParent", finding->address);
    } else {
        jw_write_number(json, "absoluteAddress", finding->address);
    }
    if (range_get_size(finding->code) <= INT32_MAX)
        jw_write_number(json, "length", range_get_size(finding->code));
    jw_end_object(json);
}

static void write_locations(JsonWriter *json, const Annotation *annotation, ParentSections *parents)
{
    const Finding *finding = annotation->entry ? annotation->entry->finding : nullptr;
    const SourceLine location = annotation_get_location(annotation);
    jw_begin_array(json, "locations");
    jw_begin_object(json, nullptr);
    jw_begin_object(json, "physicalLocation");
    write_artifact(json, "artifactLocation", location.file);
    jw_begin_object(json, "region");
    jw_write_number(json, "startLine", location.line);
    jw_end_object(json);
    if (finding)
        write_address(json, finding, parents);
    jw_end_object(json);
    if (finding && finding->symbol && finding->function) {
        jw_begin_array(json, "logicalLocations");
        jw_begin_object(json, nullptr);
        jw_write_string(json, "fullyQualifiedName", finding->function);
        jw_write_string(json, "decoratedName", finding->symbol);
        jw_write_string(json, "kind", "function");
        jw_end_object(json);
        jw_end_array(json);
    }
    jw_end_object(json);
    jw_end_array(json);
}

/* In a message, [text](target) is a link (SARIF 3.11.6). Brackets before a "(" are escaped. */
static char *escape_links(const char *message)
{
    const bool has_link = strstr(message, "](");
    char *text = mem_alloc(2 * strlen(message) + 1, 1);
    for (char *out = text; *message; *out++ = *message++)
        if (has_link && strchr("[]\\", *message))
            *out++ = '\\';
    return text;
}

static void write_level_and_message(JsonWriter *json, const Annotation *annotation)
{
    AUTO_FREE char *message = annotation_format_message(annotation);
    AUTO_FREE char *text = escape_links(message);
    jw_write_string(json, "level", severity_names[annotation->severity]);
    write_message(json, "message", text);
}

static void write_result(JsonWriter *json, const Annotation *annotation, ParentSections *parents)
{
    jw_begin_inline_object(json, nullptr);
    jw_write_string(json, "ruleId", annotation->name);
    jw_write_number(json, "ruleIndex",
                    annotation->entry ? annotation->entry->finding->rule
                                      : (unsigned)RULE_COUNT + annotation->notice->kind);
    write_level_and_message(json, annotation);
    write_locations(json, annotation, parents);
    write_artifact(json, "analysisTarget", annotation->path);
    /* GitHub's upload-sarif computes primaryLocationLineHash, and warns if the log has another. */
    jw_begin_object(json, "partialFingerprints");
    jw_write_hash(json, "dwlintFingerprint/v1", annotation->fingerprint);
    jw_end_object(json);
    jw_end_object(json);
}

static void write_invocation(JsonWriter *json, const Annotations *annotations, size_t result_count)
{
    bool successful = true;
    jw_begin_array(json, "invocations");
    jw_begin_object(json, nullptr);
    jw_begin_array(json, "toolExecutionNotifications");
    for (size_t i = 0; i < result_count; i++) {
        const Annotation *annotation = &annotations->items[i];
        if (annotation->notice && annotation->notice->kind == NOTICE_NOT_CHECKED) {
            successful = false;
            jw_begin_inline_object(json, nullptr);
            write_level_and_message(json, annotation);
            write_locations(json, annotation, nullptr); /* a notice has no address */
            jw_end_object(json);
        }
    }
    if (result_count < annotations->count) {
        AUTO_FREE char *message =
            format_omitted_message(annotations->count - result_count, "GitHub");
        jw_begin_inline_object(json, nullptr);
        jw_write_string(json, "level", "warning");
        write_message(json, "message", message);
        jw_end_object(json);
    }
    jw_end_array(json);
    jw_write_bool(json, "executionSuccessful", successful);
    jw_end_object(json);
    jw_end_array(json);
}

static void write_parents(JsonWriter *json, const ParentSections *parents)
{
    jw_begin_array(json, "addresses");
    vec_each (name, parents) {
        jw_begin_inline_object(json, nullptr);
        jw_write_string(json, "name", *name);
        jw_write_string(json, "kind", "section");
        jw_end_object(json);
    }
    jw_end_array(json);
}

static void write_log(FILE *out, const Annotations *annotations, size_t result_count)
{
    JsonWriter json = {.out = out};
    jw_begin_object(&json, nullptr);
    jw_write_string(&json, "$schema", SCHEMA);
    jw_write_string(&json, "version", "2.1.0");
    jw_begin_array(&json, "runs");
    jw_begin_object(&json, nullptr);
    write_tool(&json);
    write_invocation(&json, annotations, result_count);
    ParentSections parents = {};
    jw_begin_array(&json, "results");
    for (size_t i = 0; i < result_count; i++)
        write_result(&json, &annotations->items[i], &parents);
    jw_end_array(&json);
    write_parents(&json, &parents);
    vec_free(&parents);
    jw_end_object(&json);
    jw_end_array(&json);
    jw_end_object(&json);
}

static bool is_within_gzip_limit(const char *text, size_t size)
{
    if (size <= MAX_GZIPPED_BYTES)
        return true;
    /* The fastest level gives an upper bound for the uploader's compressed size. */
    struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(1);
    if (!compressor)
        mem_exit_out_of_memory();
    AUTO_FREE void *compressed = mem_alloc(MAX_GZIPPED_BYTES, 1);
    const bool fits =
        libdeflate_gzip_compress(compressor, text, size, compressed, MAX_GZIPPED_BYTES) > 0;
    libdeflate_free_compressor(compressor);
    return fits;
}

static bool try_write_log(FILE *out, const Annotations *annotations, size_t result_count)
{
    AUTO_FREE char *text = nullptr;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    if (!stream)
        mem_exit_out_of_memory();
    write_log(stream, annotations, result_count);
    if (fclose(stream) != 0)
        mem_exit_out_of_memory();
    const bool fits = is_within_gzip_limit(text, size);
    if (fits)
        fwrite(text, 1, size, out);
    return fits;
}

void write_sarif(FILE *out, const Report *report)
{
    Annotations annotations = {};
    annotations_collect(report, &annotations);
    size_t result_count = annotations.count < MAX_RESULTS ? annotations.count : MAX_RESULTS;
    while (!try_write_log(out, &annotations, result_count))
        result_count = result_count * 3 / 4;
    vec_free(&annotations);
}
