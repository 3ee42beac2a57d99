/* Symbol demangling. */
#pragma once

#include <stddef.h>

/*
 * Returns the malloc'ed demangled form of a C++, Rust or D symbol, or a copy of any other name. A
 * name that exceeds the time or size limit is truncated to a prefix followed by "...".
 */
[[nodiscard]] char *demangle_symbol(const char *symbol);

/* Truncates `name` in place to `max_length` bytes, including a final "...", if it is longer. */
void truncate_name(char *name, size_t max_length);
