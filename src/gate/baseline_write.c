#include "gate/baseline.h"

#include "gate/identity.h"
#include "io/json_writer.h"
#include "io/output.h"
#include "snapshot_json.h"

typedef struct {
    const char *file, *rule, *name;
    const char *callee; /* nullptr unless the rule has TRAIT_PER_CALL */
} Record;

typedef VEC(Record) Records;

static int compare_identities(const Record *a, const Record *b)
{
    int order = strcmp(a->file, b->file);
    order = order ? order : strcmp(a->rule, b->rule);
    return order || a->name == b->name ? order : strcmp(a->name, b->name);
}

static int compare_records(const void *first, const void *second)
{
    const Record *a = first;
    const Record *b = second;
    const int order = compare_identities(a, b);
    return order || !a->callee ? order : strcmp(a->callee, b->callee);
}

static void add_records(Records *records, const CheckedFile *file)
{
    vec_each (entry, &file->entries) {
        if (!baseline_is_recordable(entry))
            continue;
        vec_push(records, {file->name, rule_table[entry->finding->rule].name, entry->subject,
                           entry->callee});
    }
}

/* Writes `count` records with the same identity as one line. */
static void write_row(JsonWriter *json, const Record *records, size_t count)
{
    jw_begin_inline_object(json, nullptr);
    jw_write_string(json, "file", records->file);
    jw_write_string(json, "rule", records->rule);
    jw_write_string(json, "name", records->name);
    jw_write_number(json, "count", count);
    if (records->callee) {
        jw_begin_array(json, "callees");
        for (size_t i = 0; i < count; i++)
            jw_write_string(json, nullptr, records[i].callee);
        jw_end_array(json);
    }
    jw_end_object(json);
}

static int compare_snapshots(const void *first, const void *second)
{
    const MetricSnapshot *a = *(const MetricSnapshot *const *)first;
    const MetricSnapshot *b = *(const MetricSnapshot *const *)second;
    const int order = strcmp(a->name, b->name);
    return order ? order : strcmp(a->directory, b->directory);
}

/* Returns the length of the common prefix of `a` and `b`, up to and including its last slash. */
static size_t get_common_directory_length(const char *a, const char *b)
{
    size_t common = 0;
    for (size_t i = 0; a[i] && a[i] == b[i]; i++)
        if (a[i] == '/')
            common = i + 1;
    return common;
}

/* Only files with a duplicate name get a "folder" key, without the prefix that they all share. */
static void write_snapshots(JsonWriter *json, const Report *report)
{
    VEC(const MetricSnapshot *) sorted = {};
    vec_each (file, &report->files)
        if ((*file)->snapshot)
            vec_push(&sorted, (*file)->snapshot);
    const MetricSnapshot **snapshots = sorted.items;
    if (sorted.count > 0)
        qsort(snapshots, sorted.count, sizeof *snapshots, compare_snapshots);
    jw_begin_array(json, "files");
    for (size_t start = 0, end = 0; start < sorted.count; start = end) {
        while (end < sorted.count && strcmp(snapshots[start]->name, snapshots[end]->name) == 0)
            end++;
        const size_t common =
            get_common_directory_length(snapshots[start]->directory, snapshots[end - 1]->directory);
        for (size_t i = start; i < end; i++)
            snapshot_write(json, snapshots[i],
                           end - start > 1 ? snapshots[i]->directory + common : nullptr);
    }
    jw_end_array(json);
    vec_free(&sorted);
}

static void write_baseline(FILE *out, const Records *records, const Report *report)
{
    JsonWriter json = {.out = out};
    jw_begin_object(&json, nullptr);
    jw_write_number(&json, "version", BASELINE_VERSION);
    jw_begin_array(&json, "findings");
    for (size_t start = 0, end = 0; start < records->count; start = end) {
        while (end < records->count &&
               compare_identities(&records->items[start], &records->items[end]) == 0)
            end++;
        write_row(&json, &records->items[start], end - start);
    }
    jw_end_array(&json);
    write_snapshots(&json, report);
    jw_end_object(&json);
}

bool baseline_write(const char *path, const Report *report)
{
    Records records = {};
    vec_each (file, &report->files)
        add_records(&records, *file);
    if (records.count > 0)
        qsort(records.items, records.count, sizeof *records.items, compare_records);

    OutputFile output;
    bool written = output_open(&output, path);
    if (written) {
        write_baseline(output.stream, &records, report);
        written = output_close(&output);
    }
    vec_free(&records);
    return written;
}
