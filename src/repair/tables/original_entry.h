/* Reads the parts of existing CIEs and FDEs that a copy at another address must adjust. */
#pragma once

#include "dwarf/frame.h"

typedef struct {
    Bytes initial_instructions;
    bool has_memory_tags;      /* augmentation 'G' */
    const char *error_message; /* why its entries cannot be moved, or nullptr */
} CieDetails;

/* `is_position_independent`: an absolute pointer in .eh_frame has a dynamic relocation. */
CieDetails cie_read_details(const Cie *cie, bool is_position_independent);

typedef struct {
    Bytes prefix; /* the instructions before the next DW_CFA_set_loc, or all that remain */
    bool has_location;
    uint64_t location;        /* the operand of that DW_CFA_set_loc */
    bool has_encoded_address; /* an expression in `prefix` has DW_OP_GNU_encoded_addr */
} InstructionRun;

/* `instructions` lies in the section of `cie`, and is advanced past the run. */
InstructionRun cfi_read_instruction_run(const Cie *cie, Bytes *instructions);
