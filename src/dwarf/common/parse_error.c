#include "dwarf/parse_error.h"

#include <stdio.h>
#include <string.h>

ParseError *parse_errors_add(ParseErrors *errors, ParseErrorKind kind, SectionOffset position,
                             const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const char *message = arena_vprintf(&errors->text, format, args);
    va_end(args);
    vec_push(&errors->list, {.kind = kind, .position = position, .message = message});
    return vec_last(&errors->list);
}

static void add_excused(ParseErrors *errors, ExcusedParseErrors added)
{
    vec_each (excused, &errors->excused) {
        if (excused->kind == added.kind && excused->excuse == added.excuse) {
            excused->count += added.count;
            return;
        }
    }
    vec_push(&errors->excused, added);
}

void parse_errors_excuse(ParseErrors *errors, ParseErrorKind kind, Range code, ExcuseId excuse)
{
    add_excused(errors, (ExcusedParseErrors){kind, excuse, 1, code});
}

void parse_errors_copy_excused(ParseErrors *to, const ParseErrors *from)
{
    vec_each (excused, &from->excused)
        add_excused(to, *excused);
}

bool parse_errors_try_reserve(ParseErrors *errors, ParseErrorKind kind)
{
    if (errors->reserved_counts[kind] == MAX_ERRORS_PER_KIND) {
        parse_errors_excuse(errors, kind, (Range){}, EXCUSE_PARSE_ERROR_LIMIT);
        return false;
    }
    errors->reserved_counts[kind]++;
    return true;
}

void parse_errors_move(ParseErrors *to, ParseErrors *from)
{
    parse_errors_copy_excused(to, from);
    vec_each (error, &from->list)
        parse_errors_add(to, error->kind, error->position, "%s", error->message)->code =
            error->code;
    parse_errors_deinit(from);
}

void parse_errors_deinit(ParseErrors *errors)
{
    vec_free(&errors->list);
    vec_free(&errors->excused);
    memset(errors->reserved_counts, 0, sizeof errors->reserved_counts);
    arena_deinit(&errors->text);
}

const char *message_buffer_format(MessageBuffer *buffer, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(buffer->text, sizeof buffer->text, format, args);
    va_end(args);
    return buffer->text;
}

void cursor_fail_formatted(Cursor *cursor, MessageBuffer *buffer, const char *format, ...)
{
    if (!cursor->error) {
        va_list args;
        va_start(args, format);
        vsnprintf(buffer->text, sizeof buffer->text, format, args);
        va_end(args);
    }
    cursor_fail(cursor, buffer->text);
}
