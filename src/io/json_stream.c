/* jansson parses every key and value. This file only parses the delimiters of the outer two levels.
 */
#include "io/json_stream.h"

#include "base/memory.h"

#include <string.h>

typedef struct {
    const char *position, *end;
    JsonItemCallback callback;
    json_error_t *error; /* error->line is relative to `position` */
} JsonParser;

static void *allocate_or_exit(size_t size)
{
    return mem_resize(nullptr, size, 1);
}

static bool accept_delimiter(JsonParser *parser, char delimiter)
{
    parser->position += strspn(parser->position, " \t\r\n");
    const bool found = *parser->position == delimiter;
    parser->position += found && delimiter;
    return found;
}

static bool set_syntax_error(JsonParser *parser, const char *message)
{
    parser->error->line = 1;
    snprintf(parser->error->text, sizeof parser->error->text, "%s", message);
    return false;
}

static json_t *read_value(JsonParser *parser)
{
    json_t *value = json_loadb(parser->position, (size_t)(parser->end - parser->position),
                               JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES,
                               parser->error);
    if (value)
        parser->position += parser->error->position;
    return value;
}

static bool read_items(JsonParser *parser, const char *key)
{
    if (accept_delimiter(parser, ']'))
        return true;
    size_t index = 0;
    do {
        json_auto_t *item = read_value(parser);
        if (!item)
            return false;
        parser->callback.on_item(parser->callback.context, key, index++, item);
    } while (accept_delimiter(parser, ','));
    return accept_delimiter(parser, ']') || set_syntax_error(parser, "',' or ']' expected");
}

static bool read_member(JsonParser *parser, json_t *object)
{
    json_auto_t *name = read_value(parser);
    if (!name)
        return false;
    const char *key = json_string_value(name);
    if (!key || !accept_delimiter(parser, ':'))
        return set_syntax_error(parser, "a key and ':' expected");
    if (json_object_get(object, key))
        return set_syntax_error(parser, "duplicate object key");
    if (accept_delimiter(parser, '['))
        return json_object_set_new(object, key, json_array()) == 0 && read_items(parser, key);
    return json_object_set_new(object, key, read_value(parser)) == 0;
}

static bool read_members(JsonParser *parser, json_t *object)
{
    if (accept_delimiter(parser, '}'))
        return true;
    do {
        if (!read_member(parser, object))
            return false;
    } while (accept_delimiter(parser, ','));
    return accept_delimiter(parser, '}') || set_syntax_error(parser, "',' or '}' expected");
}

json_t *json_stream_parse(const char *text, JsonItemCallback callback, json_error_t *error)
{
    /* jansson would report an allocation failure as a syntax error. */
    json_set_alloc_funcs(allocate_or_exit, free);
    JsonParser parser = {text, text + strlen(text), callback, error};
    if (!accept_delimiter(&parser, '{'))
        return json_loads(text, JSON_REJECT_DUPLICATES, error);
    json_t *object = json_object();
    if (read_members(&parser, object) &&
        (accept_delimiter(&parser, '\0') || set_syntax_error(&parser, "end of file expected")))
        return object;
    for (const char *position = text; position < parser.position; position++)
        error->line += *position == '\n';
    json_decref(object);
    return nullptr;
}
