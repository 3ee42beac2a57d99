/* The report on a profile. */
#pragma once

#include "io/json_writer.h"
#include "text_common.h"

/* Writes the sample counts, the functions in which stacks break, and the findings of modules. */
void text_write_profile(FILE *out, const CheckedProfile *profile, TextStyle style);

/* One item of the array "profiles". */
void json_write_profile(JsonWriter *json, const CheckedProfile *profile);
