/* The report on a core dump. */
#pragma once

#include "io/json_writer.h"
#include "text_common.h"

/* Writes the signal, the stacks, the findings that affect their frames, and a line per module; once
 * for cores with the same stack. */
void text_write_cores(FILE *out, const Report *report, TextStyle style);

/* One item of the array "cores". */
void json_write_core(JsonWriter *json, const CheckedCore *core);
