#include "elf_editor.h"

#include <pthread.h>

#define MALFORMED_HEADERS "its ELF headers are malformed"

/* A multiple of the alignment of any non-allocated section that linkers produce. */
constexpr uint64_t TAIL_ALIGNMENT = 256;
/* Leaves room for the entries that a rewrite adds, below the values for extended numbering. */
constexpr size_t MAX_HEADER_COUNT = SHN_LORESERVE - 16;

static Range get_section_offsets(const GElf_Shdr *section)
{
    const bool has_bytes = section->sh_type != SHT_NOBITS && section->sh_type != SHT_NULL;
    return range_from_size(section->sh_offset, has_bytes ? section->sh_size : 0);
}

static Range get_section_table_offsets(const ElfEditor *editor)
{
    return range_from_size(editor->header.e_shoff,
                           editor->original_section_count * editor->header.e_shentsize);
}

static bool has_only_padding(const ElfEditor *editor, Range offsets)
{
    const Range section_table = get_section_table_offsets(editor);
    const GElf_Ehdr *header = &editor->header;
    const Range segment_table =
        range_from_size(header->e_phoff, (uint64_t)header->e_phnum * header->e_phentsize);
    for (uint64_t offset = offsets.start; offset < offsets.end; offset++)
        if (editor->original.data[offset] != 0 && !range_contains(section_table, offset) &&
            !range_contains(segment_table, offset))
            return false;
    return true;
}

static const char *read_headers(ElfEditor *editor, Elf *elf)
{
    const GElf_Ehdr *header = &editor->header;
    if (!gelf_getehdr(elf, &editor->header))
        return MALFORMED_HEADERS;
    if (header->e_shoff == 0)
        return NO_SECTION_HEADERS_REASON;
    if (header->e_shnum == 0 || header->e_shnum > MAX_HEADER_COUNT ||
        header->e_phnum > MAX_HEADER_COUNT)
        return "it has too many sections or segments";
    if (header->e_phentsize != gelf_fsize(elf, ELF_T_PHDR, 1, EV_CURRENT) ||
        header->e_shentsize != gelf_fsize(elf, ELF_T_SHDR, 1, EV_CURRENT) ||
        header->e_shstrndx == SHN_UNDEF || header->e_shstrndx >= header->e_shnum)
        return MALFORMED_HEADERS;
    for (int i = 0; i < header->e_phnum; i++)
        if (!gelf_getphdr(elf, i, vec_add(&editor->segments)))
            return MALFORMED_HEADERS;
    for (size_t i = 0; i < header->e_shnum; i++)
        if (!gelf_getshdr(elf_getscn(elf, i), vec_add(&editor->sections)))
            return MALFORMED_HEADERS;
    editor->original_section_count = editor->sections.count;
    return nullptr;
}

static void raise_to(uint64_t *maximum, uint64_t value)
{
    if (value > *maximum)
        *maximum = value;
}

static const char *locate_tail(ElfEditor *editor)
{
    const GElf_Ehdr *header = &editor->header;
    Range *tail = &editor->tail;
    tail->start = sizeof(Elf64_Ehdr);
    raise_to(&tail->start,
             range_from_size(header->e_phoff, (uint64_t)header->e_phnum * header->e_phentsize).end);
    vec_each (segment, &editor->segments)
        if (segment->p_filesz > 0)
            raise_to(segment->p_type == PT_LOAD ? &tail->start : &tail->end,
                     range_from_size(segment->p_offset, segment->p_filesz).end);
    vec_each (section, &editor->sections)
        if (!range_is_empty(get_section_offsets(section)))
            raise_to(section->sh_flags & SHF_ALLOC ? &tail->start : &tail->end,
                     get_section_offsets(section).end);
    raise_to(&tail->end, tail->start);
    if (tail->end > editor->original.size)
        return "a section or segment extends past the end of the file";
    vec_each (section, &editor->sections)
        if (section->sh_offset < tail->start && get_section_offsets(section).end > tail->start)
            return "a non-allocated section overlaps the end of the loaded segments";
    if (!has_only_padding(editor, (Range){tail->end, editor->original.size}))
        return "data is appended after the ELF image, and a rewrite would change its file offset";
    return nullptr;
}

static void write_buffer(ByteBuffer *buffer, uint64_t offset, const void *data, size_t size)
{
    const size_t end = (size_t)offset + size;
    vec_reserve(buffer, end);
    if (end > buffer->count) {
        memset(buffer->items + buffer->count, 0, end - buffer->count);
        buffer->count = end;
    }
    if (size > 0)
        memcpy(buffer->items + offset, data, size);
}

