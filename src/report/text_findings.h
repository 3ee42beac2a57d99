/* The findings of a report as text, cause by cause. */
#pragma once

#include "text_common.h"

/* Returns the ranked causes that `style` shows. */
[[nodiscard]] Causes text_select_causes(const Report *report, TextStyle style);
/* Such as "796 errors in 1.2 MiB of code from NASM, in 2 files". */
void text_write_cause_totals(FILE *out, const Cause *cause);
/* Writes the cause's first few findings, or all with `style.all`, and an empty line. */
void text_write_cause_findings(FILE *out, const Cause *cause, TextStyle style);
/* The same, after a heading if the cause has several findings. */
void text_write_cause(FILE *out, const Cause *cause, TextStyle style);
