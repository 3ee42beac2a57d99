/*
 * The fuzz target for one parser. Each input is an ELF file in which only that parser's SECTIONS
 * are mutated, so the parsed data reaches the model and the rules, and dwlint can replay a crash.
 */
#include "check_bytes.h"

#include <libdeflate.h>

static bool is_target_section(const Section *section)
{
    AUTO_FREE char *padded_name = mem_printf(" %s ", section->name);
    return strstr(SECTIONS, padded_name) && section->bytes.size > 0;
}

/* Returns null if `image` has none of SECTIONS. */
static const Section *choose_section(const Image *image, unsigned seed)
{
    size_t count = 0;
    vec_each (section, &image->sections)
        count += is_target_section(section);
    size_t remaining = count ? seed % count : 0;
    vec_each (section, &image->sections)
        if (is_target_section(section) && remaining-- == 0)
            return section;
    return nullptr;
}

static void write_word(const Image *image, uint8_t *destination, uint64_t value)
{
    for (unsigned i = 0; i < image->address_size; i++, value >>= 8)
        destination[image->big_endian ? image->address_size - 1 - i : i] = (uint8_t)value;
}

static uint8_t *get_section_header(const Image *image, const Section *section, uint8_t *file)
{
    const bool is_64_bit = image->address_size == 8;
    Cursor cursor =
        cursor_create((Bytes){file, image->file_size},
                      is_64_bit ? offsetof(Elf64_Ehdr, e_shoff) : offsetof(Elf32_Ehdr, e_shoff),
                      image->big_endian);
    return file + cursor_read_uint(&cursor, image->address_size) +
           (section - image->sections.items) *
               (is_64_bit ? sizeof(Elf64_Shdr) : sizeof(Elf32_Shdr));
}

static void set_section_extent(const Image *image, const Section *section, uint8_t *file,
                               size_t offset, size_t size)
{
    uint8_t *field = get_section_header(image, section, file) +
                     (image->address_size == 8 ? offsetof(Elf64_Shdr, sh_offset)
                                               : offsetof(Elf32_Shdr, sh_offset));
    write_word(image, field, offset);
    write_word(image, field + image->address_size, size);
}

/* Returns the new file size. */
static size_t mutate_section(const Image *image, const Section *section, uint8_t *file,
                             size_t max_size)
{
    const size_t size = section->bytes.size;
    const size_t file_size = image->file_size;
    const size_t end = section->file_offset + size == file_size ? section->file_offset : file_size;
    if (section->flags & SHF_ALLOC || section->type != SHT_PROGBITS || end + size > max_size) {
        LLVMFuzzerMutate(file + section->file_offset, size, size);
        return file_size;
    }
    /* At the end of the file a section can grow, and AddressSanitizer sees a read past it. */
    memmove(file + end, file + section->file_offset, size);
    const size_t new_size = LLVMFuzzerMutate(file + end, size, max_size - end);
    set_section_extent(image, section, file, end, new_size);
    return end + new_size;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    AUTO_FREE char *error = nullptr;
    Image *image = image_open_memory("input", (Bytes){data, size}, &error);
    const Section *section = image ? choose_section(image, seed) : nullptr;
    if (section)
        size = mutate_section(image, section, data, max_size);
    image_close(image);
    return size;
}

/* Points `file` at a malloc'ed copy with a compressed .debug_info, to exercise streaming
 * decompression. */
static uint8_t *compress_debug_info(const Image *image, Bytes *file)
{
    const Section *debug_info = image_find_section(image, ".debug_info");
    if (!debug_info || debug_info->flags != 0 || image->address_size != 8 || image->big_endian)
        return nullptr;
    const Elf64_Chdr header = {ELFCOMPRESS_ZLIB, .ch_size = debug_info->bytes.size,
                               .ch_addralign = 1};
    struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(1);
    size_t size = libdeflate_zlib_compress_bound(compressor, debug_info->bytes.size);
    uint8_t *copy = memcpy(mem_alloc(file->size + sizeof header + size, 1), file->data, file->size);
    memcpy(copy + file->size, &header, sizeof header);
    size = libdeflate_zlib_compress(compressor, debug_info->bytes.data, debug_info->bytes.size,
                                    copy + file->size + sizeof header, size);
    libdeflate_free_compressor(compressor);
    set_section_extent(image, debug_info, copy, file->size, sizeof header + size);
    write_word(image, get_section_header(image, debug_info, copy) + offsetof(Elf64_Shdr, sh_flags),
               SHF_COMPRESSED);
    *file = (Bytes){copy, file->size + sizeof header + size};
    return copy;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *error = nullptr;
    Image *image = image_open_memory("input", (Bytes){data, size}, &error);
    const bool has_target_section = image && choose_section(image, 0);
    Bytes input = {data, size};
    AUTO_FREE uint8_t *compressed =
        has_target_section && COMPRESSES_DEBUG_INFO ? compress_debug_info(image, &input) : nullptr;
    image_close(image);
    /* -1 keeps an input out of the corpus. */
    if (!has_target_section || (COMPRESSES_DEBUG_INFO && !compressed))
        return -1;
    Report report;
    check_bytes(input, &report);
    report_deinit(&report);
    return 0;
}
