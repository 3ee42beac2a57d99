#include "baseline_builder.h"
#include "io/escape.h"
#include "io/json_stream.h"
#include "io/text_file.h"
#include "snapshot_json.h"

constexpr int MAX_BASELINE_MIB = 512;

typedef struct {
    Baseline *baseline;
    /* Of the first invalid entry; deferred, since a newer "version" may follow and explain it. */
    char *error_message;
} BaselineReader;

/* Returns an error message if `item` is invalid, else nullptr. */
static const char *read_finding(Baseline *baseline, json_t *item, json_error_t *error)
{
    const char *file;
    const char *rule;
    const char *name;
    json_int_t count;
    json_t *callees = nullptr;
    if (json_unpack_ex(item, error, 0, "{s:s, s:s, s:s, s:I, s?o}", "file", &file, "rule", &rule,
                       "name", &name, "count", &count, "callees", &callees) != 0)
        return error->text;
    if (count < 1 || count > UINT32_MAX)
        return "\"count\" must be between 1 and 4294967295";
    if (callees && !json_is_array(callees))
        return "\"callees\" must be an array";

    const uint64_t identity = baseline_add_finding(baseline, file, rule, name, (uint64_t)count);
    for (size_t i = 0; i < json_array_size(callees); i++) {
        const char *callee = json_string_value(json_array_get(callees, i));
        if (!callee)
            return "\"callees\" must contain only strings";
        baseline_add_callee(baseline, identity, callee);
    }
    return nullptr;
}

static const char *read_file(Baseline *baseline, json_t *item, json_error_t *error)
{
    MetricSnapshot *snapshot = mem_alloc(1, sizeof *snapshot);
    const char *error_message = snapshot_read(snapshot, item, error);
    if (error_message)
        snapshot_free(snapshot);
    else
        baseline_add_snapshot(baseline, snapshot);
    return error_message;
}

static void read_item(void *context, const char *key, size_t index, json_t *item)
{
    BaselineReader *reader = context;
    const bool is_file = strcmp(key, "files") == 0;
    if (reader->error_message || (!is_file && strcmp(key, "findings") != 0))
        return;
    json_error_t error;
    const char *error_message =
        (is_file ? read_file : read_finding)(reader->baseline, item, &error);
    if (error_message)
        reader->error_message =
            mem_printf("invalid baseline: %s[%zu]: %s", key, index, error_message);
}

static const char *find_missing_member(const json_t *root, json_int_t version)
{
    if (version < 1)
        return "integer \"version\"";
    if (!json_is_array(json_object_get(root, "findings")))
        return "array \"findings\"";
    return version > 1 && !json_is_array(json_object_get(root, "files")) ? "array \"files\""
                                                                         : nullptr;
}

static bool parse_baseline(BaselineReader *reader, const char *path, const char *text)
{
    json_error_t error;
    json_auto_t *root = json_stream_parse(text, (JsonItemCallback){read_item, reader}, &error);
    const json_int_t version = json_integer_value(json_object_get(root, "version"));
    const char *missing = find_missing_member(root, version);
    if (!root) {
        print_error("%s:%d: the baseline is not valid JSON: %s", path, error.line, error.text);
    } else if (version > BASELINE_VERSION) {
        print_error(
            "%s: the baseline has format version %lld, and this dwlint reads up to %d; use a "
            "newer dwlint",
            path, version, BASELINE_VERSION);
    } else if (missing) {
        print_error("%s: not a baseline: missing %s; create one with --write-baseline", path,
                    missing);
    } else if (reader->error_message) {
        print_error("%s: %s", path, reader->error_message);
    } else {
        baseline_finalize(reader->baseline, (int)version);
        return true;
    }
    return false;
}

Baseline *baseline_read(const char *path)
{
    AUTO_FREE char *text = text_file_read(path, "baseline", MAX_BASELINE_MIB);
    if (!text)
        return nullptr;
    BaselineReader reader = {.baseline = baseline_new()};
    const bool is_valid = parse_baseline(&reader, path, text);
    free(reader.error_message);
    if (is_valid)
        return reader.baseline;
    baseline_free(reader.baseline);
    return nullptr;
}
