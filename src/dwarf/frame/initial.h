/* A CIE's instructions are run once, however many FDEs share them. */
#pragma once

#include "dwarf/frame.h"

/* Sets `cie->initial`, which is released with free(). On error, fails `instructions` instead. */
void cfi_read_initial(Cie *cie, Cursor *instructions);
