/* Makes an object file look linked: gives its sections addresses and applies its relocations. */
#pragma once

#include "store.h"

/* Assigns addresses to the allocated sections and relocates them. Returns a malloc'ed error
 * message, or null. */
[[nodiscard]] char *object_link(Image *image);

typedef struct {
    char *error_message; /* malloc'ed; nullptr if every relocation was applied */
    bool is_malformed;   /* the file is malformed, as opposed to using an unsupported relocation */
} RelocationResult;

/* Applies the relocations of `section` to `data`, a copy of its bytes. Thread-safe. */
[[nodiscard]] RelocationResult object_relocate(const Image *image, size_t section, uint8_t *data,
                                               size_t size);
