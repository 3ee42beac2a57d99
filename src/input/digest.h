/* Computes digests to verify the integrity of a package. */
#pragma once

#include "elf/file_buffer.h"

#include <nettle/nettle-meta.h>

/* Returns the malloc'ed hex digest of `bytes`, a slice of `buffer`, and releases its pages. */
[[nodiscard]] char *digest_compute_hex(const struct nettle_hash *hash, const FileBuffer *buffer,
                                       Bytes bytes);
