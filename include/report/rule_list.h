/* The tables of rules and excuses, for --list-rules and --explain. */
#pragma once

#include "findings/excuse.h"
#include "findings/options.h"

#include <stdio.h>

/* The rules and excuses that --explain names. */
typedef struct {
    bool rules[RULE_COUNT];
    bool excuses[EXCUSE_COUNT];
} ExplainSelection;

/* Each rule with the severity that it has under these settings. */
void write_rule_list(FILE *out, const RuleSetting rules[RULE_COUNT]);
void write_explanations(FILE *out, const ExplainSelection *selection, bool color);

/* Writes all texts of `selection`, or of both tables if it is null. The manual is generated from
 * this. */
void write_rules_json(FILE *out, const RuleSetting rules[RULE_COUNT],
                      const ExplainSelection *selection);
