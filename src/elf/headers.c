/*
 * libelf treats a header table that extends past the end of the file as empty, so a truncated file
 * would look stripped. The headers are therefore read and bounds-checked here; libelf provides only
 * symbols, relocations and the build ID.
 */
#include "headers.h"

#include "elf/reader.h"

#include <elfutils/libdwelf.h>
#include <inttypes.h>
#include <limits.h>

/* Overlapping sections would let a small file cause unbounded work. */
constexpr int MAX_SECTION_BYTES_PER_FILE_BYTE = 4;

static char *format_truncation_error(const Image *image, const char *description, uint64_t offset,
                                     uint64_t size)
{
    return mem_printf("truncated or malformed ELF file: the file size is %" PRIu64
                      " bytes, but %s ends at offset %" PRIu64,
                      image->file_size, description, range_from_size(offset, size).end);
}

PRINTF(1, 2) static char *format_malformed_error(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *message = mem_vprintf(format, args);
    va_end(args);
    return mem_printf("malformed ELF file: %s", message);
}

static char *format_libelf_error(void)
{
    const char *message = elf_errmsg(-1);
    if (strcmp(message, "out of memory") == 0)
        mem_exit_out_of_memory();
    return format_malformed_error("%s", message);
}

static Bytes get_file_bytes(const Image *image, uint64_t offset, uint64_t size)
{
    return (Bytes){image->store->bytes.data + offset, (size_t)size};
}

static char *check_table(const Image *image, const char *description, uint64_t offset,
                         uint64_t count, uint16_t entry_size, uint16_t expected_entry_size)
{
    if (entry_size != expected_entry_size)
        return format_malformed_error("%s has entry size %u, expected %u", description, entry_size,
                                      expected_entry_size);
    const uint64_t size = count * entry_size;
    return range_fits(offset, size, image->file_size)
               ? nullptr
               : format_truncation_error(image, description, offset, size);
}

static char *read_section(Image *image, const ElfHeader *header, size_t index, Section *section)
{
    const Elf64_Shdr raw = elf_get_section_header(image->store->bytes, header, index);
    if (raw.sh_type == SHT_NULL)
        return nullptr;
    section->type = raw.sh_type;
    section->flags = raw.sh_flags;
    section->file_offset = raw.sh_offset;
    if (raw.sh_flags & SHF_ALLOC)
        section->memory = range_from_size(raw.sh_addr, raw.sh_size);
    image->store->details[index] = (SectionDetail){.link = raw.sh_link,
                                                   .info = raw.sh_info,
                                                   .size = raw.sh_size,
                                                   .alignment = raw.sh_addralign};
    if (raw.sh_type == SHT_NOBITS || raw.sh_size == 0)
        return nullptr;
    if (!range_fits(raw.sh_offset, raw.sh_size, image->file_size)) {
        AUTO_FREE char *description = mem_printf("section %zu", index);
        return format_truncation_error(image, description, raw.sh_offset, raw.sh_size);
    }
    section->bytes = get_file_bytes(image, raw.sh_offset, raw.sh_size);
    return nullptr;
}

static char *read_section_names(Image *image, const ElfHeader *header)
{
    const Bytes file = image->store->bytes;
    const size_t names_index = header->fields.e_shstrndx == SHN_XINDEX
                                   ? elf_get_section_header(file, header, 0).sh_link
                                   : header->fields.e_shstrndx;
    const Bytes names = image_get_string_table(image, names_index);
    if (names.size == 0)
        return format_malformed_error("e_shstrndx %zu does not refer to a string table",
                                      names_index);
    for (size_t i = 1; i < image->sections.count; i++) {
        const uint32_t name_offset = elf_get_section_header(file, header, i).sh_name;
        if (name_offset >= names.size)
            return format_malformed_error("section %zu has sh_name %" PRIu32
                                          ", but the section name table has %zu bytes",
                                          i, name_offset, names.size);
        image->sections.items[i].name = string_table_get(names, name_offset);
    }
    return nullptr;
}

