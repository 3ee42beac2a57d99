#include "rules/build_ids.h"

#include "base/parallel.h"
#include "elf/file.h"
#include "findings/sink.h"

/* An input binary and its build ID. */
typedef struct {
    const Input *input;
    FileReport *report;
    char *id; /* null unless the input is linked and has both code and a build ID */
    bool has_sections;
} BuildIdEntry;

/* Ignores errors: they are reported when the input itself is linted. */
static Image *try_open_image(const BuildIdEntry *entry)
{
    AUTO_FREE char *error = nullptr;
    return input_open_image(entry->input, &error);
}

static void read_build_id(void *context, size_t index, unsigned worker)
{
    (void)worker;
    BuildIdEntry *entry = (BuildIdEntry *)context + index;
    Image *image = try_open_image(entry);
    if (image && image->type != ET_REL && image->build_id.size && !image_is_debug_only(image)) {
        entry->id = build_id_format(image->build_id);
        entry->has_sections = image->sections.count > 1;
    }
    image_close(image);
}

/* Sorts by build ID. Inputs with section headers come first, as the best reference to compare. */
static int compare_entries(const void *left, const void *right)
{
    const BuildIdEntry *a = left, *b = right;
    const int order = strcmp(a->id, b->id);
    if (order || a->has_sections != b->has_sections)
        return order ? order : b->has_sections - a->has_sections;
    return (a->input > b->input) - (a->input < b->input);
}

static bool has_bytes_at(const Image *image, uint64_t address, Bytes expected)
{
    const Bytes actual = image_get_bytes(image, address);
    return expected.size == 0 ||
           (actual.size >= expected.size && memcmp(actual.data, expected.data, expected.size) == 0);
}

/* Excludes the dynamic loader's tables, which tools such as patchelf rewrite. */
static bool is_compared(const Section *section)
{
    static const char *const prefixes[] = {".rodata", ".data", ".gcc_except_table"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (strncmp(section->name, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return section->flags & SHF_EXECINSTR;
}

static bool contains_sections(const Image *image, const Image *other)
{
    vec_each (section, &other->sections)
        if (section->flags & SHF_ALLOC && is_compared(section) &&
            !has_bytes_at(image, section->memory.start, section->bytes))
            return false;
    return true;
}

/* Excludes the ELF header, which strip modifies. */
static bool contains_segments(const Image *image, const Image *other)
{
    vec_each (segment, &other->segments) {
        const size_t header = segment->file_offset == 0 ? sizeof(Elf64_Ehdr) : 0;
        if (segment->type == PT_LOAD && segment->flags & PF_X && segment->bytes.size > header &&
            !has_bytes_at(image, segment->memory.start + header,
                          (Bytes){segment->bytes.data + header, segment->bytes.size - header}))
            return false;
    }
    return true;
}

static bool has_same_contents(const Image *first, const Image *other)
{
    if (first->sections.count > 1)
        return contains_sections(other, first) && contains_sections(first, other);
    return contains_segments(other, first) && contains_segments(first, other);
}

static void emit_duplicate(const BuildIdEntry *entry, const BuildIdEntry *conflicting,
                           const LintOptions *options)
{
    FindingSink sink;
    sink_init(&sink, options, entry->report);
    sink_emit(&sink, &(Finding){.rule = RULE_BUILD_ID_DUPLICATE},
              "%s has the same build id, %s, but different code or data", conflicting->input->path,
              entry->id);
    sink_finish(&sink);
}

static void check_group(const BuildIdEntry *group, size_t count, const LintOptions *options)
{
    Image *first = try_open_image(group);
    AUTO_FREE bool *differs = mem_alloc(count, sizeof *differs);
    const BuildIdEntry *conflicting = nullptr;
    for (size_t i = 1; first && i < count; i++) {
        Image *other = try_open_image(&group[i]);
        differs[i] = other && !has_same_contents(first, other);
        if (differs[i] && !conflicting)
            conflicting = &group[i];
        image_close(other);
    }
    image_close(first);
    for (size_t i = 0; conflicting && i < count; i++)
        emit_duplicate(&group[i], differs[i] ? group : conflicting, options);
}

void check_build_ids(const InputList *inputs, FileReport *const *reports,
                     const LintOptions *options)
{
    if (inputs->count < 2 || !options->rules[RULE_BUILD_ID_DUPLICATE].enabled)
        return;
    VEC(BuildIdEntry) entries = {};
    for (size_t i = 0; i < inputs->count; i++)
        if (inputs->items[i].kind == INPUT_BINARY)
            vec_push(&entries, {&inputs->items[i], .report = reports[i]});
    parallel_for(options->jobs, entries.count, read_build_id, entries.items);
    size_t count = 0;
    vec_each (entry, &entries)
        if (entry->id)
            entries.items[count++] = *entry;
    entries.count = count;
    if (count > 1)
        qsort(entries.items, count, sizeof(BuildIdEntry), compare_entries);

    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && strcmp(entries.items[end].id, entries.items[first].id) == 0)
            end++;
        if (end - first > 1)
            check_group(&entries.items[first], end - first, options);
    }
    vec_each (entry, &entries)
        free(entry->id);
    vec_free(&entries);
}
