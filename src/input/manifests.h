/* The container images under a directory or package, as `docker save` or an OCI layout lists them.
 */
#pragma once

#include "base/vec.h"
#include "elf/file_id.h"

/* The strings are malloc'ed. */
typedef struct {
    char *path; /* null if the layer is missing */
    FileId id;
    char *digest;    /* such as "sha256:9f2c...", or "" */
    bool is_diff_id; /* `digest` is that of the uncompressed layer */
} ContainerLayer;

typedef struct {
    VEC(ContainerLayer) layers; /* from the lowest */
    size_t index_number;        /* identifies the OCI index that lists the image */
    bool is_platform_variant;   /* one of several alternatives, so it may not have been pulled */
    bool is_complete;
} ContainerImage;

typedef VEC(ContainerImage) ContainerImages;

/* Whether a member must be spooled for manifests_read. The path starts with a slash. */
bool manifests_may_need_member(const char *path, bool is_empty);
/*
 * Finds the images under `root_path`, without the platforms that were not pulled. All their layers
 * exist. Returns a malloc'ed error message, or null. Call manifests_free in both cases.
 */
[[nodiscard]] char *manifests_read(const char *root_path, ContainerImages *images);
void manifests_free(ContainerImages *images);
