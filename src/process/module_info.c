#include "module_info.h"

#include "elf/reader.h"

/* The minimum on any architecture; a core holds the first page of each ELF file. */
constexpr int MIN_PAGE_SIZE = 4096;

static void add_segment(LoadedModuleInfo *info, uint32_t type, uint32_t flags, Range memory)
{
    const Range loaded = range_from_size(memory.start + info->bias, range_get_size(memory));
    if (type == PT_DYNAMIC)
        info->dynamic = loaded.start;
    if (type != PT_LOAD)
        return;
    info->has_data |= flags & PF_W;
    if (flags & PF_X && !info->text_address)
        info->text_address = loaded.start;
    if (range_is_empty(info->extent))
        info->extent = (Range){loaded.start & -(uint64_t)MIN_PAGE_SIZE, loaded.end};
    else if (loaded.end > info->extent.end)
        info->extent.end = loaded.end;
}

static void read_build_id(LoadedModuleInfo *info, Target *target, const Elf64_Phdr *segment)
{
    uint8_t bytes[MIN_PAGE_SIZE];
    const size_t requested_size =
        segment->p_filesz < MIN_PAGE_SIZE ? (size_t)segment->p_filesz : MIN_PAGE_SIZE;
    const size_t size =
        target_read_memory(target, segment->p_vaddr + info->bias, bytes, requested_size);
    Cursor cursor = cursor_create((Bytes){bytes, size}, 0, target->big_endian);
    for (ElfNote note; elf_read_note(&cursor, segment->p_align, &note);) {
        if (elf_note_matches(&note, "GNU", NT_GNU_BUILD_ID) &&
            note.content.size <= MAX_BUILD_ID_SIZE) {
            memcpy(info->build_id, note.content.data, note.content.size);
            info->build_id_size = note.content.size;
            return;
        }
    }
}

/* Without a PT_NOTE, the note is recognized by its name and type. Linkers put it in the first page.
 */
static void scan_for_build_id(LoadedModuleInfo *info, Target *target, Bytes page)
{
    constexpr size_t NOTE_ALIGNMENT = 4;
    constexpr size_t NAME_OFFSET = sizeof(Elf64_Nhdr);
    for (size_t offset = 0;
         offset + NAME_OFFSET + sizeof "GNU" <= page.size && info->build_id_size == 0;
         offset += NOTE_ALIGNMENT)
        if (memcmp(page.data + offset + NAME_OFFSET, "GNU", sizeof "GNU") == 0)
            read_build_id(info, target,
                          &(Elf64_Phdr){.p_vaddr = info->header_address + offset - info->bias,
                                        .p_filesz = page.size - offset,
                                        .p_align = NOTE_ALIGNMENT});
}

/* Compares the PT_LOAD `segment` with the mapping at its address. */
static void match_mapping(LoadedModuleInfo *info, const Target *target, const Elf64_Phdr *segment)
{
    const uint64_t address = segment->p_vaddr + info->bias;
    const FileMapping *mapping = target_find_mapping(target, address);
    if (!mapping || segment->p_filesz == 0)
        return;
    const bool has_same_offset =
        mapping->file_offset + (address - mapping->memory.start) == segment->p_offset;
    if (has_same_offset && segment->p_flags & PF_W)
        info->data_mapping = mapping;
    info->is_mapped_as_data |= !has_same_offset && info->path && !is_memory_file(info->path) &&
                               strcmp(mapping->path, info->path) == 0;
}

void module_info_read_headers(LoadedModuleInfo *info, Target *target)
{
    uint8_t page[MIN_PAGE_SIZE];
    const Bytes bytes = {page, target_read_memory(target, info->header_address, page, sizeof page)};
    ElfHeader elf;
    if (!elf_read_header(bytes, &elf) || elf.address_size != target->address_size ||
        elf.big_endian != target->big_endian)
        return;
    const Elf64_Ehdr header = elf.fields;
    if (header.e_machine != target->machine ||
        (header.e_type != ET_EXEC && header.e_type != ET_DYN))
        return;
    info->has_distant_headers = !range_fits(
        header.e_phoff, (uint64_t)header.e_phnum * elf.program_header_size, sizeof page);
    if (info->has_distant_headers) {
        scan_for_build_id(info, target, bytes);
        return;
    }
    Cursor cursor = cursor_create(bytes, header.e_phoff, target->big_endian);
    const Cursor table =
        cursor_read_slice(&cursor, (uint64_t)header.e_phnum * elf.program_header_size);

    for (cursor = table; !cursor_is_done(&cursor) && !info->has_headers;) {
        const Elf64_Phdr segment = elf_read_program_header(&cursor, target->address_size);
        if (segment.p_type == PT_LOAD) {
            info->bias = info->header_address - (segment.p_vaddr - segment.p_offset);
            info->has_bias = info->has_headers = true;
        }
    }
    if (!info->has_headers)
        return;
    info->entry = header.e_entry + info->bias;
    info->file_size = header.e_shoff + (uint64_t)header.e_shnum * elf.section_header_size;
    for (cursor = table; !cursor_is_done(&cursor);) {
        const Elf64_Phdr segment = elf_read_program_header(&cursor, target->address_size);
        add_segment(info, segment.p_type, segment.p_flags,
                    range_from_size(segment.p_vaddr, segment.p_memsz));
        if (segment.p_type == PT_LOAD && segment.p_offset + segment.p_filesz > info->loaded_size)
            info->loaded_size = segment.p_offset + segment.p_filesz;
        if (segment.p_type == PT_LOAD)
            match_mapping(info, target, &segment);
        if (segment.p_type == PT_NOTE && info->build_id_size == 0)
            read_build_id(info, target, &segment);
    }
}

void module_info_fill_from_image(LoadedModuleInfo *info, const Target *target, const Image *image)
{
    const Segment *first = image_find_segment(image, PT_LOAD);
    if (!first)
        return;
    const uint64_t header = first->memory.start - first->file_offset;
    if (!info->has_bias)
        info->bias = info->header_address ? info->header_address - header
                                          : target->auxv.entry - image->entry;
    info->has_bias = true;
    info->header_address = header + info->bias;
    info->entry = image->entry + info->bias;
    info->extent = (Range){};
    info->dynamic = 0;
    vec_each (segment, &image->segments)
        add_segment(info, segment->type, segment->flags, segment->memory);
}

bool is_memory_file(const char *path)
{
    static const char *const prefixes[] = {"/memfd:",     "/dev/zero", "/dev/shm/",
                                           "/dev/ashmem", "/SYSV",     "/anon_hugepage"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (strncmp(path, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return path[0] != '/';
}
