/*
 * Determines which files of a container image's layers are visible in the image: OCI Image Format
 * Specification, "Image Layer Filesystem Changeset". Layers are processed from the first to the
 * last. Paths start with a slash and have no "." or "..".
 */
#pragma once

#include <stddef.h>

/* Empty when zero-initialized. */
typedef struct {
    void *masks;        /* a tsearch tree */
    size_t layer_index; /* the caller increments it after each layer */
} Overlay;

/* Records what `path` masks in lower layers. Returns false for a whiteout, which is not a file. */
bool overlay_add_member(Overlay *overlay, const char *path, bool is_directory);
/* Returns whether a layer above `layer_index` deletes or replaces `path`. */
bool overlay_is_hidden(const Overlay *overlay, const char *path, size_t layer_index);
void overlay_deinit(Overlay *overlay);
