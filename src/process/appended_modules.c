#include "appended_modules.h"

#include "base/sort.h"
#include "elf/appended.h"
#include "elf/file.h"
#include "elf/spool.h"

#include <inttypes.h>

constexpr int MIN_PAGE_SIZE = 4096; /* the minimum on any architecture */
constexpr size_t MAX_IMAGES = 64;   /* in one file */

typedef VEC(const FileMapping *) Mappings;

/* Returns false unless `mapping` contains code of `image`, which occupies `file_range` of the file.
 */
static bool compute_module_mapping(const FileMapping *mapping, const Image *image, Range file_range,
                                   ModuleMapping *module_mapping)
{
    /* A mapping that starts before the image maps the file as data. */
    if (!range_contains((Range){file_range.start & -(uint64_t)MIN_PAGE_SIZE, file_range.end},
                        mapping->file_offset))
        return false;
    const Range mapped = range_from_size(mapping->file_offset, range_get_size(mapping->memory));
    vec_each (segment, &image->segments) {
        const Range stored =
            range_from_size(file_range.start + segment->file_offset, segment->bytes.size);
        const Range shared = range_intersect(stored, mapped);
        if (segment->type != PT_LOAD || !(segment->flags & PF_X) || range_is_empty(shared))
            continue;
        const uint64_t offset_to_address = mapping->memory.start - mapping->file_offset;
        module_mapping->memory =
            range_from_size(shared.start + offset_to_address, range_get_size(shared));
        module_mapping->bias = stored.start + offset_to_address - segment->memory.start;
        return true;
    }
    return false;
}

/* The outer file's build ID does not cover an appended image, so the image's own is checked. */
static bool has_matching_build_id(Target *target, const Image *image, uint64_t bias)
{
    const Section *note = image_find_section(image, ".note.gnu.build-id");
    return note &&
           target_compare_memory(target, note->memory.start + bias, note->bytes) == MEMORY_EQUALS;
}

static void add_image(Modules *modules, const Image *outer, Range file_range,
                      const Mappings *mappings)
{
    AUTO_FREE char *name = mem_printf("%s(@%#" PRIx64 ")", outer->path, file_range.start);
    AUTO_FREE char *error = nullptr;
    SearchOptions search = modules->search;
    search.debug_file = nullptr;
    Binary *binary = inputs_open_slice(modules->inputs, name, image_get_file_buffer(outer)->path,
                                       file_range, &search, &error);
    Module module = {.kind = MODULE_LIBRARY,
                     .state = LOOKUP_FOUND,
                     .is_unverified = true,
                     .is_appended = true,
                     .binary = binary};
    const size_t previous_count = modules->mappings.count;
    vec_each (mapping, mappings) {
        ModuleMapping module_mapping = {.module_index = modules->list.count, .is_code_only = true};
        if (!binary ||
            !compute_module_mapping(*mapping, binary->image, file_range, &module_mapping))
            continue;
        vec_push(&modules->mappings, module_mapping);
        module.is_unverified &=
            !has_matching_build_id(modules->target, binary->image, module_mapping.bias);
    }
    if (modules->mappings.count == previous_count) {
        binary_close(binary);
        return;
    }
    module.path = arena_strdup(&modules->arena, name);
    module.member_offsets = member_offsets_append(
        spool_get_member_offsets(image_get_file_buffer(outer)->path), outer->path);
    vec_push(&modules->list, module);
}

static void add_module_images(Modules *modules, size_t index, const Mappings *mappings)
{
    const Binary *outer = modules->list.items[index].binary;
    if (!outer) {
        /* Attribute the code to the outer module, whose file is missing. */
        vec_each (mapping, mappings)
            vec_push(&modules->mappings,
                     {(*mapping)->memory, (*mapping)->memory.start - (*mapping)->file_offset, index,
                      .is_code_only = true});
        return;
    }
    /* V8 maps its built-in functions a second time, within reach of its generated code. */
    vec_each (mapping, mappings) {
        ModuleMapping alias = {.module_index = index, .is_code_only = true};
        if (compute_module_mapping(*mapping, outer->image, (Range){0, outer->image->file_size},
                                   &alias))
            vec_push(&modules->mappings, alias);
    }
    Ranges images = {};
    appended_find_images(image_get_file_buffer(outer->image), image_get_file_bytes(outer->image),
                         &images);
    for (size_t i = 0; i < images.count && i < MAX_IMAGES; i++)
        add_image(modules, outer->image, images.items[i], mappings);
    vec_free(&images);
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp((*(const FileMapping *const *)a)->path, (*(const FileMapping *const *)b)->path);
}

void modules_add_appended_images(Modules *modules)
{
    Mappings unassigned = {};
    vec_sort_by(&modules->mappings, memory.start);
    vec_each (mapping, &modules->target->mappings)
        /* Without a segment, a mapping of the file's start is more likely to be data. */
        if ((mapping->file_offset || target_find_segment(modules->target, mapping->memory.start)) &&
            modules_find_foreign_code(modules, mapping->memory.start))
            vec_push(&unassigned, mapping);
    if (unassigned.count > 1)
        qsort((void *)unassigned.items, unassigned.count, sizeof *unassigned.items, compare_paths);

    const size_t file_count = modules->list.count;
    for (size_t i = 0, end = 0; i < unassigned.count; i = end) {
        while (end < unassigned.count &&
               compare_paths(&unassigned.items[i], &unassigned.items[end]) == 0)
            end++;
        const Mappings file_mappings = {.items = unassigned.items + i, .count = end - i};
        for (size_t index = 0; index < file_count; index++) {
            const char *path = modules->list.items[index].mapped_path;
            if (path && strcmp(path, unassigned.items[i]->path) == 0) {
                add_module_images(modules, index, &file_mappings);
                break;
            }
        }
    }
    vec_free(&unassigned);
}
