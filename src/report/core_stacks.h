#pragma once

#include "core.h"

/* The thread that got the signal first, and threads with the same stack once. */
void text_write_stacks(FILE *out, const CheckedCore *core, TextStyle style);