static const char *read_section_names(ElfEditor *editor)
{
    const GElf_Shdr *table = &editor->sections.items[editor->header.e_shstrndx];
    if (table->sh_type != SHT_STRTAB || table->sh_size == 0 ||
        (table->sh_flags & (SHF_ALLOC | SHF_COMPRESSED)))
        return "its section name table is not a plain, non-allocated SHT_STRTAB";
    write_buffer(&editor->section_names, 0, editor->original.data + table->sh_offset,
                 table->sh_size);
    vec_each (section, &editor->sections)
        if (section->sh_name >= table->sh_size)
            return MALFORMED_HEADERS;
    return *vec_last(&editor->section_names) == 0 ? nullptr : MALFORMED_HEADERS;
}

static void init_libelf(void)
{
    elf_version(EV_CURRENT);
}

const char *elf_editor_init(ElfEditor *editor, Bytes file)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, init_libelf);
    *editor = (ElfEditor){.original = file};
    /* libelf takes writable memory, and `file` may be a read-only mapping. */
    write_buffer(&editor->bytes, 0, file.data, file.size);
    Elf *elf = elf_memory((char *)editor->bytes.items, file.size);
    const char *error = elf ? read_headers(editor, elf) : MALFORMED_HEADERS;
    elf_end(elf);
    if (!error)
        error = locate_tail(editor);
    if (error)
        return error;
    editor->bytes.count = editor->tail.start;
    return read_section_names(editor);
}

void elf_editor_deinit(ElfEditor *editor)
{
    vec_free(&editor->segments);
    vec_free(&editor->sections);
    vec_free(&editor->section_names);
    vec_free(&editor->bytes);
}

GElf_Shdr *elf_editor_find_section(const ElfEditor *editor, const char *name)
{
    vec_each (section, &editor->sections)
        if (strcmp((const char *)editor->section_names.items + section->sh_name, name) == 0)
            return section;
    return nullptr;
}

GElf_Phdr *elf_editor_find_segment(const ElfEditor *editor, uint32_t type)
{
    vec_each (segment, &editor->segments)
        if (segment->p_type == type)
            return segment;
    return nullptr;
}

void elf_editor_rename_section(ElfEditor *editor, GElf_Shdr *section, const char *name)
{
    section->sh_name = (uint32_t)editor->section_names.count;
    write_buffer(&editor->section_names, editor->section_names.count, name, strlen(name) + 1);
}

GElf_Shdr *elf_editor_add_section(ElfEditor *editor, const char *name, GElf_Shdr section)
{
    elf_editor_rename_section(editor, &section, name);
    vec_push(&editor->sections, section);
    return vec_last(&editor->sections);
}

void elf_editor_insert_segment(ElfEditor *editor, size_t index, GElf_Phdr segment)
{
    vec_push(&editor->segments, segment);
    GElf_Phdr *slot = &editor->segments.items[index];
    memmove(slot + 1, slot, (editor->segments.count - 1 - index) * sizeof *slot);
    *slot = segment;
}

bool elf_editor_is_range_unused(const ElfEditor *editor, Range offsets)
{
    if (offsets.end > editor->tail.start)
        return false;
    vec_each (section, &editor->sections)
        if (!range_is_empty(range_intersect(get_section_offsets(section), offsets)))
            return false;
    return has_only_padding(editor, offsets);
}

void elf_editor_write_bytes(ElfEditor *editor, uint64_t offset, const void *data, size_t size)
{
    write_buffer(&editor->bytes, offset, data, size);
}

uint64_t elf_editor_append_bytes(ElfEditor *editor, const ByteBuffer *data, uint64_t alignment)
{
    const uint64_t offset = align_up(editor->bytes.count, alignment);
    write_buffer(&editor->bytes, offset, data->items, data->count);
    return offset;
}

void elf_editor_append_tail(ElfEditor *editor)
{
    const Range tail = editor->tail;
    const uint64_t shift = align_up(editor->bytes.count - tail.start, TAIL_ALIGNMENT);
    write_buffer(&editor->bytes, tail.start + shift, editor->original.data + tail.start,
                 range_get_size(tail));
    for (size_t i = 1; i < editor->original_section_count; i++) {
        GElf_Shdr *section = &editor->sections.items[i];
        if (!(section->sh_flags & SHF_ALLOC) && section->sh_offset >= tail.start)
            section->sh_offset += shift;
    }
    /* Such as PT_RISCV_ATTRIBUTES. The three types below are loaded, and may already be new. */
    vec_each (segment, &editor->segments)
        if (segment->p_type != PT_LOAD && segment->p_type != PT_PHDR &&
            segment->p_type != PT_GNU_EH_FRAME && segment->p_filesz > 0 &&
            segment->p_offset >= tail.start)
            segment->p_offset += shift;
}

