/* Reads dwlint.ini, which contains command-line options and exceptions. */
#pragma once

#include "cli/settings.h"

/* Applies the file options->config_path. Prints errors, with their line numbers, to stderr. */
[[nodiscard]] bool config_read(Options *options, OptionSource source);
