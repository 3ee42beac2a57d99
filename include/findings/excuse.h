/* The excuse table: the known reasons why a rule that would fire does not. */
#pragma once

#include "findings/rule.h"

#include <stddef.h>
#include <stdint.h>

typedef enum : uint8_t {
    EXCUSE_NONE, /* zero, so an ExcuseId can be used as a condition */
#define EXCUSE(id, ...) EXCUSE_##id,
#include "findings/excuses.def"
#undef EXCUSE
    EXCUSE_COUNT,
    EXCUSE_FIRST = EXCUSE_NONE + 1,
} ExcuseId;

typedef struct {
    const RuleId *items;
    size_t count;
} RuleList;

typedef struct {
    const char *name;        /* the stable id in reports; distinct from every rule's name */
    RuleList rules;          /* the rules that it applies to */
    RuleList reported_by;    /* other rules, one of which reports the same defect; may be empty */
    const char *reason;      /* one line */
    const char *explanation; /* when it applies, and what stays unchecked */
} ExcuseSpec;

/* The element for EXCUSE_NONE is zero. */
extern const ExcuseSpec excuse_table[EXCUSE_COUNT];

/* Returns the excuse whose id is `name`, or EXCUSE_NONE. */
ExcuseId excuse_find_by_name(const char *name);
bool excuse_applies_to_rule(ExcuseId id, RuleId rule);

/*
 * Declares that the texts of the listed excuses state `value` for `constant`. The build fails if
 * the constant changes, and tests/e2e/test_excuses.py fails if a text does.
 */
#define EXCUSE_STATES_VALUE(constant, value, ...)                                                  \
    static_assert((constant) == (value), "update the text of " #__VA_ARGS__ " in excuses.def")
