/* Payloads embedded in an ELF file: appended ELF images (`dart compile exe`) and LLVM bitcode. */
#pragma once

#include "base/range.h"
#include "elf/file_buffer.h"

/*
 * Appends to `images` the file range of each ELF image that starts outside all headers, sections
 * and segments of `file`. Truncated images are included. `file` is a subrange of `buffer`, and may
 * be malformed.
 */
void appended_find_images(const FileBuffer *buffer, Bytes file, Ranges *images);

/* Returns the .llvm.lto section of a fat LTO object, otherwise empty bytes. `file` may be
 * malformed. */
Bytes appended_find_bitcode(Bytes file);
