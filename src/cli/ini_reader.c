#include "cli/ini_reader.h"

#include <ctype.h>

#define WHITESPACE " \t\f\v"

typedef struct {
    uint32_t line_number;
    const char *key; /* the last one of this section, or nullptr */
    size_t key_indent;
    IniItemPredicate *starts_item;
    Arena *strings;
    IniItems *items;
} IniReader;

static const char *copy_trimmed(Arena *strings, const char *start, size_t length)
{
    while (length > 0 && strchr(WHITESPACE, start[length - 1]))
        length--;
    while (length > 0 && strchr(WHITESPACE, *start))
        start++, length--;
    if (length >= 2 && strchr("\"'", *start) &&
        memchr(start + 1, *start, length - 1) == start + length - 1)
        start++, length -= 2;
    return arena_printf(strings, "%.*s", (int)length, start);
}

static const char *copy_lowercase(Arena *strings, const char *name)
{
    AUTO_FREE char *copy = mem_strdup(name);
    for (char *position = copy; *position; position++)
        *position = (char)tolower((unsigned char)*position);
    return arena_strdup(strings, copy);
}

/* A comment starts after whitespace. "#123" is not a comment, since reasons cite bug numbers. */
static size_t get_length_without_comment(const char *value)
{
    size_t length = 0;
    for (; value[length]; length++) {
        const char *next = value + length + 1;
        const bool is_comment = *next == ';' || (*next == '#' && (next[1] < '0' || next[1] > '9'));
        if (strchr(WHITESPACE, value[length]) && is_comment)
            break;
    }
    return length;
}

/* Returns the index of the first of `delimiters`, or SIZE_MAX if none precedes the end or a " ;".
 */
static size_t find_delimiter(const char *line, const char *delimiters)
{
    for (size_t length = 0; line[length]; length++) {
        if (strchr(delimiters, line[length]))
            return length;
        if (strchr(WHITESPACE, line[length]) && line[length + 1] == ';')
            break;
    }
    return SIZE_MAX;
}

static void add_value(IniReader *reader, const char *value, bool is_continuation)
{
    vec_push(reader->items,
             {reader->line_number, reader->key,
              copy_trimmed(reader->strings, value, get_length_without_comment(value)),
              is_continuation});
}

static bool read_section_header(IniReader *reader, const char *after_bracket)
{
    const size_t length = find_delimiter(after_bracket, "]");
    if (length == SIZE_MAX)
        return false;
    const char *section_name = copy_trimmed(reader->strings, after_bracket, length);
    reader->key = nullptr;
    vec_push(reader->items,
             {.line = reader->line_number, .value = copy_lowercase(reader->strings, section_name)});
    return true;
}

static bool read_key(IniReader *reader, const char *line)
{
    const size_t length = find_delimiter(line, "=:");
    if (length == SIZE_MAX)
        return false;
    reader->key = copy_lowercase(reader->strings, copy_trimmed(reader->strings, line, length));
    add_value(reader, line + length + 1, false);
    return true;
}

static bool read_line(IniReader *reader, const char *line)
{
    const size_t indent = strspn(line, WHITESPACE);
    line += indent;
    if (!*line || *line == ';' || *line == '#')
        return true;
    if (reader->key && indent > reader->key_indent && !reader->starts_item(reader->key, line)) {
        add_value(reader, line, true);
        return true;
    }
    reader->key_indent = indent;
    return *line == '[' ? read_section_header(reader, line + 1) : read_key(reader, line);
}

/* Terminates the first line of *remaining at LF, CRLF or CR, and advances *remaining past it. */
static const char *split_next_line(char **remaining)
{
    char *line = *remaining;
    char *end = line + strcspn(line, "\r\n");
    *remaining = end + (strncmp(end, "\r\n", 2) == 0 ? 2 : *end != '\0');
    *end = '\0';
    return line;
}

/* U+00A0 is common in text pasted from a web page. */
static void replace_no_break_spaces(char *text)
{
    for (const char *in = text; (*text = *in); text++, in++) {
        if (strncmp(in, "\xc2\xa0", 2) == 0) {
            *text = ' ';
            in++;
        }
    }
}

uint32_t ini_read_items(char *text, IniItemPredicate *starts_item, Arena *strings, IniItems *items)
{
    replace_no_break_spaces(text);
    IniReader reader = {.starts_item = starts_item, .strings = strings, .items = items};
    for (reader.line_number = 1; *text; reader.line_number++)
        if (!read_line(&reader, split_next_line(&text)))
            return reader.line_number;
    return 0;
}
