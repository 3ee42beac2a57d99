#pragma once

#include "findings/options.h"

/* Applies the first source mapping whose directory contains `path`. The caller frees the result. */
[[nodiscard]] char *source_apply_map(const LintOptions *options, const char *path);

/* Counts the lines of `path` after the source map is applied. UINT32_MAX if it is unreadable. */
uint32_t source_count_lines(const LintOptions *options, const char *path);
