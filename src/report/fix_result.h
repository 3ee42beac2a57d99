/* What --fix did to one file. */
#pragma once

#include "io/json_writer.h"
#include "report/text.h"

/* These write nothing unless `file->fix_result` is set. */
void text_write_fix_result(FILE *out, const CheckedFile *file, TextStyle style);
void json_write_fix_result(JsonWriter *json, const CheckedFile *file);
