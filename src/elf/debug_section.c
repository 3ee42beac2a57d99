/* The DWARF sections of an image: concatenated, decompressed and relocated on first use. */
#include "base/parallel.h"
#include "base/sort.h"
#include "decompress.h"
#include "object.h"

#include <assert.h>
#include <inttypes.h>

#define NAMES(name) {name, name ".dwo"}

static const char *const section_names[DEBUG_SECTION_COUNT][2] = {
    [DEBUG_INFO] = NAMES(".debug_info"),
    [DEBUG_TYPES] = NAMES(".debug_types"),
    [DEBUG_ABBREV] = NAMES(".debug_abbrev"),
    [DEBUG_STR] = NAMES(".debug_str"),
    [DEBUG_STR_OFFSETS] = NAMES(".debug_str_offsets"),
    [DEBUG_LINE] = NAMES(".debug_line"),
    [DEBUG_LINE_STR] = NAMES(".debug_line_str"),
    [DEBUG_ADDR] = NAMES(".debug_addr"),
    [DEBUG_RANGES] = NAMES(".debug_ranges"),
    [DEBUG_RNGLISTS] = NAMES(".debug_rnglists"),
    [DEBUG_LOC] = NAMES(".debug_loc"),
    [DEBUG_LOCLISTS] = NAMES(".debug_loclists"),
    [DEBUG_MACRO] = NAMES(".debug_macro"),
    [DEBUG_MACINFO] = NAMES(".debug_macinfo"),
    [DEBUG_ARANGES] = NAMES(".debug_aranges"),
    [DEBUG_FRAME] = NAMES(".debug_frame"),
    [DEBUG_NAMES] = NAMES(".debug_names"),
    [DEBUG_PUBNAMES] = NAMES(".debug_pubnames"),
    [DEBUG_PUBTYPES] = NAMES(".debug_pubtypes"),
    [DEBUG_GNU_PUBNAMES] = NAMES(".debug_gnu_pubnames"),
    [DEBUG_GNU_PUBTYPES] = NAMES(".debug_gnu_pubtypes"),
    [DEBUG_GDB_INDEX] = NAMES(".gdb_index"),
    [DEBUG_CU_INDEX] = NAMES(".debug_cu_index"),
    [DEBUG_TU_INDEX] = NAMES(".debug_tu_index"),
    [DEBUG_SUP] = NAMES(".debug_sup"),
};

static DebugSectionEntry *get_entry(const Image *image, DebugSectionId id,
                                    DebugSectionVariant variant)
{
    assert(id < DEBUG_SECTION_COUNT);
    const bool is_index = id == DEBUG_CU_INDEX || id == DEBUG_TU_INDEX;
    return &image->store->debug[is_index ? VARIANT_MAIN : variant][id];
}

static void add_input_section(Image *image, DebugSectionEntry *entry, uint32_t index)
{
    const Section *section = &image->sections.items[index];
    SectionDetail *detail = &image->store->details[index];
    const CompressedSection compressed = read_compression_header(image, section);
    if (image->type == ET_REL)
        detail->base = entry->size;
    entry->needs_copy |= compressed.codec != SECTION_CODEC_NONE || detail->relocations != 0 ||
                         entry->input_sections.count > 0;
    entry->size = range_from_size(entry->size, compressed.size).end;
    entry->stored_size += section->bytes.size;
    vec_push(&entry->input_sections, index);
}

static void register_dwarf_section(Image *image, uint32_t index)
{
    const char *name = image->sections.items[index].name;
    if (name[0] != '.')
        return;
    const char *stem = name + (name[1] == 'z' ? 2 : 1);
    for (DebugSectionId id = 0; id < DEBUG_SECTION_COUNT; id++)
        for (DebugSectionVariant variant = VARIANT_MAIN; variant <= VARIANT_DWO; variant++)
            if (strcmp(stem, section_names[id][variant] + 1) == 0)
                add_input_section(image, &image->store->debug[variant][id], index);
}

static void set_entry_error(DebugSectionEntry *entry, SectionState state, char *error_message)
{
    entry->section.state = state;
    entry->section.error_message = entry->error_message = error_message;
}

void debug_slots_init(Image *image)
{
    for (uint32_t i = 0; i < image->sections.count; i++) {
        const Section *section = &image->sections.items[i];
        if (section->bytes.size > 0 && !(section->flags & SHF_EXECINSTR))
            register_dwarf_section(image, i);
    }
    for (DebugSectionId id = 0; id < DEBUG_SECTION_COUNT; id++) {
        for (DebugSectionVariant variant = VARIANT_MAIN; variant <= VARIANT_DWO; variant++) {
            DebugSectionEntry *entry = &image->store->debug[variant][id];
            pthread_mutex_init(&entry->lock, nullptr);
            entry->section.name = section_names[id][variant];
            if (is_decompressed_size_allowed(entry->size, entry->stored_size))
                continue;
            entry->is_loaded = true;
            entry->needs_copy = false;
            set_entry_error(
                entry, SECTION_TOO_LARGE,
                mem_printf("%s declares that it decompresses from %" PRIu64 " to %" PRIu64
                           " bytes; the limit is %d MiB, or %d times the compressed size",
                           entry->section.name, entry->stored_size, entry->size,
                           MIN_DECOMPRESSION_LIMIT_MIB, MAX_COMPRESSION_RATIO));
        }
    }
}

