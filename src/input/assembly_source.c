#include "input/assembly_source.h"

#include "base/sort.h"

#include <ctype.h>
#include <strings.h>

typedef struct {
    AssemblySource *source;
    char comment_start;
    uint8_t word_size;
    bool is_preprocessed;
    const char *text, *cursor, *line_start;
    uint64_t line;
    bool is_line_start;       /* only labels precede `cursor` on its line */
    unsigned body_depth;      /* of .macro, .rept and .irp */
    VEC(uint32_t) branch_ids; /* of the open conditionals */
    VEC(struct { uint64_t hash; }) macro_names;
} Parser;

static size_t get_name_length(const char *text)
{
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) || (text[length] && strchr("_.$", text[length])))
        length++;
    return length;
}

static const char *skip_blanks(const char *text)
{
    return text + strspn(text, " \t\r\f");
}

/* Whether the name at `text` is one of the space-separated `names`, in any case. */
static bool is_name_in(const char *text, const char *names)
{
    const size_t length = get_name_length(text);
    while (*names) {
        const size_t name_length = strcspn(names, " ");
        if (name_length == length && strncasecmp(text, names, length) == 0)
            return true;
        names = skip_blanks(names + name_length);
    }
    return false;
}

/* FNV-1a of the name at `text` in lowercase, since the assembler's macros ignore case. */
static uint64_t hash_name(const char *text)
{
    uint64_t hash = 0xcbf29ce484222325;
    for (const char *end = text + get_name_length(text); text < end; text++)
        hash = (hash ^ (uint64_t)tolower((unsigned char)*text)) * 0x100000001b3;
    return hash;
}

static void advance_cursor(Parser *parser)
{
    if (*parser->cursor++ != '\n')
        return;
    parser->line++;
    parser->line_start = parser->cursor;
    parser->is_line_start = false;
}

static bool is_line_continuation(const char *text)
{
    return text[0] == '\\' && text[1 + (text[1] == '\r')] == '\n';
}

static void skip_line_continuation(Parser *parser)
{
    parser->cursor = strchr(parser->cursor, '\n');
    advance_cursor(parser);
}

static void skip_to_line_end(Parser *parser)
{
    while (*parser->cursor && *parser->cursor != '\n') {
        if (parser->is_preprocessed && is_line_continuation(parser->cursor))
            skip_line_continuation(parser);
        else
            parser->cursor++;
    }
}

/* Skips one blank or comment, if any, but not the end of the line. */
static bool skip_blank_or_comment(Parser *parser)
{
    const char *start = parser->cursor;
    if (!*start || *start == '\n')
        return false;
    if (start[0] == '/' && start[1] == '*') {
        const char *end = strstr(start + 2, "*/");
        end = end ? end + 2 : strchr(start, '\0');
        while (parser->cursor < end)
            advance_cursor(parser);
    } else if (*start == parser->comment_start || (start[0] == '/' && start[1] == '/')) {
        skip_to_line_end(parser);
    } else {
        parser->cursor = skip_blanks(start);
    }
    return parser->cursor != start;
}

/* Skips a string, a character constant or one character. */
static void skip_token(Parser *parser)
{
    const char *cursor = parser->cursor;
    const char quote = *cursor++;
    if (quote == '"' || quote == '\'') {
        while (*cursor && *cursor != '\n' && *cursor != quote) {
            cursor += cursor[0] == '\\' && cursor[1] && cursor[1] != '\n' ? 2 : 1;
            if (quote == '\'')
                break;
        }
        cursor += *cursor == quote;
    }
    parser->cursor = cursor;
}

