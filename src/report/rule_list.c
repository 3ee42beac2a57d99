#include "report/rule_list.h"

#include "io/json_writer.h"
#include "text_common.h"

constexpr size_t LINE_WIDTH = 80;
constexpr int INDENT_WIDTH = 2;

void write_rule_list(FILE *out, const RuleSetting rules[RULE_COUNT])
{
    for (RuleId rule = 0; rule < RULE_COUNT; rule++)
        fprintf(out, "%-25s %-8s %s\n", rule_table[rule].name,
                rules[rule].enabled ? severity_names[rules[rule].severity] : "off",
                rule_table[rule].summary);
}

static void put_heading(FILE *out, const char *heading, bool color)
{
    fprintf(out, "\n%s%s%s", color ? COLOR_BOLD : "", heading, color ? COLOR_RESET : "");
}

/* Starts a new line, and wraps `text` at LINE_WIDTH. */
static void put_wrapped_text(FILE *out, const char *text, int indent)
{
    for (size_t column = LINE_WIDTH; *text; text += strspn(text, " ")) {
        const size_t length = strcspn(text, " ");
        if (column + 1 + length > LINE_WIDTH) {
            fprintf(out, "\n%*s", indent - 1, "");
            column = (size_t)indent - 1;
        }
        fprintf(out, " %.*s", (int)length, text);
        column += 1 + length;
        text += length;
    }
}

static void put_paragraph(FILE *out, const char *heading, const char *text, bool color)
{
    put_heading(out, heading, color);
    put_wrapped_text(out, text, INDENT_WIDTH);
    fputc('\n', out);
}

static void put_rule_names(FILE *out, const char *heading, RuleList rules, bool color)
{
    if (rules.count == 0)
        return;
    put_heading(out, heading, color);
    for (size_t i = 0; i < rules.count; i++)
        put_wrapped_text(out, rule_table[rules.items[i]].name, INDENT_WIDTH);
    fputc('\n', out);
}

static void put_rule_excuses(FILE *out, RuleId rule, bool color)
{
    bool has_excuse = false;
    for (ExcuseId id = EXCUSE_FIRST; id < EXCUSE_COUNT; id++) {
        if (!excuse_applies_to_rule(id, rule))
            continue;
        if (!has_excuse)
            put_heading(out, "Excuses", color);
        has_excuse = true;
        put_wrapped_text(out, excuse_table[id].name, INDENT_WIDTH);
        put_wrapped_text(out, excuse_table[id].reason, 2 * INDENT_WIDTH);
    }
    if (has_excuse)
        fputc('\n', out);
}

static void explain_rule(FILE *out, RuleId id, bool color)
{
    const Rule *rule = &rule_table[id];
    fprintf(out, "%s%s%s (%s%s): %s\n", color ? COLOR_BOLD : "", rule->name,
            color ? COLOR_RESET : "", severity_names[rule->severity],
            rule->off_by_default ? ", off by default" : "", rule->summary);
    put_paragraph(out, "What it means", rule->meaning, color);
    put_paragraph(out, "What breaks", rule->breaks, color);
    put_paragraph(out, "How to fix it", rule->fix, color);
    put_rule_excuses(out, id, color);
}

static void explain_excuse(FILE *out, ExcuseId id, bool color)
{
    const ExcuseSpec *excuse = &excuse_table[id];
    fprintf(out, "%s%s%s (excuse): %s\n", color ? COLOR_BOLD : "", excuse->name,
            color ? COLOR_RESET : "", excuse->reason);
    put_paragraph(out, "When it applies", excuse->explanation, color);
    put_rule_names(out, "Rules", excuse->rules, color);
    put_rule_names(out, "Reported instead by", excuse->reported_by, color);
}

void write_explanations(FILE *out, const ExplainSelection *selection, bool color)
{
    const char *separator = "";
    for (RuleId id = 0; id < RULE_COUNT; id++) {
        if (selection->rules[id]) {
            fputs(separator, out);
            explain_rule(out, id, color);
            separator = "\n\n";
        }
    }
    for (ExcuseId id = EXCUSE_FIRST; id < EXCUSE_COUNT; id++) {
        if (selection->excuses[id]) {
            fputs(separator, out);
            explain_excuse(out, id, color);
            separator = "\n\n";
        }
    }
}

static void write_rule_names_json(JsonWriter *json, const char *key, RuleList rules)
{
    jw_begin_array(json, key);
    for (size_t i = 0; i < rules.count; i++)
        jw_write_string(json, nullptr, rule_table[rules.items[i]].name);
    jw_end_array(json);
}

static void write_excuse_json(JsonWriter *json, const ExcuseSpec *excuse)
{
    jw_begin_object(json, nullptr);
    jw_write_string(json, "id", excuse->name);
    jw_write_string(json, "reason", excuse->reason);
    write_rule_names_json(json, "rules", excuse->rules);
    write_rule_names_json(json, "reported_by", excuse->reported_by);
    jw_write_string(json, "explanation", excuse->explanation);
    jw_end_object(json);
}

static void write_excuse_ids_json(JsonWriter *json, RuleId rule)
{
    jw_begin_array(json, "excuses");
    for (ExcuseId id = EXCUSE_FIRST; id < EXCUSE_COUNT; id++)
        if (excuse_applies_to_rule(id, rule))
            jw_write_string(json, nullptr, excuse_table[id].name);
    jw_end_array(json);
}

void write_rules_json(FILE *out, const RuleSetting rules[RULE_COUNT],
                      const ExplainSelection *selection)
{
    JsonWriter json = {.out = out};
    jw_begin_object(&json, nullptr);
    jw_write_number(&json, "version", 1);
    jw_begin_array(&json, "rules");
    for (RuleId id = 0; id < RULE_COUNT; id++) {
        if (selection && !selection->rules[id])
            continue;
        const Rule *rule = &rule_table[id];
        jw_begin_object(&json, nullptr);
        jw_write_string(&json, "rule", rule->name);
        jw_write_string(&json, "severity", severity_names[rules[id].severity]);
        jw_write_bool(&json, "enabled", rules[id].enabled);
        jw_write_string(&json, "summary", rule->summary);
        jw_write_string(&json, "help", rule->help);
        jw_write_string(&json, "meaning", rule->meaning);
        jw_write_string(&json, "breaks", rule->breaks);
        jw_write_string(&json, "fix", rule->fix);
        write_excuse_ids_json(&json, id);
        jw_end_object(&json);
    }
    jw_end_array(&json);
    jw_begin_array(&json, "excuses");
    for (ExcuseId id = EXCUSE_FIRST; id < EXCUSE_COUNT; id++)
        if (!selection || selection->excuses[id])
            write_excuse_json(&json, &excuse_table[id]);
    jw_end_array(&json);
    jw_end_object(&json);
}
