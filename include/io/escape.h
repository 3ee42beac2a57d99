/* Escapes names from a binary, which are arbitrary bytes, for each output format. */
#pragma once

#include "base/memory.h"

#include <stdio.h>

typedef enum {
    /* Control characters and invalid UTF-8 become \xNN, also in the next three modes. */
    ESCAPE_TERMINAL,
    ESCAPE_XML,
    ESCAPE_GITHUB_MESSAGE,
    ESCAPE_GITHUB_PROPERTY,
    ESCAPE_JSON, /* the contents of a string; invalid UTF-8 becomes U+FFFD */
    ESCAPE_URI,  /* percent-encodes a path */
} EscapeMode;

void write_escaped(FILE *out, EscapeMode mode, const char *text);
/* The caller frees the result. */
[[nodiscard]] char *escape_string(EscapeMode mode, const char *text);

/* Like fprintf, with ESCAPE_TERMINAL applied to the result. Write newlines separately. */
PRINTF(2, 3) void print_escaped(FILE *out, const char *format, ...);

/* Prints one escaped line to stderr, prefixed with the program name. */
PRINTF(1, 2) void print_error(const char *format, ...);
