#include "profile.h"

#include "columns.h"
#include "core_messages.h"
#include "io/escape.h"
#include "markdown_common.h"

#include <inttypes.h>

/* Limits without --all. */
constexpr size_t MAX_SHOWN_BREAKS = 10;
constexpr size_t MAX_SHOWN_MODULES = 5;
constexpr size_t MAX_NAME_WIDTH = 56;

constexpr uint64_t MAX_PERF_STACK_SIZE = 65528; /* of perf record --call-graph dwarf,SIZE */

static void put_share(FILE *out, const ProfileSummary *summary, uint64_t count)
{
    fprintf(out, "%s (%s)", format_thousands(count).text,
            profile_format_share(summary, count).text);
}

static void put_truncation(FILE *out, const ProfileSummary *summary)
{
    const uint64_t required_size = summary->required_stack_size;
    fputs("  Truncated: ", out);
    put_share(out, summary, summary->truncated_count);
    if (summary->recorded_stack_size == 0) {
        fputs(", at the kernel's limit on frames; raise the sysctl kernel.perf_event_max_stack\n",
              out);
        return;
    }
    fprintf(out, ", whose recorded stack (at most %s bytes) ends first; ",
            format_thousands(summary->recorded_stack_size).text);
    if (required_size > MAX_PERF_STACK_SIZE)
        fprintf(out, "the deepest needs %s bytes, and perf records at most %s\n",
                format_thousands(required_size).text, format_thousands(MAX_PERF_STACK_SIZE).text);
    else if (required_size > summary->recorded_stack_size)
        fprintf(out, "--call-graph dwarf,%" PRIu64 " would have been enough\n",
                (required_size + 7) & ~UINT64_C(7));
    else
        fprintf(out, "--call-graph dwarf,SIZE records up to %s bytes\n",
                format_thousands(MAX_PERF_STACK_SIZE).text);
}

static void put_counts(FILE *out, const CheckedProfile *profile, TextStyle style)
{
    const ProfileSummary *summary = &profile->summary;
    text_write_path(out, profile->file->lint.path, style.color);
    text_write_count(out, summary->sample_count, "sample");
    fputs(summary->recorded_stack_size ? " with stacks" : " with frame-pointer callchains", out);
    fputs(summary->broken_count ? "\n" : ", none broken\n", out);
    if (summary->broken_count) {
        fputs("  Broken: ", out);
        put_share(out, summary, summary->broken_count);
        if (summary->repaired_count)
            fprintf(
                out,
                ", of which the machine code repairs %s; --format folded gives the repaired stacks",
                format_thousands(summary->repaired_count).text);
        fputc('\n', out);
    }
    if (summary->truncated_count)
        put_truncation(out, summary);
    if (summary->stackless_count)
        fprintf(out, "  Not counted: %s without a user stack\n",
                format_thousands(summary->stackless_count).text);
    if (profile->lost_count)
        fprintf(out, "  Not counted: %s that the kernel dropped\n",
                format_thousands(profile->lost_count).text);
}

static void put_break(FILE *out, const ProfileSummary *summary, const ProfileBreak *stack_break,
                      TextStyle style)
{
    const ProfileFunction *function = &summary->functions.items[stack_break->function_index];
    fprintf(out, "  %9s %6s %9s  ", format_thousands(stack_break->sample_count).text,
            profile_format_share(summary, stack_break->sample_count).text,
            format_thousands(stack_break->repaired_count).text);
    put_core_function(out, &(CoreFunction){.demangled_name = function->name}, MAX_NAME_WIDTH,
                      style);
    const char *path = function->module_path;
    print_escaped(out, "  (%s%s0x%" PRIx64 ")",
                  path ? get_path_suffix(path, style.all ? SIZE_MAX : 0) : "", path ? ":" : "",
                  stack_break->address);
    fprintf(out, "\n%32s%s%s\n", "", profile_get_break_cause(stack_break).text,
            stack_break->is_runtime_stub ? " (excused: the toolchain's own code)" : "");
}

static void put_breaks(FILE *out, const CheckedProfile *profile, TextStyle style)
{
    const ProfileSummary *summary = &profile->summary;
    if (summary->breaks.count == 0)
        return;
    const CheckedFile *file = profile->file;
    fputs("\n    samples  share  repaired  where the stack breaks", out);
    if (file->entries.count)
        fprintf(out, " [%s]", rule_table[RULE_PROFILE_STACK_BROKEN].name);
    fputc('\n', out);
    size_t hidden_count = 0;
    uint64_t hidden_sample_count = 0;
    vec_each (stack_break, &summary->breaks) {
        if (style.all || (size_t)(stack_break - summary->breaks.items) < MAX_SHOWN_BREAKS) {
            put_break(out, summary, stack_break, style);
        } else {
            hidden_count++;
            hidden_sample_count += stack_break->sample_count;
        }
    }
    if (hidden_count)
        fprintf(out, "  %9s %6s %9s  in %s more (--all lists them)\n",
                format_thousands(hidden_sample_count).text,
                profile_format_share(summary, hidden_sample_count).text, "",
                format_thousands(hidden_count).text);
    if (file->entries.count)
        text_write_help(out, file->entries.items->finding, style.color);
}

/* With --all, the modules are listed like any other file. */
static void put_module_findings(FILE *out, const CheckedProfile *profile, TextStyle style)
{
    bool has_help[RULE_COUNT] = {};
    size_t count = 0;
    vec_each (module, &profile->modules) {
        vec_each (entry, &(*module)->entries) {
            if (entry->disposition != DISPOSITION_REPORTED || count++ >= MAX_SHOWN_MODULES)
                continue;
            fputs(count == 1 ? "\n" : "", out);
            text_write_finding(out, (*module)->lint.path, entry->finding, style.color);
            if (!has_help[entry->finding->rule] &&
                entry->finding->rule != RULE_CORE_MODULE_UNVERIFIED)
                text_write_help(out, entry->finding, style.color);
            has_help[entry->finding->rule] = true;
        }
    }
    if (count > MAX_SHOWN_MODULES)
        fprintf(out, "... %s more (--all lists them)\n",
                format_thousands(count - MAX_SHOWN_MODULES).text);
}

void text_write_profile(FILE *out, const CheckedProfile *profile, TextStyle style)
{
    FindingCounts counts = {};
    finding_counts_add(&counts, profile->file);
    vec_each (module, &profile->modules)
        finding_counts_add(&counts, *module);
    if (profile->summary.sample_count == 0 ||
        (style.quiet && !text_has_shown_findings(&counts, style)))
        return;
    MemoryStream buffer;
    FILE *stream = memory_stream_open(&buffer);
    put_counts(stream, profile, style);
    put_breaks(stream, profile, style);
    if (!style.all)
        put_module_findings(stream, profile, style);
    fputc('\n', stream);
    if (!style.all && !style.quiet && profile->modules.count == 0) {
        text_write_path(stream, profile->file->lint.path, style.color);
        text_write_finding_counts(stream, &counts, style.color);
        fputc('\n', stream);
    }
    memory_stream_close(&buffer);
    AUTO_FREE char *text = buffer.text;
    if (style.all)
        fputs(text, out);
    else
        put_wrapped(out, text);
}
