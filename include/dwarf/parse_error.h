/* Parse errors and their positions. The rules turn them into findings. */
#pragma once

#include "base/arena.h"
#include "base/cursor.h"
#include "base/location.h"
#include "base/range.h"
#include "findings/excuse.h"

typedef enum {
    PARSE_ERROR_UNIT,
    PARSE_ERROR_ABBREV,
    PARSE_ERROR_DIE,
    PARSE_ERROR_REFERENCE,
    PARSE_ERROR_OFFSET,
    PARSE_ERROR_ATTRIBUTE,
    PARSE_ERROR_LOCATION,
    PARSE_ERROR_LOCATION_INVERTED,
    PARSE_ERROR_LOCATION_SIZE,
    PARSE_ERROR_LOCATION_RANGE,
    PARSE_ERROR_LOCATION_SLOT,
    PARSE_ERROR_LOCATION_ADDRESS,
    PARSE_ERROR_NAME,
    PARSE_ERROR_TYPE_MEMBER,
    PARSE_ERROR_TYPE_SIZE,
    PARSE_ERROR_TYPE_ENCODING,
    PARSE_ERROR_FILE_INDEX,
    PARSE_ERROR_RANGE,
    PARSE_ERROR_ARANGES,
    PARSE_ERROR_LINE,
    PARSE_ERROR_LINE_NEGATIVE,
    PARSE_ERROR_LINE_OPCODE,
    PARSE_ERROR_MACRO,
    PARSE_ERROR_INDEX,
    PARSE_ERROR_FRAME,
    PARSE_ERROR_LSDA,
    PARSE_ERROR_LIMIT, /* the input exceeds a documented limit, so the file is rejected */
    PARSE_ERROR_KIND_COUNT,
} ParseErrorKind;

typedef struct {
    ParseErrorKind kind;
    SectionOffset position;
    Range code; /* the addresses that the invalid bytes describe; empty if unknown */
    const char *message;
} ParseError;

/* Counts the errors of one kind that go unreported under one excuse. */
typedef struct {
    ParseErrorKind kind;
    ExcuseId excuse;
    uint64_t count;
    Range first;
} ExcusedParseErrors;

/* A zeroed list is empty. Not thread-safe. */
typedef struct {
    VEC(ParseError) list;
    VEC(ExcusedParseErrors) excused;
    uint32_t reserved_counts[PARSE_ERROR_KIND_COUNT];
    Arena text;
} ParseErrors;

constexpr int MAX_ERRORS_PER_KIND = 1000;
EXCUSE_STATES_VALUE(MAX_ERRORS_PER_KIND, 1000, EXCUSE_PARSE_ERROR_LIMIT, EXCUSE_SFRAME_ERROR_LIMIT);

/*
 * Call this before parse_errors_add where the input can have an error every few bytes. After
 * MAX_ERRORS_PER_KIND errors of `kind`, it counts the error as excused and returns false.
 */
[[nodiscard]] bool parse_errors_try_reserve(ParseErrors *errors, ParseErrorKind kind);

/* Allows one more error of each kind, so that one function's errors cannot hide the next one's. */
static inline void parse_errors_extend_quota(ParseErrors *errors)
{
    if (__builtin_expect(errors->list.count < MAX_ERRORS_PER_KIND, 1))
        return;
    for (ParseErrorKind kind = 0; kind < PARSE_ERROR_KIND_COUNT; kind++)
        errors->reserved_counts[kind] -= errors->reserved_counts[kind] == MAX_ERRORS_PER_KIND;
}

/* Counts an error that is not reported. */
void parse_errors_excuse(ParseErrors *errors, ParseErrorKind kind, Range code, ExcuseId excuse);
/* Adds the excused counts of `from` to `to`. */
void parse_errors_copy_excused(ParseErrors *to, const ParseErrors *from);

/* The result is valid until the next error is added, so that the caller can set its `code`. */
PRINTF(4, 5)
ParseError *parse_errors_add(ParseErrors *errors, ParseErrorKind kind, SectionOffset position,
                             const char *format, ...);
/* Appends all of `from`, and leaves it empty. */
void parse_errors_move(ParseErrors *to, ParseErrors *from);
void parse_errors_deinit(ParseErrors *errors);

/* Storage for an error message that includes values. */
typedef struct {
    char text[160];
} MessageBuffer;

/* Formats into `buffer` and returns its text. */
PRINTF(2, 3)
[[gnu::cold]] const char *message_buffer_format(MessageBuffer *buffer, const char *format, ...);

/*
 * As cursor_fail, with a formatted message. `cursor->error` then points into `buffer`, which is
 * left unchanged if `cursor` has already failed.
 */
PRINTF(3, 4)
[[gnu::cold]] void cursor_fail_formatted(Cursor *cursor, MessageBuffer *buffer, const char *format,
                                         ...);