void debug_slots_deinit(Image *image)
{
    for (DebugSectionId id = 0; id < DEBUG_SECTION_COUNT; id++) {
        for (DebugSectionVariant variant = VARIANT_MAIN; variant <= VARIANT_DWO; variant++) {
            DebugSectionEntry *entry = &image->store->debug[variant][id];
            vec_free(&entry->input_sections);
            free(entry->buffer);
            free(entry->error_message);
        }
    }
}

const char *image_check_size_limit(const Image *image)
{
    for (DebugSectionId id = 0; id < DEBUG_SECTION_COUNT; id++)
        if (get_entry(image, id, VARIANT_MAIN)->section.state == SECTION_TOO_LARGE)
            return get_entry(image, id, VARIANT_MAIN)->error_message;
    return nullptr;
}

static void set_decompression_error(DebugSectionEntry *entry, const char *message)
{
    set_entry_error(entry, SECTION_CORRUPT,
                    mem_printf("the data cannot be decompressed: %s", message));
}

/* Pages are prefaulted only at a typical compression ratio; a higher one may be a corrupt size. */
static bool has_typical_ratio(const DebugSectionEntry *entry)
{
    return entry->size / 8 <= entry->stored_size;
}

static void load_input_sections(const Image *image, DebugSectionEntry *entry)
{
    vec_each (index, &entry->input_sections) {
        const Section *section = &image->sections.items[*index];
        const char *message = verify_declared_size(read_compression_header(image, section));
        if (message) {
            set_decompression_error(entry, message);
            return;
        }
    }
    if (!entry->buffer)
        entry->buffer = has_typical_ratio(entry) ? mem_alloc_prefaulted((size_t)entry->size, 1)
                                                 : mem_resize(nullptr, (size_t)entry->size, 1);
    uint8_t *out = entry->buffer;
    vec_each (index, &entry->input_sections) {
        const Section *section = &image->sections.items[*index];
        const CompressedSection compressed = read_compression_header(image, section);
        const char *message = decompress_section(compressed, out);
        image_evict_pages(image, section->bytes);
        if (message) {
            set_decompression_error(entry, message);
            return;
        }
        const RelocationResult result =
            object_relocate(image, *index, out, (size_t)compressed.size);
        if (result.error_message) {
            set_entry_error(entry, result.is_malformed ? SECTION_CORRUPT : SECTION_UNRELOCATED,
                            result.error_message);
            return;
        }
        out += compressed.size;
    }
    entry->section.bytes = (Bytes){entry->buffer, (size_t)entry->size};
}

const DebugSection *image_load_debug_section(const Image *image, DebugSectionId id,
                                             DebugSectionVariant variant)
{
    DebugSectionEntry *entry = get_entry(image, id, variant);
    pthread_mutex_lock(&entry->lock);
    if (!entry->is_loaded && entry->input_sections.count > 0) {
        entry->section.state = SECTION_READY;
        if (entry->needs_copy)
            load_input_sections(image, entry);
        else
            entry->section.bytes = image->sections.items[entry->input_sections.items[0]].bytes;
    }
    entry->is_loaded = true;
    pthread_mutex_unlock(&entry->lock);
    return &entry->section;
}

typedef struct {
    uint64_t sort_key;
    const Image *image;
    DebugSectionId id;
    bool is_prefault_only;
} LoadTask;

static void run_load_task(void *context, size_t index, unsigned worker)
{
    (void)worker;
    const LoadTask *task = (const LoadTask *)context + index;
    const DebugSectionEntry *entry = get_entry(task->image, task->id, VARIANT_MAIN);
    if (task->is_prefault_only)
        mem_prefault_pages(entry->buffer, (size_t)entry->size);
    else
        image_load_debug_section(task->image, task->id, VARIANT_MAIN);
}

/*
 * One thread decompresses each stream, so the largest is the critical path. It finishes sooner if a
 * second thread prefaults the output buffer.
 */
static bool should_prefault(const DebugSectionEntry *entry)
{
    return !entry->is_loaded && entry->size >= 16 << 20 && has_typical_ratio(entry);
}

void images_load_debug_sections(const Image *const images[], size_t count, bool include_debug_info,
                                unsigned jobs)
{
    VEC(LoadTask) tasks = {};
    for (size_t i = 0; i < count; i++) {
        for (DebugSectionId id = 0; images[i] && id < DEBUG_SECTION_COUNT; id++) {
            DebugSectionEntry *entry = get_entry(images[i], id, VARIANT_MAIN);
            if (id == DEBUG_INFO && !include_debug_info)
                continue;
            if (entry->needs_copy)
                vec_push(&tasks, {UINT64_MAX - entry->stored_size, images[i], id, false});
            if (entry->needs_copy && id == DEBUG_INFO && jobs > 1 && should_prefault(entry)) {
                entry->buffer = mem_resize(nullptr, (size_t)entry->size, 1);
                vec_push(&tasks, {UINT64_MAX - entry->stored_size, images[i], id, true});
            }
        }
    }
    vec_sort_by(&tasks, sort_key);
    parallel_for(jobs, tasks.count, run_load_task, tasks.items);
    vec_free(&tasks);
}

bool image_has_debug_section(const Image *image, DebugSectionId id, DebugSectionVariant variant)
{
    return get_entry(image, id, variant)->input_sections.count > 0;
}

bool image_has_dwarf(const Image *image, DebugSectionVariant variant)
{
    return image_has_debug_section(image, DEBUG_INFO, variant);
}
