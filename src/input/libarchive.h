/* libarchive is loaded on demand: linking it costs every run the start-up of libxml2 and ICU. */
#pragma once

#include <archive.h>
#include <archive_entry.h>

#define LIBARCHIVE_FUNCTIONS(X)                                                                    \
    X(entry_dev)                                                                                   \
    X(entry_filetype)                                                                              \
    X(entry_hardlink)                                                                              \
    X(entry_ino64)                                                                                 \
    X(entry_nlink)                                                                                 \
    X(entry_pathname)                                                                              \
    X(entry_perm)                                                                                  \
    X(entry_size)                                                                                  \
    X(entry_symlink)                                                                               \
    X(error_string)                                                                                \
    X(filter_bytes)                                                                                \
    X(filter_count)                                                                                \
    X(format_name)                                                                                 \
    X(read_data)                                                                                   \
    X(read_free)                                                                                   \
    X(read_header_position)                                                                        \
    X(read_new)                                                                                    \
    X(read_next_header)                                                                            \
    X(read_open)                                                                                   \
    X(read_set_options)                                                                            \
    X(read_set_seek_callback)                                                                      \
    X(read_support_filter_bzip2)                                                                   \
    X(read_support_filter_lz4)                                                                     \
    X(read_support_filter_lzip)                                                                    \
    X(read_support_filter_lzma)                                                                    \
    X(read_support_format_cpio)                                                                    \
    X(read_support_format_empty)                                                                   \
    X(read_support_format_raw)                                                                     \
    X(read_support_format_tar)                                                                     \
    X(read_support_format_zip_seekable)

typedef struct {
#define X(name) typeof(archive_##name) *(name);
    LIBARCHIVE_FUNCTIONS(X)
#undef X
} Libarchive;

#define LIBARCHIVE_LOAD_ERROR                                                                      \
    "this format requires libarchive.so.13, which cannot be loaded: install it"

/* Returns null if the library cannot be loaded. Thread-safe. */
const Libarchive *libarchive_get_api(void);

/* Returns a malloc'ed message for the last error of `reader`. */
[[nodiscard]] char *libarchive_format_error(struct archive *reader);
