/* Writes the reports of a run to stdout or -o, to each --report file, and to stderr. */
#pragma once

#include "cli/options.h"

/*
 * Returns whether `path`, the value of `option`, is null, or is writable and names no file that
 * could be an input. Prints errors to stderr.
 */
[[nodiscard]] bool reports_check_path(const char *option, const char *path);
/* Applies reports_check_path to every output option. */
[[nodiscard]] bool reports_check_paths(const Options *options);

/* Writes every report, even after a failure. Returns false if any write failed. */
[[nodiscard]] bool reports_write(const Options *options, const Report *report, ExitStatus status);

bool is_color_enabled(const Options *options, FILE *out);
