#include "columns.h"

#include "base/memory.h"

#include <string.h>

#define CONTINUATION_INDENT "      "

static bool is_utf8_continuation(char byte)
{
    return (byte & 0xc0) == 0x80;
}

/* GitHub's runner interprets a line that starts with "::" as a workflow command. */
static bool is_break_point(const char *cursor)
{
    return cursor[0] == ' ' && cursor[1] > ' ' && cursor[1] != ':' && !(cursor[1] & 0x80);
}

/* Returns the newline or space that ends the line `text`, which starts at `column`. */
static const char *find_line_end(const char *text, size_t column)
{
    const char *space = nullptr, *cursor = text, *first_word = text + strspn(text, " ");
    for (bool is_in_escape = false; *cursor && *cursor != '\n'; cursor++) {
        if (cursor > first_word && is_break_point(cursor) && (column <= TEXT_COLUMNS || !space))
            space = cursor;
        is_in_escape |= *cursor == '\033';
        column += !is_in_escape && !is_utf8_continuation(*cursor);
        is_in_escape &= *cursor != 'm';
        if (column > TEXT_COLUMNS && space)
            return space;
    }
    return cursor;
}

void put_wrapped(FILE *out, const char *text)
{
    for (const char *indent = ""; *text;) {
        const char *end = find_line_end(text, strlen(indent));
        fprintf(out, "%s%.*s\n", indent, (int)(end - text), text);
        indent = *end == ' ' ? CONTINUATION_INDENT : "";
        text = end + (*end != '\0');
    }
}

/* Erases the contents of brackets that follow a name: f<int>(char) becomes f<>(). */
static void erase_bracket_contents(char *name, char open, char close)
{
    size_t depth = 0, length = 0;
    for (const char *cursor = name; *cursor; cursor++) {
        const bool is_arrow = cursor > name && cursor[-1] == '-';
        depth -= depth > 0 && *cursor == close && !is_arrow;
        const bool follows_name = length > 0 && !strchr(" :", name[length - 1]);
        const bool opens = *cursor == open && (depth > 0 || follows_name);
        if (depth == 0)
            name[length++] = *cursor;
        depth += opens;
    }
    name[length] = '\0';
}

char *truncate_function_name(const char *name, size_t width)
{
    char *shortened = mem_strdup(name);
    if (strlen(shortened) > width)
        erase_bracket_contents(shortened, '(', ')');
    if (strlen(shortened) > width && !strstr(shortened, "operator<"))
        erase_bracket_contents(shortened, '<', '>');
    const size_t length = strlen(shortened);
    if (length <= width)
        return shortened;
    /* The suffix is the most specific part. */
    const char *tail = shortened + length - (width - strlen("..."));
    while (is_utf8_continuation(*tail))
        tail++;
    AUTO_FREE char *owned = shortened;
    return mem_printf("...%s", tail);
}

const char *get_path_suffix(const char *path, size_t width)
{
    const char *end = path + strlen(path);
    for (const char *slash; (size_t)(end - path) > width && (slash = strchr(path, '/'));)
        path = slash + 1;
    return path;
}
