/* The input format of flame graph tools. */
#pragma once

#include "gate/result.h"

#include <stdio.h>

/* Writes a line for each distinct stack of the profiles and cores, sorted by frame names. */
void write_folded(FILE *out, const Report *report);
