/* Parses a large JSON object without building its complete tree in memory. */
#pragma once

#include <jansson.h>

typedef struct {
    /* Called for each item of the object's array members. `item` is freed afterwards. */
    void (*on_item)(void *context, const char *key, size_t index, json_t *item);
    void *context;
} JsonItemCallback;

/*
 * Returns the document with its top-level array members empty: their items go to `callback`.
 * Returns null and sets error->line and error->text if `text` is not valid JSON.
 */
[[nodiscard]] json_t *json_stream_parse(const char *text, JsonItemCallback callback,
                                        json_error_t *error);
