/* An INI parser: section headers, keys, indented continuation lines and comments. */
#pragma once

#include "base/arena.h"
#include "base/vec.h"

#include <stdint.h>

typedef struct {
    uint32_t line;
    const char *key;      /* in lower case; null for a section header */
    const char *value;    /* or the section name; without a trailing comment */
    bool is_continuation; /* the line is indented under that of its key */
} IniItem;

typedef VEC(IniItem) IniItems;

/* Whether `line`, which is indented under `key`, is a key or a section header and not a value. */
typedef bool IniItemPredicate(const char *key, const char *line);

/* Modifies `text`. Returns the number of the first invalid line, or 0 on success. */
[[nodiscard]] uint32_t ini_read_items(char *text, IniItemPredicate *starts_item, Arena *strings,
                                      IniItems *items);
