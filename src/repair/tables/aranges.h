/* Rebuilds .debug_aranges from the address ranges of the units. */
#pragma once

#include "repair/tables.h"

/* Appends the new section to an empty `output`. Returns false, and appends nothing, if the existing
 * section is correct, or if the units do not determine a correct one. */
bool aranges_rebuild(const Model *model, ByteBuffer *output);
