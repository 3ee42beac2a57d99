#pragma once

#include "report/text.h"

/* What --compare found, as tables. Writes nothing unless the run has a comparison. */
void markdown_write_comparison(FILE *out, const Report *report, TextStyle style);
