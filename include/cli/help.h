/* The output of --help, --version, --list-rules and --explain. */
#pragma once

#include "cli/options.h"

#include <stdio.h>

/* For any action but ACTION_LINT. */
void write_info_action(FILE *out, const Options *options, bool color);
