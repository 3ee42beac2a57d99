/* Opens and closes an image. */
#include "decompress.h"
#include "elf/format.h"
#include "headers.h"
#include "object.h"
#include "section_size_inference.h"

static char *read_image(Image *image)
{
    const FileFormat format = format_detect(image->store->bytes);
    if (format.kind != FORMAT_ELF)
        return mem_strdup(format.rejection);
    char *error = image_read_headers(image);
    if (error || (image->type == ET_REL && (error = object_link(image))))
        return error;
    debug_slots_init(image);
    image_index_segments(image);
    image_infer_section_sizes(image);
    image_index_sections(image);
    return nullptr;
}

Image *image_open_part(const char *name, FileBuffer *buffer, Bytes bytes, char **error)
{
    Image *image = mem_alloc(1, sizeof *image);
    image->path = mem_strdup(name);
    image->file_size = bytes.size;
    image->store = mem_alloc(1, sizeof *image->store);
    image->store->buffer = buffer;
    image->store->bytes = bytes;
    char *message = read_image(image);
    if (!message)
        return image;
    *error = message;
    image_close(image);
    return nullptr;
}

Image *image_open(const char *path, char **error)
{
    FileBuffer *buffer = file_buffer_open(path, error);
    return buffer ? image_open_part(path, buffer, buffer->bytes, error) : nullptr;
}

Image *image_open_memory(const char *name, Bytes bytes, char **error)
{
    FileBuffer *buffer = file_buffer_copy_bytes(bytes);
    return image_open_part(name, buffer, buffer->bytes, error);
}

Image *image_open_mini_debug(const Image *image)
{
    const Section *section = image_find_section(image, ".gnu_debugdata");
    if (!section)
        return nullptr;
    const Bytes bytes = decompress_xz(section->bytes);
    AUTO_FREE char *error = nullptr;
    Image *mini_debug = image_open_memory(section->name, bytes, &error);
    free((void *)bytes.data);
    return mini_debug;
}

void image_close(Image *image)
{
    if (!image)
        return;
    struct ImageStore *store = image->store;
    debug_slots_deinit(image);
    vec_each (memory, &store->owned)
        free(*memory);
    vec_free(&store->owned);
    vec_free(&store->section_spans);
    vec_free(&store->segment_spans);
    free(store->details);
    elf_end(store->elf);
    file_buffer_close(store->buffer);
    free(store);
    vec_free(&image->sections);
    vec_free(&image->segments);
    free((char *)image->path);
    free(image);
}
