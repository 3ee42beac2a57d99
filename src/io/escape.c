#include "io/escape.h"

#include <stdint.h>
#include <string.h>

typedef struct {
    uint32_t code_point;
    size_t length;
    bool is_valid;
} Utf8Char;

static Utf8Char decode_utf8(const uint8_t *bytes)
{
    const Utf8Char invalid = {bytes[0], 1, false};
    if (bytes[0] < 0x80)
        return (Utf8Char){bytes[0], 1, true};
    if (bytes[0] < 0xc2 || bytes[0] > 0xf4)
        return invalid;

    const size_t length = bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    uint32_t code_point = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return invalid;
        code_point = code_point << 6 | (bytes[i] & 0x3fU);
    }
    const bool is_overlong =
        (length == 3 && code_point < 0x800) || (length == 4 && code_point < 0x10000);
    const bool is_surrogate = code_point >= 0xd800 && code_point < 0xe000;
    return is_overlong || is_surrogate || code_point > 0x10ffff
               ? invalid
               : (Utf8Char){code_point, length, true};
}

/* C0 and C1 controls, line separators, bidi controls, and the two code points that XML forbids. */
static bool is_control(uint32_t code_point)
{
    return code_point < 0x20 || (code_point >= 0x7f && code_point < 0xa0) ||
           (code_point >= 0x2028 && code_point <= 0x202e) ||
           (code_point >= 0x2066 && code_point <= 0x2069) || code_point == 0xfffe ||
           code_point == 0xffff;
}

/* Returns null if the printable character at `position` needs no escaping in `mode`. */
static const char *get_escape_sequence(EscapeMode mode, const char *position)
{
    switch (*position) {
    case '"':
        return mode == ESCAPE_JSON ? "\\\"" : mode == ESCAPE_XML ? "&quot;" : nullptr;
    case '\\':
        return mode == ESCAPE_JSON ? "\\\\" : nullptr;
    case '<':
        return mode == ESCAPE_XML ? "&lt;" : nullptr;
    case '>':
        return mode == ESCAPE_XML ? "&gt;" : nullptr;
    case '&':
        return mode == ESCAPE_XML ? "&amp;" : nullptr;
    case '%':
        return mode == ESCAPE_GITHUB_MESSAGE || mode == ESCAPE_GITHUB_PROPERTY ? "%25" : nullptr;
    case ':':
        return mode == ESCAPE_GITHUB_PROPERTY ? "%3A" : nullptr;
    case ',':
        return mode == ESCAPE_GITHUB_PROPERTY ? "%2C" : nullptr;
    case '#':
        /* GitHub and Azure runners execute ##[command] and ##vso[command] anywhere in a log. */
        if (strncmp(position, "##[", 3) != 0 && strncmp(position, "##vso[", 6) != 0)
            return nullptr;
        return mode == ESCAPE_JSON ? "\\u0023" : mode == ESCAPE_XML ? "&#35;" : "\\x23";
    default:
        return nullptr;
    }
}

static void write_unprintable(FILE *out, EscapeMode mode, Utf8Char character, const char *position)
{
    if (mode == ESCAPE_JSON)
        fprintf(out, "\\u%04x", character.is_valid ? character.code_point : 0xfffd);
    else
        for (size_t i = 0; i < character.length; i++)
            fprintf(out, "\\x%02x", (uint8_t)position[i]);
}

static void write_uri(FILE *out, const char *path)
{
    for (const uint8_t *position = (const uint8_t *)path; *position; position++) {
        const bool is_letter = (*position | 0x20) >= 'a' && (*position | 0x20) <= 'z';
        if (is_letter || strchr("0123456789-._~/", *position))
            fputc(*position, out);
        else
            fprintf(out, "%%%02X", *position);
    }
}

void write_escaped(FILE *out, EscapeMode mode, const char *text)
{
    if (mode == ESCAPE_URI) {
        write_uri(out, text);
        return;
    }
    const char *pending = text;
    for (const char *position = text; *position;) {
        const Utf8Char character = decode_utf8((const uint8_t *)position);
        const char *sequence = get_escape_sequence(mode, position);
        if (sequence || !character.is_valid || is_control(character.code_point)) {
            fwrite(pending, 1, (size_t)(position - pending), out);
            if (sequence)
                fputs(sequence, out);
            else
                write_unprintable(out, mode, character, position);
            pending = position + character.length;
        }
        position += character.length;
    }
    fputs(pending, out);
}

char *escape_string(EscapeMode mode, const char *text)
{
    char *result;
    size_t size;
    FILE *out = open_memstream(&result, &size);
    if (!out)
        mem_exit_out_of_memory();
    write_escaped(out, mode, text);
    if (fclose(out) != 0)
        mem_exit_out_of_memory();
    return result;
}

void print_escaped(FILE *out, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *text = mem_vprintf(format, args);
    va_end(args);
    write_escaped(out, ESCAPE_TERMINAL, text);
}

void print_error(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *text = mem_vprintf(format, args);
    va_end(args);
    AUTO_FREE char *line = escape_string(ESCAPE_TERMINAL, text);
    fprintf(stderr, "dwlint: %s\n", line);
}
