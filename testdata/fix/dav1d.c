/* Decodes the 8-bit AV1 stream in `input_path`, a sequence of OBUs. */
#include "workload.h"
#include <dav1d/dav1d.h>
#include <stdio.h>

constexpr size_t MAX_INPUT_SIZE = 1 << 16;

/* The first dav1d_open fills tables in C, which would take millions of steps. */
[[gnu::constructor]] static void initialize_tables(void)
{
    Dav1dSettings settings;
    dav1d_default_settings(&settings);
    settings.n_threads = 1;
    Dav1dContext *decoder;
    dav1d_open(&decoder, &settings);
    dav1d_close(&decoder);
}

uint64_t run_workload(const char *input_path)
{
    Dav1dSettings settings;
    dav1d_default_settings(&settings);
    settings.n_threads = 1;
    Dav1dContext *decoder;
    dav1d_open(&decoder, &settings);
    Dav1dData data;
    uint8_t *buffer = dav1d_data_create(&data, MAX_INPUT_SIZE);
    FILE *file = fopen(input_path, "rb");
    data.sz = fread(buffer, 1, MAX_INPUT_SIZE, file);
    fclose(file);
    dav1d_send_data(decoder, &data);
    uint64_t checksum = 0;
    for (Dav1dPicture picture = {}; dav1d_get_picture(decoder, &picture) == 0; dav1d_picture_unref(&picture))
        for (int row = 0; row < picture.p.h; row++)
            checksum = update_checksum(checksum, (uint8_t *)picture.data[0] + row * picture.stride[0], picture.p.w);
    dav1d_close(&decoder);
    return checksum;
}
