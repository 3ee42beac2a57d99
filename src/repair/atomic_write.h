/* Replaces a binary so that a kill or an I/O error leaves either the old file or the new one. */
#pragma once

#include "elf/file_buffer.h"

/*
 * Writes `contents` to `target_path` with the mode, owner and extended attributes of the file that
 * `source` was read from. If `is_in_place`, it is an error that one of these cannot be kept.
 * Returns a malloc'ed error message, or nullptr. Thread-safe.
 */
[[nodiscard]] char *atomic_write_file(const char *target_path, Bytes contents,
                                      const FileBuffer *source, bool is_in_place);
