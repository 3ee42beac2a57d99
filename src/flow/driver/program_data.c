#include "program_data.h"

#include "elf/records.h"
#include "model/unwind_tables.h"

constexpr uint64_t TOC_BIAS = 0x8000;

/* Only the loader writes to these sections. */
static bool is_relro_section(const Section *section)
{
    return strncmp(section->name, ".data.rel.ro", strlen(".data.rel.ro")) == 0 ||
           strcmp(section->name, ".got") == 0 || strcmp(section->name, ".toc") == 0;
}

bool read_model_data(const void *context, uint64_t address, unsigned size, DataWord *word)
{
    const Model *model = context;
    const Image *image = model->binary->image;
    const Section *section = image_find_section_by_address(image, address);
    const Segment *segment = section ? nullptr : image_find_segment_by_address(image, address);
    if (section ? section->relocation_error != nullptr : !segment)
        return false;
    word->is_read_only = section ? !(section->flags & SHF_WRITE) || is_relro_section(section)
                                 : !(segment->flags & PF_W);

    const DynamicRelocations *relocations = &model->unwind->relocations;
    const size_t end = vec_upper_bound(relocations, address, address);
    if (end > 0 && relocations->items[end - 1].address == address) {
        word->value = relocations->items[end - 1].value;
        return !relocations->items[end - 1].symbol && size == image->address_size;
    }
    return bytes_read_uint(image_get_bytes(image, address), 0, size, image->big_endian,
                           &word->value);
}

uint64_t get_toc_pointer(const Image *image)
{
    if (image->type == ET_REL)
        return object_get_got_address();
    const Section *got = image_find_section(image, ".got");
    return got ? got->memory.start + TOC_BIAS : 0;
}
