/* Reads the ELF header and the tables of sections and segments. */
#pragma once

#include "store.h"

/* Fills `image` from `image->store->bytes`. Returns a malloc'ed error message, or null. */
[[nodiscard]] char *image_read_headers(Image *image);
