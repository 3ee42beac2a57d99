/* Provides an image's code to the decoders of its architecture. */
#include "elf/image.h"

constexpr size_t MAX_STUB_SIZE = 32;

bool image_has_big_endian_code(const Image *image)
{
    return image->big_endian && !image->arch->has_little_endian_code &&
           !(image->flags & image->arch->little_endian_code_flag);
}

Code image_get_code(const Image *image, Range range)
{
    const Bytes available = image_get_bytes(image, range.start);
    const uint64_t requested_size =
        range_get_size(range) < INT32_MAX ? range_get_size(range) : INT32_MAX;
    const size_t size = available.size < requested_size ? available.size : (size_t)requested_size;
    const bool big_endian = image_has_big_endian_code(image);
    return (Code){.bytes = {available.data, size},
                  .address = range.start,
                  .big_endian = big_endian,
                  .has_swapped_data = big_endian != image->big_endian,
                  .readable_padding = available.size - size};
}

static Code get_code(const void *image, Range range)
{
    return image_get_code(image, range);
}

static bool find_section(const void *image, const char *name, uint64_t *address)
{
    const Section *section = image_find_section(image, name);
    if (section)
        *address = section->memory.start;
    return section != nullptr;
}

StubTarget image_read_stub(const Image *image, uint64_t address)
{
    const Arch *arch = image->arch;
    if (!arch->read_stub)
        return (StubTarget){TARGET_NONE, 0};
    const StubReaderContext context = {image, image->big_endian, get_code, find_section};
    const Code code = image_get_code(image, range_from_size(address, MAX_STUB_SIZE));
    const StubTarget destination = arch->read_stub(&context, &code);
    if (destination.kind == TARGET_NONE && arch->read_thumb_stub)
        return arch->read_thumb_stub(&context, &code);
    return destination;
}
