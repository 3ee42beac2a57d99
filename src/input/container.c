#include "container.h"

#include "archive_reader.h"
#include "digest.h"
#include "file_set.h"

/* A layer is read once, however often it is listed. */
typedef struct {
    FileId id; /* first, for file_id_compare */
    MemberList members;
    size_t first_image_number;
    const ContainerLayer *last_use; /* in the current image */
    size_t last_image_number;       /* the last image that it was extracted into */
} CachedLayer;

typedef struct {
    Package *package;
    void *layers; /* a tsearch tree of CachedLayer */
    void *listed_files;
} ImageReader;

/* `docker save` does not compress layers, so their digest is the only checksum. */
static char *verify_digest(const ContainerLayer *layer, const FileBuffer *buffer)
{
    constexpr size_t PREFIX_LENGTH = sizeof "sha256:" - 1;
    const struct nettle_hash *hash =
        strncmp(layer->digest, "sha256:", PREFIX_LENGTH) == 0   ? &nettle_sha256
        : strncmp(layer->digest, "sha512:", PREFIX_LENGTH) == 0 ? &nettle_sha512
                                                                : nullptr;
    if (!hash ||
        (layer->is_diff_id && format_detect_compression(buffer->bytes) != COMPRESSION_NONE))
        return nullptr;
    AUTO_FREE char *actual = digest_compute_hex(hash, buffer, buffer->bytes);
    return strcmp(actual, layer->digest + PREFIX_LENGTH) == 0
               ? nullptr
               : mem_printf("corrupt: the SHA-%u is %s, expected %s", hash->digest_size * 8, actual,
                            layer->digest + PREFIX_LENGTH);
}

static char *read_layer(const ContainerLayer *layer, MemberList *members)
{
    AUTO_FREE char *error = nullptr;
    FileBuffer *buffer = file_buffer_open(layer->path, &error);
    if (buffer)
        error = verify_digest(layer, buffer);
    if (!error)
        error = archive_reader_read_layer(members, buffer);
    file_buffer_close(buffer);
    return error ? mem_printf("%s, in the layer %s", error, spool_get_display_path(layer->path))
                 : nullptr;
}

static CachedLayer *find_layer(const ImageReader *reader, FileId id)
{
    CachedLayer *const *layer = tfind(&id, &reader->layers, file_id_compare);
    return layer ? *layer : nullptr;
}

static void layer_free(void *layer)
{
    members_free(&((CachedLayer *)layer)->members);
    free(layer);
}

static char *load_layers(ImageReader *reader, const ContainerImage *image, size_t image_number)
{
    vec_each (layer, &image->layers) {
        CachedLayer *cached = find_layer(reader, layer->id);
        if (!cached) {
            cached = mem_alloc(1, sizeof *cached);
            *cached = (CachedLayer){.id = layer->id,
                                    .members.quota = reader->package->quota,
                                    .first_image_number = image_number};
            if (!tsearch(cached, &reader->layers, file_id_compare))
                mem_exit_out_of_memory();
            char *error = read_layer(layer, &cached->members);
            if (error)
                return error;
            reader->package->skipped_count += cached->members.skipped_count;
        }
        cached->last_use = layer;
    }
    return nullptr;
}

/* Each image is a separate root. Its files are displayed under the layer that contains them. */
static char *read_image(ImageReader *reader, const char *root_path, const ContainerImage *image,
                        size_t image_number)
{
    char *error = load_layers(reader, image, image_number);
    Overlay overlay = {};
    FileTree tree = {.overlay = &overlay};
    vec_each (layer, &image->layers) {
        if (error)
            break;
        CachedLayer *cached = find_layer(reader, layer->id);
        /* The last use of a layer overrides the others. The first provides hard link targets. */
        if (cached->last_image_number == image_number && layer != cached->last_use)
            continue;
        cached->last_image_number = image_number;
        if (cached->first_image_number != image_number)
            error = package_quota_charge_members(reader->package->quota, cached->members.count);
        file_tree_add_archive(&tree, &cached->members, spool_get_display_path(layer->path),
                              spool_get_member_offsets(layer->path));
    }
    AUTO_FREE char *image_path = mem_printf("%s/./(image %zu)", root_path, image_number);
    file_tree_finish(&tree, image_path, reader->package, &reader->listed_files);
    overlay_deinit(&overlay);
    return error;
}

char *container_merge_layers(Package *package, const char *root_path, const ContainerImages *images)
{
    ImageReader reader = {.package = package};
    char *error = nullptr;
    for (size_t i = 0; !error && i < images->count; i++)
        error = read_image(&reader, root_path, &images->items[i], i + 1);
    size_t retained_count = 0;
    vec_each (member, &package->members)
        if (!find_layer(&reader, (*member)->id))
            package->members.items[retained_count++] = *member;
    package->members.count = retained_count;
    tdestroy(reader.layers, layer_free);
    file_set_free(reader.listed_files);
    return error;
}
