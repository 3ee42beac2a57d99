#include "origin.h"

FileBuffer *origin_open_buffer(const Input *input, Bytes *bytes, char **error)
{
    const struct InputOrigin *origin = input->origin;
    const uint64_t size = origin->is_slice ? input->size : WHOLE_FILE;
    return file_buffer_open_part(origin->file_path, origin->offset, size, bytes, error);
}

Image *origin_open_image(const Input *input, char **error)
{
    Bytes bytes;
    FileBuffer *buffer = origin_open_buffer(input, &bytes, error);
    return buffer ? image_open_part(input->path, buffer, bytes, error) : nullptr;
}

void input_deinit(Input *input)
{
    if (input->origin)
        free(input->origin->file_path);
    free(input->origin);
    free(input->path);
    free(input->error);
    vec_each (path, &input->loaded_by)
        free(*path);
    vec_free(&input->loaded_by);
}
