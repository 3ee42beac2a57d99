#include "io/json_writer.h"

#include "io/escape.h"

#include <inttypes.h>

static void write_indent(const JsonWriter *json)
{
    fputc('\n', json->out);
    for (unsigned i = 0; i < json->depth; i++)
        fputs("  ", json->out);
}

static void begin_item(JsonWriter *json, const char *key)
{
    if (json->has_items)
        fputs(json->inline_depth ? ", " : ",", json->out);
    if (json->depth > 0 && !json->inline_depth)
        write_indent(json);
    if (key) {
        fputc('"', json->out);
        fputs(key, json->out);
        fputs("\": ", json->out);
    }
    json->has_items = true;
}

static void begin_container(JsonWriter *json, const char *key, char bracket)
{
    begin_item(json, key);
    fputc(bracket, json->out);
    json->depth++;
    json->has_items = false;
}

static void end_container(JsonWriter *json, char bracket)
{
    json->depth--;
    if (json->has_items && !json->inline_depth)
        write_indent(json);
    fputc(bracket, json->out);
    if (json->depth < json->inline_depth)
        json->inline_depth = 0;
    if (json->depth == 0)
        fputc('\n', json->out);
    json->has_items = true;
}

void jw_begin_object(JsonWriter *json, const char *key)
{
    begin_container(json, key, '{');
}

void jw_begin_inline_object(JsonWriter *json, const char *key)
{
    begin_container(json, key, '{');
    if (!json->inline_depth)
        json->inline_depth = json->depth;
}

void jw_end_object(JsonWriter *json)
{
    end_container(json, '}');
}

void jw_begin_array(JsonWriter *json, const char *key)
{
    begin_container(json, key, '[');
}

void jw_end_array(JsonWriter *json)
{
    end_container(json, ']');
}

void jw_write_string(JsonWriter *json, const char *key, const char *value)
{
    if (!value) {
        jw_write_null(json, key);
        return;
    }
    begin_item(json, key);
    fputc('"', json->out);
    write_escaped(json->out, ESCAPE_JSON, value);
    fputc('"', json->out);
}

void jw_write_number(JsonWriter *json, const char *key, uint64_t value)
{
    begin_item(json, key);
    fprintf(json->out, "%" PRIu64, value);
}

void jw_write_address(JsonWriter *json, const char *key, uint64_t value)
{
    begin_item(json, key);
    fprintf(json->out, "\"0x%" PRIx64 "\"", value);
}

void jw_write_hash(JsonWriter *json, const char *key, uint64_t value)
{
    begin_item(json, key);
    fprintf(json->out, "\"%016" PRIx64 "\"", value);
}

void jw_write_bool(JsonWriter *json, const char *key, bool value)
{
    begin_item(json, key);
    fputs(value ? "true" : "false", json->out);
}

void jw_write_null(JsonWriter *json, const char *key)
{
    begin_item(json, key);
    fputs("null", json->out);
}
