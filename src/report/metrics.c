#include "metrics.h"

#include "io/escape.h"
#include "json_common.h"
#include "report/paths.h"
#include "text_common.h"

#include <inttypes.h>

const char *const metric_group_names[METRIC_GROUP_COUNT] = {
    [GROUP_DEBUG_INFO] = "debug info",
    [GROUP_UNWINDING] = "unwinding",
    [GROUP_CODE] = "code",
};

void text_write_small_base(FILE *out, CoverageId metric, const Coverage coverage[COVERAGE_COUNT])
{
    const CoverageId base_metric = metric_table[metric].base;
    const Coverage base = coverage[base_metric];
    if (base_metric != metric && base.covered < base.total - base.covered)
        fprintf(out, " (in %s of %s)", format_thousands(base.covered).text,
                format_thousands(base.total).text);
}

static void put_group(FILE *out, MetricGroup group, const Coverage coverage[COVERAGE_COUNT])
{
    bool has_output = false;
    for (CoverageId metric = 0; metric < COVERAGE_COUNT; metric++) {
        if (metric_table[metric].group != group || coverage[metric].total == 0)
            continue;
        if (!has_output)
            fprintf(out, "  %-10s", metric_group_names[group]);
        const unsigned permille = coverage_to_permille(coverage[metric]);
        fprintf(out, "   %s %u", metric_table[metric].label, permille / 10);
        if (permille % 10)
            fprintf(out, ".%u", permille % 10);
        fputc('%', out);
        text_write_small_base(out, metric, coverage);
        has_output = true;
    }
    fputs(has_output ? "\n" : "", out);
}

void text_write_metrics(FILE *out, const Coverage coverage[COVERAGE_COUNT])
{
    for (MetricGroup group = 0; group < METRIC_GROUP_COUNT; group++)
        put_group(out, group, coverage);
}

void text_write_line_zero_ranges(FILE *out, const FunctionMetrics *function, size_t max_count)
{
    const size_t count = function->line_zero_ranges.count;
    for (size_t i = 0; i < count && i < max_count; i++) {
        const LineZeroRange *code = &function->line_zero_ranges.items[i];
        AUTO_FREE char *start = format_section_address(function->address_section, code->address);
        print_escaped(out, "    at %s..0x%" PRIx64, start, code->address + code->size);
        if (code->previous_line.file && code->previous_line.line) {
            AUTO_FREE char *path = path_shorten(code->previous_line.file);
            print_escaped(out, ", after %s:%" PRIu32, path, code->previous_line.line);
        }
        fputc('\n', out);
    }
    if (count > max_count)
        fprintf(out, "    and %s more in this function\n",
                format_thousands(count - max_count).text);
}

void json_write_metrics(JsonWriter *json, const Coverage coverage[COVERAGE_COUNT])
{
    jw_begin_object(json, "coverage");
    for (CoverageId metric = 0; metric < COVERAGE_COUNT; metric++) {
        jw_begin_inline_object(json, metric_table[metric].name);
        jw_write_number(json, "covered", coverage[metric].covered);
        jw_write_number(json, "total", coverage[metric].total);
        jw_end_object(json);
    }
    jw_end_object(json);
}

void json_write_function(JsonWriter *json, const char *key, const FunctionMetrics *function)
{
    jw_begin_inline_object(json, key);
    jw_write_string(json, "symbol", function->symbol);
    jw_write_string(json, "function", function->name);
    jw_write_address(json, "address", function->address);
    jw_write_string(json, "address_section", function->address_section);
    jw_write_number(json, "size", range_get_size(function->code));
    json_write_metrics(json, function->coverage);
    jw_begin_array(json, "line_zero");
    vec_each (code, &function->line_zero_ranges) {
        jw_begin_inline_object(json, nullptr);
        jw_write_address(json, "address", code->address);
        jw_write_number(json, "size", code->size);
        jw_write_source(json, "after",
                        code->previous_line.line ? code->previous_line : (SourceLine){});
        jw_end_object(json);
    }
    jw_end_array(json);
    jw_end_object(json);
}
