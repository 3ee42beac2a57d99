/* --by-unit: the metrics of each unit, worst first. */
#pragma once

#include "io/json_writer.h"
#include "report/text.h"

/* The table, and then the functions with code on line 0, which must be described. */
void text_write_units(FILE *out, const CheckedFile *checked, TextStyle style);
/* The key `units`. With `with_functions`, all functions must be described. */
void json_write_units(JsonWriter *json, const FileReport *file, bool with_functions);
