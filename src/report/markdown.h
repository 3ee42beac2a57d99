/* The report for a job summary or a comment on a pull request. */
#pragma once

#include "gate/gate.h"
#include "report/text.h"

/* The findings must be described as for write_text. */
void write_markdown(FILE *out, const Report *report, TextStyle style, ExitStatus status);
