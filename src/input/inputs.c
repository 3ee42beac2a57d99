/* Pairs the inputs with the debug files among them, and opens them. */
#include "elf/spool.h"
#include "file_set.h"
#include "origin.h"

#include <inttypes.h>

Image *input_open_image(const Input *input, char **error)
{
    return origin_open_image(input, error);
}

Binary *input_open(const Input *input, const SearchOptions *search, char **error)
{
    if (input->kind == INPUT_REJECTED) {
        *error = mem_strdup(input->error);
        return nullptr;
    }
    SearchOptions input_search = *search;
    if (input->origin->ignores_debug_file_option)
        input_search.debug_file = nullptr;
    return binary_create_from_image(origin_open_image(input, error), &input_search,
                                    input->origin->inputs->file_index, error);
}

Binary *input_open_replacement(const Input *input, Bytes contents, const SearchOptions *search,
                               char **error)
{
    FileBuffer *buffer = file_buffer_copy_bytes(contents);
    /* Debug files are searched relative to this path, and never in this file. */
    buffer->path = mem_strdup(input->origin->file_path);
    buffer->id = input->origin->id;
    return binary_create_from_image(image_open_part(input->path, buffer, buffer->bytes, error),
                                    search, input->origin->inputs->file_index, error);
}

char *input_read_ir(const Input *input, IrModule *module)
{
    *module = (IrModule){};
    char *error = nullptr;
    Bytes bytes;
    FileBuffer *buffer = origin_open_buffer(input, &bytes, &error);
    if (buffer)
        error = ir_module_read(module, input->origin->inputs->llvm, bytes);
    file_buffer_close(buffer);
    return error;
}

bool input_list_has_image(const Input *input, const Image *image)
{
    return file_set_has(input->origin->inputs->file_set, image_get_file_buffer(image)->id);
}

static bool is_debug_file(const Input *input)
{
    return input->origin && input->origin->is_debug_file;
}

/* Debug files that share a name are indexed by CRC, so it is computed once and not once per binary.
 */
static void index_by_debuglink(const InputList *inputs)
{
    InputFileIndex names = {};
    vec_each (input, inputs)
        if (is_debug_file(input))
            file_index_add(&names, path_get_basename(input->origin->file_path),
                           input->origin->file_path);
    file_index_sort(&names);
    vec_each (input, inputs) {
        if (!is_debug_file(input))
            continue;
        const char *name = path_get_basename(input->origin->file_path);
        AUTO_FREE char *error = nullptr;
        Image *image =
            file_index_find(&names, name, 1) ? origin_open_image(input, &error) : nullptr;
        AUTO_FREE char *key =
            image ? debug_link_make_key(name, debug_file_compute_crc(image)) : nullptr;
        file_index_add(inputs->file_index, key ? key : name, input->origin->file_path);
        image_close(image);
    }
    file_index_deinit(&names);
}

/* The set of files that will be read as the debug or dwz file of an input. */
static void *find_referenced_debug_files(const InputList *inputs, const SearchOptions *search)
{
    SearchOptions offline_search = *search;
    offline_search.debuginfod = false;
    void *referenced_files = nullptr;
    vec_each (input, inputs) {
        if (!input->origin || !input->origin->may_have_debug_files)
            continue;
        AUTO_FREE char *error = nullptr;
        Binary *binary = input_open(input, &offline_search, &error);
        if (!binary)
            continue;
        vec_each (id, &binary->store->found_files)
            file_set_add(&referenced_files, *id);
        binary_close(binary);
    }
    return referenced_files;
}

static void pair_debug_files(InputList *inputs, const SearchOptions *search)
{
    index_by_debuglink(inputs);
    file_index_sort(inputs->file_index);
    if (inputs->file_index->entries.count == 0)
        return;

    void *referenced_files = find_referenced_debug_files(inputs, search);
    size_t retained_count = 0;
    vec_each (input, inputs) {
        if (is_debug_file(input) && !input->origin->is_explicit &&
            file_set_has(referenced_files, input->origin->id))
            input_deinit(input);
        else
            inputs->items[retained_count++] = *input;
    }
    inputs->count = retained_count;
    file_set_free(referenced_files);
}

static bool has_same_build_id(const Input *input, const char *path)
{
    AUTO_FREE char *error = nullptr;
    Image *image = origin_open_image(input, &error);
    Image *other = image ? image_open(path, &error) : nullptr;
    const bool matches =
        other && other->build_id.size > 0 && build_id_equals(image->build_id, other->build_id);
    image_close(image);
    image_close(other);
    return matches;
}

/* --debug-file applies to the appended image with the same build id, or else to the enclosing file.
 */
static void assign_explicit_debug_file(const InputList *inputs, const char *debug_file)
{
    const Input *outer = nullptr;
    vec_each (input, inputs) {
        if (input->is_dependency)
            continue;
        if (!input->is_appended)
            outer = input;
        else if (outer && has_same_build_id(input, debug_file))
            outer->origin->ignores_debug_file_option = !has_same_build_id(outer, debug_file);
        else
            input->origin->ignores_debug_file_option = true;
    }
}

void inputs_collect(InputList *inputs, const char *const *paths, size_t path_count,
                    const SearchOptions *search)
{
    spool_retain();
    inputs->file_index = mem_alloc(1, sizeof(InputFileIndex));
    inputs_scan_paths(inputs, paths, path_count, search);
    if (search->debug_file)
        assign_explicit_debug_file(inputs, search->debug_file);
    inputs_index_modules(inputs);
    pair_debug_files(inputs, search);
}

void inputs_add_process(InputList *inputs, uint32_t pid)
{
    struct InputOrigin *origin = mem_alloc(1, sizeof *origin);
    *origin = (struct InputOrigin){
        .file_path = mem_printf("/proc/%" PRIu32, pid), .is_explicit = true, .inputs = inputs};
    vec_push(inputs, {INPUT_CORE, mem_strdup(origin->file_path), .pid = pid, .origin = origin});
}

void inputs_free(InputList *inputs)
{
    vec_each (input, inputs)
        input_deinit(input);
    vec_free(inputs);
    if (inputs->file_index) {
        file_index_deinit(inputs->file_index);
        spool_release();
    }
    free(inputs->file_index);
    file_set_free(inputs->file_set);
    ir_library_free(inputs->llvm);
    *inputs = (InputList){};
}