/* Reads to the end of `statement`, and returns the number of its operands. */
static uint32_t read_operands(Parser *parser, Statement *statement)
{
    const char *start = parser->cursor;
    /* An instruction prefix of x86 forms one instruction with the next statement on its line. */
    const char *prefix_end = is_name_in(start, "rep repe repz repne repnz lock notrack bnd")
                                 ? skip_blanks(start + get_name_length(start))
                                 : nullptr;
    uint32_t operand_count = 1;
    size_t parenthesis_depth = 0;
    for (char c; (c = *parser->cursor);) {
        if ((c == '\n' && !parenthesis_depth) || (c == ';' && parser->cursor != prefix_end))
            break;
        if (c == '\n' || is_line_continuation(parser->cursor)) {
            skip_line_continuation(parser);
        } else if (!skip_blank_or_comment(parser)) {
            parenthesis_depth += c == '(';
            parenthesis_depth -= c == ')' && parenthesis_depth;
            operand_count += c == ',';
            skip_token(parser);
            statement->length = (uint32_t)(parser->cursor - start);
            if (parser->line != statement->line)
                statement->kind = STATEMENT_OPAQUE;
        }
    }
    return operand_count;
}

/* `name` has no leading '.' or '#'. Returns false if it is no clause of a conditional. */
static bool track_conditional(Parser *parser, const char *name)
{
    const bool is_if = strncasecmp(name, "if", 2) == 0;
    const bool is_else = is_name_in(name, "else elif elseif elifdef elifndef");
    const bool is_end = is_name_in(name, "endif");
    if ((is_else || is_end) && parser->branch_ids.count)
        parser->branch_ids.count--;
    if (is_if || is_else)
        vec_push(&parser->branch_ids, (uint32_t)(name - parser->text));
    return is_if || is_else || is_end;
}

static void add_macro_name(Parser *parser, const char *keyword)
{
    vec_push(&parser->macro_names, {hash_name(skip_blanks(keyword + get_name_length(keyword)))});
}

static uint32_t get_data_item_size(const Parser *parser, const char *name)
{
    if (is_name_in(name, "byte"))
        return 1;
    if (is_name_in(name, "short hword 2byte value inst.n"))
        return 2;
    if (is_name_in(name, "long int 4byte inst inst.w"))
        return 4;
    if (is_name_in(name, "quad 8byte"))
        return 8;
    return is_name_in(name, "word") ? parser->word_size : 0;
}

/* `name` has no leading '.'. */
static StatementKind classify_directive(Parser *parser, const char *name)
{
    if (is_name_in(name, "macro"))
        add_macro_name(parser, name);
    parser->source->has_includes |= is_name_in(name, "include");
    parser->body_depth += is_name_in(name, "macro rept rep irp irpc irep irepc");
    parser->body_depth -= is_name_in(name, "endm endr") && parser->body_depth;
    if (track_conditional(parser, name))
        return STATEMENT_CONDITIONAL;
    if (strncasecmp(name, "cfi_", strlen("cfi_")) == 0)
        return STATEMENT_CFI;
    if (is_name_in(name, "size"))
        return STATEMENT_SIZE;
    if (is_name_in(name, "align balign p2align"))
        return STATEMENT_ALIGNMENT;
    if (is_name_in(name, "globl global local weak hidden protected internal type set equ equiv "
                         "unreq localentry variant_pcs thumb_func fnstart fnend save vsave pad "
                         "setfp cantunwind arch arch_extension intel_syntax att_syntax"))
        return STATEMENT_DECLARATION;
    return get_data_item_size(parser, name) ? STATEMENT_DATA : STATEMENT_OPAQUE;
}

static StatementKind classify_statement(Parser *parser, const char *start)
{
    const size_t name_length = get_name_length(start);
    const char *rest = skip_blanks(start + name_length);
    if (name_length && *rest == ':')
        return STATEMENT_LABEL;
    if (*rest == '=' || is_name_in(rest, ".req"))
        return is_name_in(start, ".") ? STATEMENT_OPAQUE : STATEMENT_DECLARATION;
    if (*start == '.')
        return classify_directive(parser, start + 1);
    return start[name_length] == '(' || memchr(start, '_', name_length) ? STATEMENT_MACRO
                                                                        : STATEMENT_INSTRUCTION;
}

