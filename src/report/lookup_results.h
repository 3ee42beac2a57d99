/* The results of --at, in text and in JSON. */
#pragma once

#include "gate/result.h"
#include "io/json_writer.h"
#include "report/text.h"

void text_write_lookup_results(FILE *out, const CheckedFile *file, TextStyle style);

/* Items of the array "at". */
void json_write_lookup_results(JsonWriter *json, const CheckedFile *file);
