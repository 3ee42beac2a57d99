/* dwlint's own JSON format. */
#pragma once

#include "gate/result.h"

#include <stdio.h>

/* The reported findings must be described, and have their fingerprints. */
void write_json(FILE *out, const Report *report);
