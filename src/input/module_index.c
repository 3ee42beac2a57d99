/* Indexes the input files as candidates for the modules of a core or a profile. */
#include "origin.h"

static char *make_module_key(ModuleKeyKind key_kind, const char *value)
{
    static const char *const prefixes[] = {[MODULE_KEY_BUILD_ID] = "module with id ",
                                           [MODULE_KEY_NAME] = "module named "};
    return mem_printf("%s%s", prefixes[key_kind], value);
}

static void index_module(InputFileIndex *file_index, ModuleKeyKind key_kind, const char *value,
                         const char *file)
{
    AUTO_FREE char *key = make_module_key(key_kind, value);
    file_index_add(file_index, key, file);
}

void inputs_index_modules(const InputList *inputs)
{
    bool has_recording = false;
    vec_each (input, inputs)
        has_recording |= input->kind == INPUT_CORE || input->kind == INPUT_PROFILE;
    if (!has_recording)
        return;
    vec_each (input, inputs) {
        if (input->kind != INPUT_BINARY || input->origin->is_slice)
            continue;
        AUTO_FREE char *error = nullptr;
        Image *image = origin_open_image(input, &error);
        if (!image)
            continue;
        const char *file = input->origin->file_path;
        AUTO_FREE char *id = build_id_format(image->build_id);
        index_module(inputs->file_index, MODULE_KEY_BUILD_ID, id, file);
        index_module(inputs->file_index, MODULE_KEY_NAME, path_get_basename(file), file);
        image_close(image);
    }
}

const char *inputs_find_module(const InputList *inputs, ModuleKeyKind key_kind, const char *value,
                               size_t match_index)
{
    AUTO_FREE char *key =
        make_module_key(key_kind, key_kind == MODULE_KEY_NAME ? path_get_basename(value) : value);
    return file_index_find(inputs->file_index, key, match_index);
}

Binary *inputs_open_slice(const InputList *inputs, const char *name, const char *file, Range slice,
                          const SearchOptions *search, char **error)
{
    Bytes bytes;
    FileBuffer *buffer =
        file_buffer_open_part(file, slice.start, range_get_size(slice), &bytes, error);
    Image *image = buffer ? image_open_part(name, buffer, bytes, error) : nullptr;
    return binary_create_from_image(image, search, inputs->file_index, error);
}

const char *input_get_file_path(const Input *input)
{
    return input->origin->file_path;
}

const InputList *input_get_list(const Input *input)
{
    return input->origin->inputs;
}
