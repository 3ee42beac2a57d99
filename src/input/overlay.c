#include "overlay.h"

#include "base/memory.h"
#include "file_search.h"

#include <search.h>

#define WHITEOUT_PREFIX ".wh."
#define OPAQUE_WHITEOUT ".wh..wh..opq"

typedef struct {
    char *path;
    size_t layer_index;  /* the uppermost layer that has this mask */
    bool masks_children; /* masks the entries under `path` instead of `path` itself */
} OverlayMask;

static int compare_masks(const void *first, const void *second)
{
    const OverlayMask *a = first;
    const OverlayMask *b = second;
    return a->masks_children != b->masks_children ? a->masks_children - b->masks_children
                                                  : strcmp(a->path, b->path);
}

static void mask_free(void *mask)
{
    free(((OverlayMask *)mask)->path);
    free(mask);
}

static void add_mask(Overlay *overlay, const char *path, bool masks_children)
{
    OverlayMask *mask = mem_alloc(1, sizeof *mask);
    *mask = (OverlayMask){mem_strdup(path), overlay->layer_index, masks_children};
    OverlayMask **node = tsearch(mask, &overlay->masks, compare_masks);
    if (!node)
        mem_exit_out_of_memory();
    (*node)->layer_index = overlay->layer_index;
    if (*node != mask)
        mask_free(mask);
}

bool overlay_add_member(Overlay *overlay, const char *path, bool is_directory)
{
    const char *name = path_get_basename(path);
    AUTO_FREE char *directory = path_get_directory(path);
    if (strcmp(name, OPAQUE_WHITEOUT) == 0) {
        add_mask(overlay, directory, true);
        return false;
    }
    const bool is_whiteout = strncmp(name, WHITEOUT_PREFIX, strlen(WHITEOUT_PREFIX)) == 0;
    AUTO_FREE char *masked_path =
        mem_printf("%s/%s", directory, name + (is_whiteout ? strlen(WHITEOUT_PREFIX) : 0));
    add_mask(overlay, masked_path, false);
    if (is_whiteout || !is_directory)
        add_mask(overlay, masked_path, true);
    return !is_whiteout;
}

static bool has_mask(const Overlay *overlay, const OverlayMask *key)
{
    OverlayMask *const *found = tfind(key, &overlay->masks, compare_masks);
    return found && (*found)->layer_index > key->layer_index;
}

bool overlay_is_hidden(const Overlay *overlay, const char *path, size_t layer_index)
{
    AUTO_FREE char *prefix = mem_strdup(path);
    for (OverlayMask key = {.path = prefix, .layer_index = layer_index}; !has_mask(overlay, &key);
         key.masks_children = true) {
        char *slash = strrchr(prefix, '/');
        if (!slash)
            return false;
        *slash = '\0';
    }
    return true;
}

void overlay_deinit(Overlay *overlay)
{
    tdestroy(overlay->masks, mask_free);
}
