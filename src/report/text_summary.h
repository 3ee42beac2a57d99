#pragma once

#include "text_common.h"

/* Writes the low-coverage notices, and with `style.with_all_notices` all others too. */
void text_write_notices(FILE *out, const Report *report, TextStyle style);