/* A line that starts with '#' is a directive of the C preprocessor, or else a comment. */
static void read_hash_line(Parser *parser, Statement statement)
{
    const char *name = skip_blanks(parser->cursor + 1);
    const bool is_conditional =
        parser->is_preprocessed &&
        is_name_in(name, "if ifdef ifndef else elif elifdef elifndef endif");
    const bool is_include = parser->is_preprocessed && is_name_in(name, "include");
    const bool is_definition = parser->is_preprocessed && is_name_in(name, "define");
    parser->source->has_includes |= is_include;
    if (is_definition)
        add_macro_name(parser, name);
    if (is_include || (is_conditional && track_conditional(parser, name))) {
        statement.kind = is_include ? STATEMENT_OPAQUE : STATEMENT_CONDITIONAL;
        vec_push(&parser->source->statements, statement);
    }
    if (!is_conditional && !is_include && !is_definition)
        skip_to_line_end(parser);
    /* A comment that starts in a directive may span lines. */
    for (parser->cursor += *parser->cursor == '#'; *parser->cursor && *parser->cursor != '\n';) {
        if (is_line_continuation(parser->cursor))
            skip_line_continuation(parser);
        else if (!skip_blank_or_comment(parser))
            skip_token(parser);
    }
}

static void read_statement(Parser *parser)
{
    const char *start = parser->cursor;
    Statement statement = {.line = parser->line,
                           .column = (uint32_t)(start - parser->line_start) + 1,
                           .offset = (uint32_t)(start - parser->text),
                           .branch_id =
                               parser->branch_ids.count ? *vec_last(&parser->branch_ids) : 0,
                           .starts_line = parser->is_line_start};
    if (*start == '#') {
        read_hash_line(parser, statement);
        return;
    }
    statement.kind = classify_statement(parser, start);
    if (statement.kind == STATEMENT_LABEL) {
        statement.length = (uint32_t)get_name_length(start);
        parser->cursor = strchr(start, ':') + 1;
    } else {
        const uint32_t operand_count = read_operands(parser, &statement);
        if (statement.kind == STATEMENT_DATA)
            statement.data_size = operand_count * get_data_item_size(parser, start + 1);
        parser->is_line_start = false;
    }
    if (parser->body_depth)
        statement.kind = STATEMENT_OPAQUE;
    vec_push(&parser->source->statements, statement);
}

static void end_line(Parser *parser)
{
    AssemblySource *source = parser->source;
    if (source->statements.count && vec_last(&source->statements)->line == parser->line)
        vec_last(&source->statements)->ends_line = true;
}

/* By convention, a name with a capital letter is a macro of an included file. */
static void mark_macro_invocations(Parser *parser)
{
    vec_sort_by(&parser->macro_names, hash);
    vec_each (statement, &parser->source->statements) {
        if (statement->kind != STATEMENT_INSTRUCTION)
            continue;
        const char *name = parser->text + statement->offset;
        const uint64_t hash = hash_name(name);
        const size_t next = vec_upper_bound(&parser->macro_names, hash, hash);
        if ((next > 0 && parser->macro_names.items[next - 1].hash == hash) ||
            (parser->source->has_includes && isupper((unsigned char)*name)))
            statement->kind = STATEMENT_MACRO;
    }
}

void assembly_source_parse(AssemblySource *source, const char *text, bool is_preprocessed,
                           const Arch *arch)
{
    Parser parser = {.source = source,
                     .comment_start =
                         arch->assembly.comment_start ? arch->assembly.comment_start : '#',
                     .word_size = arch->assembly.word_size ? arch->assembly.word_size : 2,
                     .is_preprocessed = is_preprocessed,
                     .text = text,
                     .cursor = text,
                     .line_start = text,
                     .line = 1,
                     .is_line_start = true};
    for (char c; (c = *parser.cursor);) {
        if (c == '\n') {
            end_line(&parser);
            advance_cursor(&parser);
            parser.is_line_start = true;
        } else if (c == ';') {
            parser.cursor++;
        } else if (c == '#' || !skip_blank_or_comment(&parser)) {
            read_statement(&parser);
        }
    }
    end_line(&parser);
    mark_macro_invocations(&parser);
    vec_free(&parser.branch_ids);
    vec_free(&parser.macro_names);
}

void assembly_source_deinit(AssemblySource *source)
{
    vec_free(&source->statements);
}