static char *read_sections(Image *image, const ElfHeader *header)
{
    const Elf64_Ehdr *fields = &header->fields;
    if (fields->e_shoff == 0)
        return nullptr;
    /* With 65,280 sections or more, the count is sh_size of section 0. */
    const uint64_t count = fields->e_shnum
                               ? fields->e_shnum
                               : elf_get_section_header(image->store->bytes, header, 0).sh_size;
    if (count > UINT32_MAX)
        return format_malformed_error("the section count %" PRIu64 " exceeds 32 bits", count);
    char *error = check_table(image, "the section header table", fields->e_shoff, count ? count : 1,
                              fields->e_shentsize, header->section_header_size);
    if (error)
        return error;
    if (count == 0)
        return format_malformed_error("e_shoff is %#" PRIx64 ", but the section count is 0",
                                      fields->e_shoff);

    image->store->details = mem_alloc((size_t)count, sizeof(SectionDetail));
    vec_reserve(&image->sections, (size_t)count);
    uint64_t total_size = 0;
    for (size_t i = 0; i < count; i++) {
        vec_push(&image->sections, (Section){.name = ""});
        if (i > 0 && (error = read_section(image, header, i, vec_last(&image->sections))))
            return error;
        total_size += vec_last(&image->sections)->bytes.size;
        if (total_size / MAX_SECTION_BYTES_PER_FILE_BYTE > image->file_size)
            return format_malformed_error(
                "sections overlap: their total sh_size %ju exceeds %d times the file size %ju",
                (uintmax_t)total_size, MAX_SECTION_BYTES_PER_FILE_BYTE,
                (uintmax_t)image->file_size);
    }
    return count > 1 ? read_section_names(image, header) : nullptr;
}

static char *read_segments(Image *image, const ElfHeader *header)
{
    const Elf64_Ehdr *fields = &header->fields;
    if (fields->e_phoff == 0 || fields->e_phnum == 0)
        return nullptr;
    /* With PN_XNUM, the count is sh_info of section 0. */
    const uint64_t count = fields->e_phnum == PN_XNUM && image->sections.count > 0
                               ? elf_get_section_header(image->store->bytes, header, 0).sh_info
                               : fields->e_phnum;
    char *error = check_table(image, "the program header table", fields->e_phoff, count,
                              fields->e_phentsize, header->program_header_size);
    if (error)
        return error;

    /* eu-strip leaves the binary's program headers in a debug file, without their bytes. */
    const bool has_contents = !image_is_debug_only(image);
    uint64_t note_bytes = 0;
    Cursor cursor = cursor_create(image->store->bytes, fields->e_phoff, header->big_endian);
    for (uint64_t i = 0; i < count; i++) {
        const Elf64_Phdr raw = elf_read_program_header(&cursor, header->address_size);
        Segment segment = {.type = raw.p_type,
                           .flags = raw.p_flags,
                           .memory = range_from_size(raw.p_vaddr, raw.p_memsz),
                           .file_offset = raw.p_offset,
                           .alignment = raw.p_align};
        if (has_contents && range_fits(raw.p_offset, raw.p_filesz, image->file_size))
            segment.bytes = get_file_bytes(image, raw.p_offset, raw.p_filesz);
        else if (has_contents && raw.p_type == PT_LOAD && raw.p_filesz > 0)
            return format_truncation_error(image, "a PT_LOAD segment", raw.p_offset, raw.p_filesz);
        note_bytes += raw.p_type == PT_NOTE ? segment.bytes.size : 0;
        if (note_bytes / MAX_SECTION_BYTES_PER_FILE_BYTE > image->file_size)
            return format_malformed_error("PT_NOTE segments overlap: their total p_filesz %ju "
                                          "exceeds %d times the file size %ju",
                                          (uintmax_t)note_bytes, MAX_SECTION_BYTES_PER_FILE_BYTE,
                                          (uintmax_t)image->file_size);
        vec_push(&image->segments, segment);
    }
    return nullptr;
}

static bool has_records(const Image *image, const Section *section)
{
    switch (section->type) {
    case SHT_SYMTAB:
    case SHT_DYNSYM:
    case SHT_SYMTAB_SHNDX:
        return true;
    case SHT_REL:
    case SHT_RELA:
        /* What --emit-relocs leaves in a linked file has been applied already. */
        return image->type == ET_REL || section->flags & SHF_ALLOC;
    default:
        return false;
    }
}

static char *read_records(Image *image)
{
    for (size_t i = 0; i < image->sections.count; i++) {
        const Section *section = &image->sections.items[i];
        if (!has_records(image, section) || section->bytes.size == 0)
            continue;
        Elf_Data *records = elf_getdata(elf_getscn(image->store->elf, i), nullptr);
        if (!records)
            return format_libelf_error();
        if (records->d_type == ELF_T_CHDR)
            return mem_printf("section %s is compressed: run `eu-elfcompress -t none` on the file",
                              section->name);
        image->store->details[i].records = records;
    }
    return nullptr;
}

