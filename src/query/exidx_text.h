/* Formats an .ARM.exidx entry. */
#pragma once

#include "dwarf/exidx.h"

/* Such as "CFA = sp+8, r4 at CFA-8, lr at CFA-4". The caller frees the result. */
[[nodiscard]] char *exidx_format_entry(const ExidxEntry *entry);
