/* Encodes .eh_frame, .eh_frame_hdr and .debug_frame from carried-over and derived FDEs. */
#pragma once

#include "derived_entry.h"

/* A DW_EH_PE_pcrel | DW_EH_PE_sdata4 field, which is written once the load address is known. */
typedef struct {
    uint64_t offset, target;
} PointerFixup;

typedef struct {
    ByteBuffer bytes;
    VEC(PointerFixup) fixups;
    VEC(PointerFixup) fdes;    /* the offset and the initial location of each FDE, by the latter */
    const char *error_message; /* why an entry cannot be carried over, or nullptr */
} EncodedFrames;

/*
 * Fills a zeroed `frames` with `entries`, which are by start, and with the live FDEs of `kind` that
 * they do not replace.
 */
void frames_encode(EncodedFrames *frames, const Model *model, FrameKind kind,
                   const DerivedEntries *entries);
void frames_deinit(EncodedFrames *frames);

/* These two append to an empty `output`, and return nullptr or an error message. */
const char *frames_relocate(const EncodedFrames *frames, const Image *image, uint64_t address,
                            ByteBuffer *output);
const char *frames_encode_header(const EncodedFrames *frames, const Image *image,
                                 TableAddresses addresses, ByteBuffer *output);
uint64_t frames_get_header_size(const EncodedFrames *frames);
