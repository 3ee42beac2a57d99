#include "findings/excuse.h"

#include <string.h>

#define RULE_LIST(...)                                                                             \
    {(const RuleId[]){__VA_ARGS__}, sizeof((RuleId[]){__VA_ARGS__}) / sizeof(RuleId)}

const ExcuseSpec excuse_table[EXCUSE_COUNT] = {
#define EXCUSE(id, ...) [EXCUSE_##id] = {__VA_ARGS__},
#include "findings/excuses.def"
#undef EXCUSE
};

ExcuseId excuse_find_by_name(const char *name)
{
    for (ExcuseId id = EXCUSE_FIRST; id < EXCUSE_COUNT; id++)
        if (strcmp(excuse_table[id].name, name) == 0)
            return id;
    return EXCUSE_NONE;
}

bool excuse_applies_to_rule(ExcuseId id, RuleId rule)
{
    const RuleList rules = excuse_table[id].rules;
    for (size_t i = 0; i < rules.count; i++)
        if (rules.items[i] == rule)
            return true;
    return false;
}
