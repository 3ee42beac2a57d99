/* Flattens the layers of a container image into the file system that a container sees. */
#pragma once

#include "file_tree.h"
#include "manifests.h"

/*
 * Replaces the layers of `images` in package->members with the files of those images, which are
 * spooled below `root_path`. Returns a malloc'ed error message, or null on success.
 */
[[nodiscard]] char *container_merge_layers(Package *package, const char *root_path,
                                           const ContainerImages *images);