/* Converts one record of the file's class to the file's byte order. */
static bool write_record(ElfEditor *editor, uint64_t offset, Elf_Type type, void *record,
                         size_t size)
{
    Elf_Data data = {.d_buf = record, .d_type = type, .d_size = size, .d_version = EV_CURRENT};
    const unsigned encoding = editor->header.e_ident[EI_DATA];
    if (!(elf_editor_get_word_size(editor) == 8 ? elf64_xlatetof(&data, &data, encoding)
                                                : elf32_xlatetof(&data, &data, encoding)))
        return false;
    write_buffer(&editor->bytes, offset, record, size);
    return true;
}

static bool write_file_header(ElfEditor *editor, GElf_Ehdr header)
{
    if (elf_editor_get_word_size(editor) == 8)
        return write_record(editor, 0, ELF_T_EHDR, &header, sizeof header);
    Elf32_Ehdr narrow = {.e_type = header.e_type,
                         .e_machine = header.e_machine,
                         .e_version = header.e_version,
                         .e_entry = (uint32_t)header.e_entry,
                         .e_phoff = (uint32_t)header.e_phoff,
                         .e_shoff = (uint32_t)header.e_shoff,
                         .e_flags = header.e_flags,
                         .e_ehsize = header.e_ehsize,
                         .e_phentsize = header.e_phentsize,
                         .e_phnum = header.e_phnum,
                         .e_shentsize = header.e_shentsize,
                         .e_shnum = header.e_shnum,
                         .e_shstrndx = header.e_shstrndx};
    memcpy(narrow.e_ident, header.e_ident, EI_NIDENT);
    return header.e_shoff <= UINT32_MAX &&
           write_record(editor, 0, ELF_T_EHDR, &narrow, sizeof narrow);
}

static bool write_segment_header(ElfEditor *editor, uint64_t offset, GElf_Phdr segment)
{
    if (elf_editor_get_word_size(editor) == 8)
        return write_record(editor, offset, ELF_T_PHDR, &segment, sizeof segment);
    Elf32_Phdr narrow = {.p_type = segment.p_type,
                         .p_offset = (uint32_t)segment.p_offset,
                         .p_vaddr = (uint32_t)segment.p_vaddr,
                         .p_paddr = (uint32_t)segment.p_paddr,
                         .p_filesz = (uint32_t)segment.p_filesz,
                         .p_memsz = (uint32_t)segment.p_memsz,
                         .p_flags = segment.p_flags,
                         .p_align = (uint32_t)segment.p_align};
    return segment.p_vaddr + segment.p_memsz <= UINT32_MAX &&
           write_record(editor, offset, ELF_T_PHDR, &narrow, sizeof narrow);
}

static bool write_section_header(ElfEditor *editor, uint64_t offset, GElf_Shdr section)
{
    if (elf_editor_get_word_size(editor) == 8)
        return write_record(editor, offset, ELF_T_SHDR, &section, sizeof section);
    Elf32_Shdr narrow = {.sh_name = section.sh_name,
                         .sh_type = section.sh_type,
                         .sh_flags = (uint32_t)section.sh_flags,
                         .sh_addr = (uint32_t)section.sh_addr,
                         .sh_offset = (uint32_t)section.sh_offset,
                         .sh_size = (uint32_t)section.sh_size,
                         .sh_link = section.sh_link,
                         .sh_info = section.sh_info,
                         .sh_addralign = (uint32_t)section.sh_addralign,
                         .sh_entsize = (uint32_t)section.sh_entsize};
    return write_record(editor, offset, ELF_T_SHDR, &narrow, sizeof narrow);
}

const char *elf_editor_write_headers(ElfEditor *editor)
{
    GElf_Ehdr *header = &editor->header;
    GElf_Shdr *names = &editor->sections.items[header->e_shstrndx];
    names->sh_offset = elf_editor_append_bytes(editor, &editor->section_names, 1);
    names->sh_size = editor->section_names.count;
    header->e_shoff = align_up(editor->bytes.count, elf_editor_get_word_size(editor));
    header->e_shnum = (uint16_t)editor->sections.count;
    header->e_phnum = (uint16_t)editor->segments.count;

    bool is_written = write_file_header(editor, *header);
    for (size_t i = 0; i < editor->segments.count; i++)
        is_written &= write_segment_header(editor, header->e_phoff + i * header->e_phentsize,
                                           editor->segments.items[i]);
    for (size_t i = 0; i < editor->sections.count; i++)
        is_written &= write_section_header(editor, header->e_shoff + i * header->e_shentsize,
                                           editor->sections.items[i]);
    return is_written ? nullptr : "an address or a file offset does not fit in its ELF class";
}
