#include "fix_result.h"

#include "base/demangle.h"
#include "io/escape.h"
#include "repair/rewrite.h"
#include "text_common.h"

#include <inttypes.h>

constexpr size_t MAX_LISTED_FUNCTIONS = 20;

static void write_outcome(FILE *out, const FixResult *result)
{
    size_t section_count = 0;
    for (RepairedSection section = 0; section < REPAIRED_SECTION_COUNT; section++) {
        if (!result->changed_sections[section])
            continue;
        if (section_count++ == 0) {
            fputs("fixed ", out);
            text_write_count(out, result->fixed_count, "finding");
            fputs("; rewrote", out);
        }
        fprintf(out, "%s %s", section_count > 1 ? "," : "", repaired_section_get_name(section));
    }
    if (section_count == 0)
        fputs(result->unfixed.count > 0 ? "nothing could be fixed" : "nothing to fix", out);
    if (result->output_path)
        print_escaped(out, "; written to %s", result->output_path);
    fputc('\n', out);
}

static void write_unfixed_functions(FILE *out, const UnfixedFunctions *functions, size_t limit)
{
    for (size_t i = 0; i < functions->count && i < limit; i++) {
        const UnfixedFunction *function = &functions->items[i];
        fprintf(out, "  not fixed: 0x%" PRIx64, function->address);
        if (function->symbol) {
            AUTO_FREE char *name = demangle_symbol(function->symbol);
            fputc(' ', out);
            text_write_abridged(out, name);
        }
        print_escaped(out, ": %s", function->reason);
        fputc('\n', out);
    }
    if (functions->count > limit) {
        fputs("  not fixed: ", out);
        text_write_count(out, functions->count - limit, "more function");
        fputs("; --all lists them\n", out);
    }
}

void text_write_fix_result(FILE *out, const CheckedFile *file, TextStyle style)
{
    const FixResult *result = file->fix_result;
    if (!result)
        return;
    text_write_path(out, file->lint.path, style.color);
    write_outcome(out, result);
    vec_each (note, &result->notes)
        fprintf(out, "  note: %s\n", *note);
    write_unfixed_functions(out, &result->unfixed, style.all ? SIZE_MAX : MAX_LISTED_FUNCTIONS);
}

void json_write_fix_result(JsonWriter *json, const CheckedFile *file)
{
    const FixResult *result = file->fix_result;
    if (!result)
        return;
    jw_begin_object(json, "fixed");
    jw_write_number(json, "count", result->fixed_count);
    jw_begin_array(json, "sections");
    for (RepairedSection section = 0; section < REPAIRED_SECTION_COUNT; section++)
        if (result->changed_sections[section])
            jw_write_string(json, nullptr, repaired_section_get_name(section));
    jw_end_array(json);
    jw_begin_array(json, "notes");
    vec_each (note, &result->notes)
        jw_write_string(json, nullptr, *note);
    jw_end_array(json);
    jw_begin_array(json, "unfixed");
    vec_each (function, &result->unfixed) {
        jw_begin_inline_object(json, nullptr);
        jw_write_string(json, "symbol", function->symbol);
        jw_write_address(json, "address", function->address);
        jw_write_string(json, "reason", function->reason);
        jw_end_object(json);
    }
    jw_end_array(json);
    jw_end_object(json);
}
