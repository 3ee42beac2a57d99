/* Lookups in an open image. */
#include "store.h"

#include "base/sort.h"

#include <stdio.h>

/* Where spans overlap, as those of overlays do, the one that starts first gets the shared
 * addresses. */
static void normalize_spans(Spans *spans)
{
    vec_sort_by(spans, start);
    size_t retained_count = 0;
    vec_each (span, spans) {
        if (retained_count > 0 && span->start < spans->items[retained_count - 1].end)
            span->start = spans->items[retained_count - 1].end;
        if (span->start < span->end)
            spans->items[retained_count++] = *span;
    }
    spans->count = retained_count;
}

static const Span *find_span(const Spans *spans, uint64_t address)
{
    const size_t after = vec_upper_bound(spans, start, address);
    return after > 0 && address < spans->items[after - 1].end ? &spans->items[after - 1] : nullptr;
}

static void add_section_spans(Image *image, uint64_t execute_flag)
{
    for (size_t i = 0; i < image->sections.count; i++) {
        const Section *section = &image->sections.items[i];
        /* .tbss takes up no addresses of its own. */
        const bool is_tbss = section->type == SHT_NOBITS && section->flags & SHF_TLS;
        if (!is_tbss && (section->flags & SHF_EXECINSTR) == execute_flag)
            vec_push(&image->store->section_spans,
                     (Span){section->memory.start, section->memory.end, i});
    }
}

void image_index_sections(Image *image)
{
    /* Code first, so that it takes precedence over data at the same address. */
    add_section_spans(image, SHF_EXECINSTR);
    add_section_spans(image, 0);
    normalize_spans(&image->store->section_spans);
}

void image_index_segments(Image *image)
{
    for (size_t i = 0; i < image->segments.count; i++) {
        const Segment *segment = &image->segments.items[i];
        if (segment->type == PT_LOAD)
            vec_push(&image->store->segment_spans,
                     (Span){segment->memory.start, segment->memory.end, i});
    }
    normalize_spans(&image->store->segment_spans);
}

const Section *image_find_section(const Image *image, const char *name)
{
    vec_each (section, &image->sections)
        if (strcmp(section->name, name) == 0)
            return section;
    return nullptr;
}

const Segment *image_find_segment(const Image *image, uint32_t type)
{
    vec_each (segment, &image->segments)
        if (segment->type == type)
            return segment;
    return nullptr;
}

const Section *image_find_section_by_address(const Image *image, uint64_t address)
{
    const Span *span = find_span(&image->store->section_spans, address);
    return span ? &image->sections.items[span->index] : nullptr;
}

const Segment *image_find_segment_by_address(const Image *image, uint64_t address)
{
    const Span *span = find_span(&image->store->segment_spans, address);
    return span ? &image->segments.items[span->index] : nullptr;
}

bool image_get_loaded_section(const Image *image, size_t index, LoadedSection *loaded)
{
    const Spans *spans = &image->store->section_spans;
    if (index >= spans->count)
        return false;
    const Span *span = &spans->items[index];
    *loaded = (LoadedSection){&image->sections.items[span->index], span->start};
    return true;
}

static Bytes get_suffix(Bytes bytes, uint64_t offset)
{
    return offset < bytes.size ? (Bytes){bytes.data + offset, bytes.size - (size_t)offset}
                               : (Bytes){};
}

Bytes image_get_segment_bytes(const Image *image, uint64_t address)
{
    const Segment *segment = image_find_segment_by_address(image, address);
    return segment ? get_suffix(segment->bytes, address - segment->memory.start) : (Bytes){};
}

Bytes image_get_bytes(const Image *image, uint64_t address)
{
    const Section *section = image_find_section_by_address(image, address);
    return section ? get_suffix(section->bytes, address - section->memory.start)
                   : image_get_segment_bytes(image, address);
}

static bool is_code(const Section *section)
{
    return section->flags & SHF_EXECINSTR && !range_is_empty(section->memory);
}

bool image_describes_code(const Image *image)
{
    vec_each (section, &image->sections)
        if (is_code(section))
            return true;
    if (image->sections.count <= 1)
        vec_each (segment, &image->segments)
            if (segment->type == PT_LOAD && segment->flags & PF_X)
                return true;
    return false;
}

bool image_is_debug_only(const Image *image)
{
    bool has_nobits_code = false;
    bool has_loaded_bytes = false;
    bool has_debug_sections = false;
    vec_each (section, &image->sections) {
        if (is_code(section) && section->type != SHT_NOBITS)
            return false;
        has_nobits_code |= is_code(section);
        has_loaded_bytes |=
            section->flags & SHF_ALLOC && section->type != SHT_NOBITS && section->type != SHT_NOTE;
        has_debug_sections |= strncmp(section->name, ".debug_", strlen(".debug_")) == 0 ||
                              strncmp(section->name, ".zdebug_", strlen(".zdebug_")) == 0;
    }
    return has_nobits_code || (has_debug_sections && !has_loaded_bytes);
}

const FileBuffer *image_get_file_buffer(const Image *image)
{
    return image->store->buffer;
}

Bytes image_get_file_bytes(const Image *image)
{
    return image->store->bytes;
}

void image_evict_pages(const Image *image, Bytes bytes)
{
    file_buffer_evict_pages(image->store->buffer, bytes);
}

Bytes image_get_string_table(const Image *image, size_t section)
{
    if (section >= image->sections.count || image->sections.items[section].bytes.size == 0)
        return (Bytes){};
    const Bytes bytes = image->sections.items[section].bytes;
    const uint8_t *last = memrchr(bytes.data, 0, bytes.size);
    return (Bytes){bytes.data, last ? (size_t)(last - bytes.data) + 1 : 0};
}

char *build_id_format(Bytes id)
{
    char *text = mem_alloc(id.size + 1, 2);
    for (size_t i = 0; i < id.size; i++)
        snprintf(text + 2 * i, 3, "%02x", id.data[i]);
    return text;
}

bool build_id_equals(Bytes a, Bytes b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}
