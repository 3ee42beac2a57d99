#include "findings/rule.h"

const Rule rule_table[RULE_COUNT] = {
#define RULE(id, ...) [RULE_##id] = {__VA_ARGS__},
#include "findings/table.def"
#undef RULE
};

const char *const severity_names[SEVERITY_COUNT] = {
    [SEVERITY_NOTE] = "note",
    [SEVERITY_WARNING] = "warning",
    [SEVERITY_ERROR] = "error",
};
