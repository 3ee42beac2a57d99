/* The inputs that a rewrite would break, or whose unwinder it cannot reach. */
#pragma once

#include "input/inputs.h"

/* These return a malloc'ed reason to refuse the input, or nullptr. */

/* For an input that is not a linked ELF file of its own. */
[[nodiscard]] char *refusal_check_input(const Input *input, const Binary *binary);
/* For a kernel, firmware or signed file, at the canonical `path`. */
[[nodiscard]] char *refusal_check_contents(const Image *image, const char *path);
/* For a canonical `path` that is neither one of `input_paths` nor in one of these directories. */
[[nodiscard]] char *refusal_check_symlink(const char *path, const char *const *input_paths,
                                          size_t input_path_count);
