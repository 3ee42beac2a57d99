/* Reads tar, cpio and zip archives with libarchive. */
#pragma once

#include "elf/format.h"
#include "input/stream.h"
#include "members.h"

/* These append to `members`, and return a malloc'ed error message, or null on success. */

/* Reads all concatenated archives. `kind` is FORMAT_TAR or FORMAT_CPIO. */
[[nodiscard]] char *archive_reader_read_stream(MemberList *members, DecompressionStream *stream,
                                               FormatKind kind);
/* `bytes` is a slice of `buffer`, and may be compressed. */
[[nodiscard]] char *archive_reader_read_tar(MemberList *members, const FileBuffer *buffer,
                                            Bytes bytes);
/* Like archive_reader_read_tar, but the archive may end after the last byte of any member. */
[[nodiscard]] char *archive_reader_read_layer(MemberList *members, const FileBuffer *buffer);
[[nodiscard]] char *archive_reader_read_zip(MemberList *members, const FileBuffer *buffer);
