/* Locating an image in a file, and pairing it with its debug file. */
#pragma once

#include "elf/file_buffer.h"
#include "elf/image.h"

/* Like image_open, for `bytes` within `buffer`. Takes ownership of `buffer`, also on failure. */
[[nodiscard]] Image *image_open_part(const char *name, FileBuffer *buffer, Bytes bytes,
                                     char **error);
/* Opens the image in .gnu_debugdata, which the caller closes. Returns null if it is absent or
 * unreadable. */
[[nodiscard]] Image *image_open_mini_debug(const Image *image);

/* The file that holds the image. For an archive member that is the archive. */
const FileBuffer *image_get_file_buffer(const Image *image);
/* The ELF file itself, as it is stored. */
Bytes image_get_file_bytes(const Image *image);

/* A debug file keeps the section headers of the code, without the bytes. */
bool image_is_debug_only(const Image *image);
/* Whether it has a .debug_info of this variant. */
bool image_has_dwarf(const Image *image, DebugSectionVariant variant);
/* Returns an error message if a compressed section exceeds the size limit, otherwise null. `image`
 * owns it. */
const char *image_check_size_limit(const Image *image);
/* Likewise for the limit on the total length of symbol and section names. */
const char *image_check_name_limit(const Image *image);

typedef struct {
    const Section *section;
    uint64_t start; /* the lowest address that image_find_section_by_address resolves to it */
} LoadedSection;

/* Enumerates the allocated sections in address order. Returns false if `index` is out of range. */
bool image_get_loaded_section(const Image *image, size_t index, LoadedSection *loaded);

/*
 * Copies the section headers of `debug_file` to a linked `image` that has none. `debug_file` must
 * outlive `image`. Not thread-safe.
 */
void image_recover_sections(Image *image, const Image *debug_file);