/* Firmware's linker scripts discard .dynstr. The symbols that matter are then in .symtab. */
static bool is_unused_dynsym(const Image *image, size_t index, size_t symbol_count)
{
    return image->sections.items[index].type == SHT_DYNSYM &&
           image->store->details[index].link == SHN_UNDEF &&
           !image_find_section(image, ".dynstr") &&
           (symbol_count <= 1 || image->store->symtab.count > 0);
}

static char *find_symbol_table(const Image *image, uint32_t type, SymbolTable *table)
{
    const SectionDetail *details = image->store->details;
    size_t index = 0;
    while (index < image->sections.count && image->sections.items[index].type != type)
        index++;
    if (index == image->sections.count || !details[index].records)
        return nullptr;
    table->records = details[index].records;
    table->count = table->records->d_size / gelf_fsize(image->store->elf, ELF_T_SYM, 1, EV_CURRENT);
    if (is_unused_dynsym(image, index, table->count)) {
        *table = (SymbolTable){};
        return nullptr;
    }
    table->names = image_get_string_table(image, details[index].link);
    if (table->count > INT_MAX)
        return format_malformed_error("%s has %zu symbols; the limit is %d",
                                      image->sections.items[index].name, table->count, INT_MAX);
    if (table->names.size == 0)
        return format_malformed_error("sh_link %" PRIu32 " of %s does not refer to a string table",
                                      details[index].link, image->sections.items[index].name);
    for (size_t i = 0; i < image->sections.count; i++)
        if (image->sections.items[i].type == SHT_SYMTAB_SHNDX && details[i].link == index)
            table->extended_indexes = details[i].records;
    if (table->extended_indexes &&
        table->extended_indexes->d_size / sizeof(Elf32_Word) < table->count)
        return format_malformed_error("SHT_SYMTAB_SHNDX has %zu entries, but %s has %zu symbols",
                                      table->extended_indexes->d_size / sizeof(Elf32_Word),
                                      image->sections.items[index].name, table->count);
    return nullptr;
}

static void init_libelf(void)
{
    elf_version(EV_CURRENT);
}

static char *read_file_header(Image *image, ElfHeader *header)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, init_libelf);

    const Bytes bytes = image->store->bytes;
    if (!elf_decode_header(bytes, header))
        return format_truncation_error(image, "the ELF header", 0, header->file_header_size);
    image->store->elf = elf_memory((char *)bytes.data, bytes.size);
    if (!image->store->elf)
        return format_libelf_error();
    const Elf64_Ehdr *fields = &header->fields;
    if (!elf_has_valid_ident(header) || fields->e_ident[EI_VERSION] != EV_CURRENT)
        return format_malformed_error("invalid e_ident: EI_CLASS %u, EI_DATA %u, EI_VERSION %u",
                                      fields->e_ident[EI_CLASS], fields->e_ident[EI_DATA],
                                      fields->e_ident[EI_VERSION]);
    if (fields->e_type != ET_REL && fields->e_type != ET_EXEC && fields->e_type != ET_DYN)
        return mem_printf("unsupported ELF file: e_type is %#x, expected ET_REL, ET_EXEC or ET_DYN",
                          fields->e_type);
    image->type = fields->e_type;
    image->machine = fields->e_machine;
    image->flags = fields->e_flags;
    image->entry = fields->e_entry;
    image->address_size = header->address_size;
    image->arch = arch_find(image->machine, image->address_size);
    image->big_endian = header->big_endian;
    return nullptr;
}

char *image_read_headers(Image *image)
{
    ElfHeader header;
    char *error;
    if ((error = read_file_header(image, &header)) || (error = read_sections(image, &header)) ||
        (error = read_segments(image, &header)) || (error = read_records(image)) ||
        (error = find_symbol_table(image, SHT_SYMTAB, &image->store->symtab)) ||
        (error = find_symbol_table(image, SHT_DYNSYM, &image->store->dynsym)))
        return error;
    if (image->sections.count == 0 && image->segments.count == 0)
        return format_malformed_error("it has neither sections nor segments");

    const char *attributes_name = image->arch->attributes_section;
    const Section *attributes =
        attributes_name ? image_find_section(image, attributes_name) : nullptr;
    if (attributes)
        image->arch = image->arch->select_variant(attributes->bytes);

    const void *id;
    const ssize_t id_size = dwelf_elf_gnu_build_id(image->store->elf, &id);
    if (id_size > 0)
        image->build_id = (Bytes){id, (size_t)id_size};
    return nullptr;
}
