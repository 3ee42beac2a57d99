/* Encodes three frames of a moving pattern with the preset "medium". */
#include "workload.h"
#include <x264.h>

constexpr int SIZE = 32;
constexpr int FRAME_COUNT = 3;

uint64_t run_workload(const char *)
{
    x264_param_t parameters;
    x264_param_default_preset(&parameters, "medium", nullptr);
    parameters.i_width = parameters.i_height = SIZE;
    parameters.i_threads = 1;
    parameters.i_log_level = X264_LOG_NONE;
    x264_t *encoder = x264_encoder_open(&parameters);
    x264_picture_t input, output;
    x264_picture_alloc(&input, X264_CSP_I420, SIZE, SIZE);
    uint64_t checksum = 0;
    for (int frame = 0; frame < FRAME_COUNT || x264_encoder_delayed_frames(encoder); frame++) {
        for (int plane = 0; plane < 3; plane++)
            for (int i = 0; i < SIZE * SIZE / (plane ? 4 : 1); i++)
                input.img.plane[plane][i] = (i % SIZE + frame) * (i / SIZE + 3) / 3;
        input.i_pts = frame;
        x264_nal_t *units;
        int unit_count;
        int size = x264_encoder_encode(encoder, &units, &unit_count, frame < FRAME_COUNT ? &input : nullptr, &output);
        if (size > 0)
            checksum = update_checksum(checksum, units->p_payload, size);
    }
    x264_encoder_close(encoder);
    return checksum;
}
