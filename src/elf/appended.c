/* Computes extents from the raw headers, because libelf cannot tell where an image ends. */
#include "elf/appended.h"

#include "base/sort.h"
#include "elf/reader.h"

#include <assert.h>

typedef struct {
    uint64_t offset, count;
    uint16_t entry_size;
} HeaderTable;

typedef struct {
    Bytes bytes; /* from the ELF header on */
    ElfHeader header;
    HeaderTable segments, sections;
} EmbeddedElfHeader;

static bool has_entry_size(HeaderTable table, size_t size)
{
    return table.offset == 0 || table.count == 0 || table.entry_size == size;
}

/* Validates versions and sizes, because the magic number also occurs in compressed data. */
static bool read_embedded_header(Bytes bytes, EmbeddedElfHeader *elf)
{
    ElfHeader header;
    if (!elf_decode_header(bytes, &header))
        return false;
    const Elf64_Ehdr *fields = &header.fields;
    *elf = (EmbeddedElfHeader){.bytes = bytes,
                               .header = header,
                               .segments = {fields->e_phoff, fields->e_phnum, fields->e_phentsize},
                               .sections = {fields->e_shoff, fields->e_shnum, fields->e_shentsize}};
    return fields->e_ident[EI_VERSION] == EV_CURRENT && fields->e_version == EV_CURRENT &&
           fields->e_type >= ET_REL && fields->e_type <= ET_DYN &&
           fields->e_ehsize == header.file_header_size &&
           has_entry_size(elf->segments, header.program_header_size) &&
           has_entry_size(elf->sections, header.section_header_size);
}

static Cursor seek_entry(const EmbeddedElfHeader *elf, HeaderTable table, uint64_t index)
{
    return cursor_create(elf->bytes, table.offset + index * table.entry_size,
                         elf->header.big_endian);
}

static Range get_segment_extent(const EmbeddedElfHeader *elf, uint64_t index)
{
    Cursor cursor = seek_entry(elf, elf->segments, index);
    const Elf64_Phdr segment = elf_read_program_header(&cursor, elf->header.address_size);
    return range_from_size(segment.p_offset, segment.p_filesz);
}

static Range get_section_extent(const EmbeddedElfHeader *elf, uint64_t index)
{
    Cursor cursor = seek_entry(elf, elf->sections, index);
    const Elf64_Shdr section = elf_read_section_header(&cursor, elf->header.address_size);
    return range_from_size(section.sh_offset, section.sh_type == SHT_NOBITS ? 0 : section.sh_size);
}

static void add_table(const EmbeddedElfHeader *elf, HeaderTable table,
                      Range (*get_extent)(const EmbeddedElfHeader *, uint64_t), Ranges *used)
{
    if (table.offset == 0 || table.count == 0)
        return;
    const Range table_range = range_from_size(table.offset, table.count * table.entry_size);
    vec_push(used, table_range);
    for (uint64_t i = 0; table_range.end <= elf->bytes.size && i < table.count; i++) {
        const Range extent = get_extent(elf, i);
        if (!range_is_empty(extent))
            vec_push(used, extent);
    }
}

static HeaderTable get_section_table(const EmbeddedElfHeader *elf)
{
    HeaderTable sections = elf->sections;
    /* With 65,280 sections or more, the count is sh_size of section 0. */
    if (sections.count == 0 && sections.entry_size >= sizeof(Elf32_Shdr))
        sections.count = (uint32_t)range_get_size(get_section_extent(elf, 0));
    return sections;
}

/* Returns the file ranges that the headers describe, sorted by start. They may overlap. */
static Ranges collect_used_ranges(const EmbeddedElfHeader *elf)
{
    Ranges used = {};
    vec_push(&used, (Range){0, elf->header.file_header_size});
    add_table(elf, elf->segments, get_segment_extent, &used);
    add_table(elf, get_section_table(elf), get_section_extent, &used);
    vec_sort_by(&used, start);
    return used;
}

static uint64_t compute_image_size(const EmbeddedElfHeader *elf)
{
    Ranges used = collect_used_ranges(elf);
    uint64_t end = 0;
    vec_each (range, &used)
        end = range->end > end ? range->end : end;
    vec_free(&used);
    return end < elf->bytes.size ? end : elf->bytes.size;
}

static void search_gap(const FileBuffer *buffer, Bytes file, Range gap, Ranges *images)
{
    constexpr size_t CHUNK_SIZE = 4 << 20; /* how much of a large payload is in memory at a time */
    for (uint64_t offset = gap.start; gap.end - offset >= sizeof(Elf32_Ehdr);) {
        const Bytes chunk = {file.data + offset, gap.end - offset < CHUNK_SIZE
                                                     ? (size_t)(gap.end - offset)
                                                     : CHUNK_SIZE};
        assert(chunk.data);
        const uint8_t *magic = memmem(chunk.data, chunk.size, ELFMAG, SELFMAG);
        const size_t scanned = magic ? (size_t)(magic - chunk.data) : chunk.size - SELFMAG;
        file_buffer_evict_pages(buffer, (Bytes){chunk.data, scanned});
        offset += scanned;
        EmbeddedElfHeader elf;
        if (magic && read_embedded_header((Bytes){magic, (size_t)(gap.end - offset)}, &elf)) {
            vec_push(images, range_from_size(offset, compute_image_size(&elf)));
            offset = vec_last(images)->end;
        } else if (magic) {
            offset += SELFMAG;
        }
    }
}

void appended_find_images(const FileBuffer *buffer, Bytes file, Ranges *images)
{
    EmbeddedElfHeader elf;
    if (!read_embedded_header(file, &elf) || elf.header.fields.e_type == ET_REL)
        return;
    Ranges used = collect_used_ranges(&elf);
    uint64_t offset = 0;
    vec_each (range, &used) {
        if (range->start > offset && range->start <= file.size)
            search_gap(buffer, file, (Range){offset, range->start}, images);
        if (range->start <= file.size && range->end > offset)
            offset = range->end;
    }
    if (offset < file.size)
        search_gap(buffer, file, (Range){offset, file.size}, images);
    vec_free(&used);
}

Bytes appended_find_bitcode(Bytes file)
{
    constexpr uint32_t SECTION_TYPE_LLVM_LTO = 0x6fff4c0c;
    EmbeddedElfHeader elf;
    if (!read_embedded_header(file, &elf) || elf.header.fields.e_type != ET_REL ||
        elf.sections.offset == 0)
        return (Bytes){};
    const HeaderTable sections = get_section_table(&elf);
    for (uint64_t i = 0; i < sections.count; i++) {
        Cursor cursor = seek_entry(&elf, sections, i);
        if (cursor_is_done(&cursor))
            break;
        const uint32_t type = elf_read_section_header(&cursor, elf.header.address_size).sh_type;
        const Range extent =
            type == SECTION_TYPE_LLVM_LTO ? get_section_extent(&elf, i) : (Range){};
        if (!range_is_empty(extent) && extent.end <= file.size)
            return (Bytes){file.data + extent.start, (size_t)range_get_size(extent)};
    }
    return (Bytes){};
}
