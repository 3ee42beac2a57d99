/* Encodes rows as call frame instructions (DWARF 5, 6.4.2). */
#pragma once

#include "dwarf/cfi.h"
#include "repair/tables.h"

/* With these factors in the CIE, every address and offset has an encoding. */
constexpr int ENCODER_CODE_ALIGNMENT = 1;
constexpr int ENCODER_DATA_ALIGNMENT = -1;

typedef struct {
    const Image *image;
    ByteBuffer *output;
    CfiRow row;        /* the result of the instructions so far */
    uint64_t location; /* likewise */
} RowEncoder;

/* Sets `row` to the rules at a function's entry, which are those of the encoder's CIE. */
void row_init_entry(CfiRow *row, const Abi *abi);
void row_set_rule(CfiRow *row, unsigned column, CfiRule rule);
/* Compares everything but the address ranges. */
bool rows_are_equal(const CfiRow *a, const CfiRow *b);

/* Appends the initial instructions of the encoder's CIE. */
void encode_initial_instructions(const Image *image, ByteBuffer *output);

/* Appends the instructions of an FDE whose return address is undefined. */
void encode_outermost_row(const Image *image, ByteBuffer *output);

/* Starts the instructions of an FDE whose initial location is `address`. */
void row_encoder_start(RowEncoder *encoder, const Image *image, uint64_t address,
                       ByteBuffer *output);
/* Rows must be added in address order. `row->ra_state` must not be CFI_RA_SIGNED_WITH_PC. */
void row_encoder_add(RowEncoder *encoder, uint64_t address, const CfiRow *row);
