/* The frames of one stack, as text. */
#pragma once

#include "core.h"

/* Shared by all stacks of a core, so that a remark about a module is printed once. */
typedef struct {
    FILE *out;
    const CheckedCore *core;
    TextStyle style;
    /* Per module, plus one for NO_MODULE: a bit per MissingInfo already printed. */
    unsigned *reported_masks;
} FrameWriter;

FrameWriter frame_writer_new(FILE *out, const CheckedCore *core, TextStyle style);
void frame_writer_free(FrameWriter *writer);

/* Without --all, writes only both ends of a long stack and its key frames. Returns the number of
 * frames written. */
size_t put_frames(const FrameWriter *writer, const Stack *stack);
