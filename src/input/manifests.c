#include "manifests.h"

#include "file_set.h"
#include "input/candidate.h"
#include "input/roots.h"

#include <fnmatch.h>
#include <jansson.h>

constexpr size_t MAX_MANIFEST_SIZE = 4 << 20; /* the limit of container registries */
constexpr size_t MAX_MANIFESTS = 1000;        /* indexes may form a cycle */

#define MANIFEST_LIMIT_ERROR "the number of image manifests exceeds the limit of 1,000"

typedef struct {
    const char *root_path;
    ContainerImages *images;
    char *error;
} ManifestReader;

bool manifests_may_need_member(const char *path, bool is_empty)
{
    return fnmatch("/*.json", path, FNM_PATHNAME) == 0 ||
           fnmatch("/blobs/sha*/*", path, FNM_PATHNAME) == 0 ||
           (is_empty && fnmatch("*.tar", path, 0) == 0);
}

/* Returns a malloc'ed path, or null. `docker save` stores a duplicate layer as a symlink. */
static char *find_file(ManifestReader *reader, const char *name, FileId *id)
{
    AUTO_FREE char *path = mem_printf("%s/%s", reader->root_path, name);
    AUTO_FREE char *resolved = root_resolve_path(path, nullptr);
    return candidate_exists(resolved, id, &reader->error) ? mem_strdup(resolved) : nullptr;
}

static const char *get_string(const json_t *value)
{
    return json_is_string(value) ? json_string_value(value) : "";
}

static char *get_blob_name(const json_t *descriptor)
{
    char *name = mem_printf("blobs/%s", get_string(json_object_get(descriptor, "digest")));
    char *colon = strchr(name, ':');
    if (colon)
        *colon = '/';
    return name;
}

static json_t *load_json(ManifestReader *reader, const char *name)
{
    AUTO_FREE char *path = find_file(reader, name, &(FileId){});
    FileBuffer *buffer = path && !reader->error ? file_buffer_open(path, &reader->error) : nullptr;
    json_t *json =
        buffer && buffer->bytes.size <= MAX_MANIFEST_SIZE
            ? json_loadb((const char *)buffer->bytes.data, buffer->bytes.size, 0, nullptr)
            : nullptr;
    file_buffer_close(buffer);
    return json;
}

static void add_layer(ManifestReader *reader, ContainerImage *image, const char *name,
                      const json_t *digest)
{
    ContainerLayer layer = {.digest = mem_strdup(get_string(digest))};
    layer.path = find_file(reader, name, &layer.id);
    image->is_complete &= layer.path != nullptr;
    vec_push(&image->layers, layer);
}

static void read_docker_manifest(ManifestReader *reader)
{
    json_auto_t *manifest = load_json(reader, "manifest.json");
    for (size_t i = 0; i < json_array_size(manifest) && !reader->error; i++) {
        const json_t *entry = json_array_get(manifest, i);
        const json_t *names = json_object_get(entry, "Layers");
        if (json_array_size(names) == 0)
            continue;
        json_auto_t *config = load_json(reader, get_string(json_object_get(entry, "Config")));
        const json_t *diff_ids = json_object_get(json_object_get(config, "rootfs"), "diff_ids");
        ContainerImage image = {.is_complete = true};
        for (size_t k = 0; k < json_array_size(names); k++) {
            add_layer(reader, &image, get_string(json_array_get(names, k)),
                      json_array_get(diff_ids, k));
            vec_last(&image.layers)->is_diff_id = true;
        }
        vec_push(reader->images, image);
        if (reader->images->count > MAX_MANIFESTS && !reader->error)
            reader->error = mem_strdup(MANIFEST_LIMIT_ERROR);
    }
}

/* Filters by mediaType, since the layers of an attestation are not archives. */
static void read_oci_layers(ManifestReader *reader, ContainerImage image, const json_t *descriptors)
{
    for (size_t i = 0; i < json_array_size(descriptors); i++) {
        const json_t *descriptor = json_array_get(descriptors, i);
        AUTO_FREE char *name = get_blob_name(descriptor);
        if (fnmatch("*.image.*.tar*", get_string(json_object_get(descriptor, "mediaType")), 0) == 0)
            add_layer(reader, &image, name, json_object_get(descriptor, "digest"));
    }
    if (image.layers.count > 0)
        vec_push(reader->images, image);
}

/* `image` has the properties that the descriptor of the document `name` implies. */
static void read_oci_document(ManifestReader *reader, const char *name, ContainerImage image,
                              size_t *document_count)
{
    json_auto_t *document = load_json(reader, name);
    if (!document)
        return;
    const size_t index_number = (*document_count)++;
    if (index_number > MAX_MANIFESTS) {
        reader->error = mem_strdup(MANIFEST_LIMIT_ERROR);
        return;
    }
    read_oci_layers(reader, image, json_object_get(document, "layers"));
    const json_t *manifests = json_object_get(document, "manifests");
    for (size_t i = 0; i < json_array_size(manifests) && !reader->error; i++) {
        const json_t *descriptor = json_array_get(manifests, i);
        AUTO_FREE char *blob_name = get_blob_name(descriptor);
        const ContainerImage child = {
            .index_number = index_number,
            .is_platform_variant = index_number > 0 || json_object_get(descriptor, "platform"),
            .is_complete = true};
        read_oci_document(reader, blob_name, child, document_count);
    }
}

static void image_deinit(ContainerImage *image)
{
    vec_each (layer, &image->layers) {
        free(layer->path);
        free(layer->digest);
    }
    vec_free(&image->layers);
}

/* Of a platform that was not pulled, only the layers that a complete image shares are present. */
static bool is_unpulled_platform(const ContainerImage *image, const ContainerImages *images,
                                 void *complete_layers)
{
    vec_each (layer, &image->layers)
        if (layer->path && !file_set_has(complete_layers, layer->id))
            return false;
    vec_each (other, images)
        if (other->is_complete && other->index_number == image->index_number)
            return image->is_platform_variant;
    return false;
}

static void remove_incomplete_images(ManifestReader *reader)
{
    ContainerImages *images = reader->images;
    void *complete_layers = nullptr;
    bool has_layers = false;
    vec_each (image, images) {
        vec_each (layer, &image->layers) {
            has_layers |= layer->path != nullptr;
            if (image->is_complete)
                file_set_add(&complete_layers, layer->id);
        }
    }
    /* Without any layer, the JSON file is not that of an image archive. */
    vec_each (image, images)
        if (has_layers && !reader->error && !image->is_complete &&
            !is_unpulled_platform(image, images, complete_layers))
            reader->error =
                mem_strdup("corrupt container image: a layer listed in its manifest is missing");
    file_set_free(complete_layers);
    size_t retained_count = 0;
    vec_each (image, images) {
        if (image->is_complete)
            images->items[retained_count++] = *image;
        else
            image_deinit(image);
    }
    images->count = retained_count;
}

/* If Docker wrote both index.json and manifest.json, only index.json lists all platforms. */
char *manifests_read(const char *root_path, ContainerImages *images)
{
    ManifestReader reader = {.root_path = root_path, .images = images};
    read_oci_document(&reader, "index.json", (ContainerImage){.is_complete = true}, &(size_t){});
    remove_incomplete_images(&reader);
    if (images->count == 0) {
        read_docker_manifest(&reader);
        remove_incomplete_images(&reader);
    }
    return reader.error;
}

void manifests_free(ContainerImages *images)
{
    vec_each (image, images)
        image_deinit(image);
    vec_free(images);
}
