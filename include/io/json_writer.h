/*
 * A streaming JSON writer, since a report can have several 100,000 findings. `key` is null for an
 * array item and for the root value.
 */
#pragma once

#include <stdint.h>
#include <stdio.h>

typedef struct {
    FILE *out;
    unsigned depth;
    unsigned inline_depth; /* the depth of the open inline object, or 0 */
    bool has_items;
} JsonWriter;

void jw_begin_object(JsonWriter *json, const char *key);
/* Begins an object that is written on one line, including its nested values. */
void jw_begin_inline_object(JsonWriter *json, const char *key);
void jw_end_object(JsonWriter *json);
void jw_begin_array(JsonWriter *json, const char *key);
void jw_end_array(JsonWriter *json);

/* Writes JSON null if `value` is null. */
void jw_write_string(JsonWriter *json, const char *key, const char *value);
void jw_write_number(JsonWriter *json, const char *key, uint64_t value);
/* As a string such as "0x1139", since JSON numbers lose 64-bit values. */
void jw_write_address(JsonWriter *json, const char *key, uint64_t value);
/* As a string of 16 hex digits. */
void jw_write_hash(JsonWriter *json, const char *key, uint64_t value);
void jw_write_bool(JsonWriter *json, const char *key, bool value);
void jw_write_null(JsonWriter *json, const char *key);
