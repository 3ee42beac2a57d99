#include "json_common.h"

void jw_write_source(JsonWriter *json, const char *key, SourceLine source)
{
    if (!source.file) {
        jw_write_null(json, key);
        return;
    }
    jw_begin_inline_object(json, key);
    jw_write_string(json, "file", source.file);
    if (source.line)
        jw_write_number(json, "line", source.line);
    else
        jw_write_null(json, "line");
    jw_end_object(json);
}

void jw_write_section_offset(JsonWriter *json, SectionOffset offset)
{
    jw_write_string(json, "section", offset.section);
    if (offset.section && offset.offset != NO_OFFSET)
        jw_write_address(json, "offset", offset.offset);
    else
        jw_write_null(json, "offset");
}

void json_write_skipped(JsonWriter *json, const FileReport *lint)
{
    jw_begin_array(json, "skipped");
    vec_each (skip, &lint->skipped) {
        jw_begin_inline_object(json, nullptr);
        jw_write_string(json, "rule", rule_table[skip->rule].name);
        jw_write_string(json, "reason", skip->reason);
        jw_end_object(json);
    }
    jw_end_array(json);
}

void json_write_excused(JsonWriter *json, const FileReport *lint)
{
    jw_begin_array(json, "excused");
    vec_each (excuse, &lint->excused) {
        jw_begin_inline_object(json, nullptr);
        jw_write_string(json, "rule", rule_table[excuse->rule].name);
        jw_write_string(json, "id", excuse_table[excuse->id].name);
        jw_write_string(json, "reason", excuse_table[excuse->id].reason);
        jw_write_number(json, "count", excuse->count);
        jw_write_string(json, "symbol", excuse->symbol);
        jw_end_object(json);
    }
    jw_end_array(json);
}
