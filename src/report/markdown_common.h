/*
 * Text from a binary enters Markdown only as code, where nothing is a link, a tag, a mention or an
 * emoji. Each construct ends with its line, so that a page can be cut after any line.
 */
#pragma once

#include <stdio.h>

/* An open_memstream buffer. It must not be moved while it is open. */
typedef struct {
    FILE *stream;
    char *text;
    size_t size;
} MemoryStream;

/* Returns the stream to write to. */
FILE *memory_stream_open(MemoryStream *buffer);
/* After this `text` and `size` hold all that was written. The caller frees `text`. */
void memory_stream_close(MemoryStream *buffer);

/* Writes the text in `buffer` as a code block, and closes and frees `buffer`. */
void markdown_write_block(FILE *out, MemoryStream *buffer);
/* Writes `name`, which may contain any bytes, as a code span in a table cell. */
void markdown_write_cell(FILE *out, const char *name);
/* Writes trusted `text` with its Markdown metacharacters escaped. */
void markdown_write_escaped(FILE *out, const char *text);
