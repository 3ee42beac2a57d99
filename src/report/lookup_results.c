#include "lookup_results.h"

#include "io/escape.h"
#include "json_common.h"
#include "metrics.h"
#include "text_common.h"

#include <inttypes.h>

/* Without --all. */
constexpr size_t MAX_LINE_ZERO_RANGES = 10;

static const char *const table_names[LOOKUP_TABLE_COUNT] = {
    [LOOKUP_TABLE_SYMBOLS] = "symbols", [LOOKUP_TABLE_ARANGES] = "aranges",
    [LOOKUP_TABLE_UNITS] = "units",     [LOOKUP_TABLE_DIES] = "dies",
    [LOOKUP_TABLE_LINES] = "lines",     [LOOKUP_TABLE_UNWIND] = "unwind",
    [LOOKUP_TABLE_LIBDW] = "libdw",     [LOOKUP_TABLE_VARIABLES] = "variables",
};

static char *format_section_offset(SectionOffset offset)
{
    if (offset.section && offset.offset != NO_OFFSET)
        return mem_printf("%s+0x%" PRIx64, offset.section, offset.offset);
    return mem_strdup(offset.section ? offset.section : "");
}

static int fit_width(int width, const char *text)
{
    const int length = text ? (int)strlen(text) : 0;
    return length > width ? length : width;
}

/* The text comes last, since names can be of any length. */
static void put_tables(FILE *out, const AddressDescription *description)
{
    int code_width = 0;
    int offset_width = 0;
    for (LookupTable table = 0; table < LOOKUP_TABLE_COUNT; table++) {
        vec_each (entry, &description->entries[table]) {
            AUTO_FREE char *offset = format_section_offset(entry->at);
            code_width = fit_width(code_width, entry->code);
            offset_width = fit_width(offset_width, offset);
        }
    }
    for (LookupTable table = 0; table < LOOKUP_TABLE_COUNT; table++) {
        if (description->entries[table].count == 0)
            fprintf(out, "  %-9s (nothing)\n", table_names[table]);
        vec_each (entry, &description->entries[table]) {
            AUTO_FREE char *offset = format_section_offset(entry->at);
            print_escaped(out, "  %-9s %-*s  %-*s  %s", table_names[table], code_width,
                          entry->code ? entry->code : "", offset_width, offset,
                          entry->text ? entry->text : "");
            fputc('\n', out);
        }
    }
}

static const FunctionMetrics *find_function_metrics(const CheckedFile *file,
                                                    const LookupResult *result)
{
    return metric_details_find_function(&file->lint.metric_details, result->range.start);
}

static void put_function(FILE *out, const FunctionMetrics *function, bool all)
{
    fputs("  this function has ", out);
    text_write_count(out, range_get_size(function->code), "byte");
    if (function->line_zero_size > 0)
        fprintf(out, ", %s of them on line 0", format_thousands(function->line_zero_size).text);
    fputc('\n', out);
    text_write_line_zero_ranges(out, function, all ? SIZE_MAX : MAX_LINE_ZERO_RANGES);
    text_write_metrics(out, function->coverage);
}

void text_write_lookup_results(FILE *out, const CheckedFile *file, TextStyle style)
{
    vec_each (result, &file->lookup_results) {
        AUTO_FREE char *address = format_section_address(result->address_section, result->address);
        AUTO_FREE char *heading = mem_printf("%s:%s", file->lint.path, address);
        text_write_path(out, heading, style.color);
        size_t finding_count = 0;
        vec_each (entry, &file->entries)
            finding_count += entry->disposition == DISPOSITION_REPORTED &&
                             lookup_result_matches_finding(result, entry->finding);
        if (finding_count == 0)
            fputs("no finding covers this address\n", out);
        else
            fprintf(out, "%zu %s this address\n", finding_count,
                    finding_count == 1 ? "finding covers" : "findings cover");
        put_tables(out, &result->description);
        const FunctionMetrics *function = find_function_metrics(file, result);
        if (function)
            put_function(out, function, style.all);
        fputc('\n', out);
    }
}

static void write_table(JsonWriter *json, const AddressDescription *description, LookupTable table)
{
    jw_begin_array(json, table_names[table]);
    vec_each (entry, &description->entries[table]) {
        jw_begin_inline_object(json, nullptr);
        jw_write_string(json, "text", entry->text);
        jw_write_string(json, "code", entry->code);
        jw_write_section_offset(json, entry->at);
        jw_end_object(json);
    }
    jw_end_array(json);
}

void json_write_lookup_results(JsonWriter *json, const CheckedFile *file)
{
    vec_each (result, &file->lookup_results) {
        jw_begin_object(json, nullptr);
        jw_write_string(json, "query", result->query);
        jw_write_string(json, "path", file->lint.path);
        jw_write_address(json, "address", result->address);
        jw_write_string(json, "address_section", result->address_section);
        for (LookupTable table = 0; table < LOOKUP_TABLE_COUNT; table++)
            write_table(json, &result->description, table);
        const FunctionMetrics *function = find_function_metrics(file, result);
        if (function)
            json_write_function(json, "function", function);
        else
            jw_write_null(json, "function");
        jw_begin_array(json, "findings");
        vec_each (entry, &file->entries)
            if (entry->disposition == DISPOSITION_REPORTED &&
                lookup_result_matches_finding(result, entry->finding))
                jw_write_string(json, nullptr, rule_table[entry->finding->rule].name);
        jw_end_array(json);
        jw_end_object(json);
    }
}
