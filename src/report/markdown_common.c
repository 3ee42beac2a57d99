#include "markdown_common.h"

#include "text_common.h"

FILE *memory_stream_open(MemoryStream *buffer)
{
    buffer->stream = open_memstream(&buffer->text, &buffer->size);
    if (!buffer->stream)
        mem_exit_out_of_memory();
    return buffer->stream;
}

void memory_stream_close(MemoryStream *buffer)
{
    if (fclose(buffer->stream) != 0)
        mem_exit_out_of_memory();
}

/* Indented, since a name could close a fence. */
void markdown_write_block(FILE *out, MemoryStream *buffer)
{
    memory_stream_close(buffer);
    char *rest = buffer->text;
    for (const char *line; (line = strsep(&rest, "\n"));)
        fprintf(out, "%s%s\n", *line ? "    " : "", line);
    free(buffer->text);
}

void markdown_write_cell(FILE *out, const char *name)
{
    MemoryStream buffer;
    text_write_abridged(memory_stream_open(&buffer), *name ? name : " ");
    memory_stream_close(&buffer);
    fputc('`', out);
    for (const char *cursor = buffer.text; *cursor; cursor++) {
        /* A span has no escape for a backtick, and parsers differ on a backslash before "\|". */
        if (*cursor == '`' || (*cursor == '\\' && cursor[1] == '|'))
            fprintf(out, "\\x%02x", *cursor);
        else
            fprintf(out, "%s%c", *cursor == '|' ? "\\" : "", *cursor);
    }
    fputc('`', out);
    free(buffer.text);
}

void markdown_write_escaped(FILE *out, const char *text)
{
    for (; *text; text++)
        fprintf(out, "%s%c", strchr("\\`*_~[]<>&|$", *text) ? "\\" : "", *text);
}
