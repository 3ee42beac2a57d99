/* The steps of unwind_load, in their order. */
#pragma once

#include "model/unwind_tables.h"

void unwind_read_tables(Unwind *unwind);
void unwind_read_extab(Unwind *unwind);
void unwind_index_fdes(Unwind *unwind);
void unwind_read_sframes(Unwind *unwind);
void unwind_find_personalities(Unwind *unwind);

/* Wraps `bytes` of `image`, loaded at `address`, for the table readers. */
FrameSection unwind_make_section(const Image *image, const char *name, Bytes bytes,
                                 uint64_t address);

/* For unwind_find_personalities. The functions below require these relocations. */
void unwind_read_relocations(Unwind *unwind);
/* The routine's address; 0 if it is in another file, or not known. */
uint64_t unwind_get_personality_address(const Unwind *unwind, const Cie *cie);
/* Checks a C++ catch type. The context argument is the Unwind. */
LsdaTypeCheck unwind_check_type;
/* The same for the types in .ARM.extab. */
LsdaTypeCheck unwind_check_target2_type;
