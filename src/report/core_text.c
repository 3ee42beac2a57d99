#include "core_stacks.h"

#include "base/bitmap.h"
#include "base/sort.h"
#include "columns.h"
#include "core_diagnosis.h"
#include "core_groups.h"
#include "core_messages.h"
#include "io/escape.h"

#include <inttypes.h>

/* Limits without --all. At most one finding per rule is shown. */
constexpr size_t MAX_SHOWN_FINDINGS = 4;
constexpr size_t MAX_SHOWN_MODULES = 5;
constexpr size_t MAX_SHOWN_PATHS = 3; /* of a group of cores */

/* A finding, and the file that has it. */
typedef struct {
    const CheckedFile *file;
    const ReportEntry *entry;
} FindingRef;

typedef VEC(FindingRef) FindingRefs;

/* Collects the findings that affect frames, in stack order, then the other TRAIT_CORE_ONLY
 * findings. */
static void collect_finding_refs(const CheckedCore *core, FindingRefs *refs)
{
    const size_t count = core->modules.count;
    Bitmap *seen = mem_alloc(count + 1, sizeof *seen);
    for (size_t i = 0; i <= count; i++)
        seen[i] = bitmap_new((i < count ? core->modules.items[i] : core->file)->entries.count);

    vec_each (stack, &core->report.stacks) {
        vec_each (frame, &stack->frames) {
            const SymbolizedPc *symbolized = core_get_pc_info(&core->report, frame);
            const CheckedFile *file = get_file_for_pc(core, symbolized);
            Bitmap *seen_in_file =
                &seen[symbolized->module == NO_MODULE ? count : symbolized->module];
            vec_each (index, &symbolized->findings) {
                if (!bitmap_has(seen_in_file, *index))
                    vec_push(refs, {file, &file->entries.items[*index]});
                bitmap_add(seen_in_file, *index);
            }
        }
    }
    for (size_t i = 0; i <= count; i++) {
        const CheckedFile *file = i < count ? core->modules.items[i] : core->file;
        vec_each (entry, &file->entries)
            if (rule_has_trait(entry->finding->rule, TRAIT_CORE_ONLY) &&
                entry->disposition == DISPOSITION_REPORTED &&
                !bitmap_has(&seen[i], (uint64_t)(entry - file->entries.items)))
                vec_push(refs, {file, entry});
        bitmap_free(&seen[i]);
    }
    free(seen);
}

static void put_finding_ref(FILE *out, const FindingRef *ref, bool with_help, bool color)
{
    const Finding *finding = ref->entry->finding;
    text_write_finding(out, ref->file->lint.path, finding, color);
    put_disposition(out, ref->entry);
    if (with_help)
        text_write_help(out, finding, color);
}

/* Such as "... 2 more debug-info-missing, 1 more line-gap". */
static void put_hidden_findings(FILE *out, const size_t *hidden)
{
    bool is_first = true;
    for (RuleId rule = 0; rule < RULE_COUNT; rule++) {
        if (hidden[rule] == 0)
            continue;
        fprintf(out, "%s %s more %s", is_first ? "..." : ",", format_thousands(hidden[rule]).text,
                rule_table[rule].name);
        is_first = false;
    }
    fputs(is_first ? "" : " (--all lists them)\n", out);
}

static void put_findings(FILE *out, const CheckedCore *core, TextStyle style)
{
    FindingRefs refs = {};
    collect_finding_refs(core, &refs);
    const ReportEntry *diagnosis = find_diagnosis_entry(core);
    size_t counts[RULE_COUNT] = {}, hidden[RULE_COUNT] = {}, shown = 0;
    for (Severity severity = SEVERITY_COUNT; severity-- > 0;) {
        vec_each (ref, &refs) {
            const Finding *finding = ref->entry->finding;
            if (finding->severity != severity || !is_shown_for_core(finding, style) ||
                ref->entry == diagnosis)
                continue;
            const bool is_first = counts[finding->rule]++ == 0;
            if (style.all || (is_first && shown < MAX_SHOWN_FINDINGS)) {
                put_finding_ref(out, ref, is_first, style.color);
                shown++;
            } else {
                hidden[finding->rule]++;
            }
        }
    }
    put_hidden_findings(out, hidden);
    fputs(shown ? "\n" : "", out);
    vec_free(&refs);
}

/* Lists the rules with errors, since they fail the run though most affect no frame and are not
 * shown. */
static void put_error_rules(FILE *out, const CheckedFile *file)
{
    RuleId last = RULE_COUNT;
    vec_each (entry, &file->entries) {
        const Finding *finding = entry->finding;
        if (entry->disposition == DISPOSITION_REPORTED && finding->severity == SEVERITY_ERROR &&
            finding->rule != last) {
            fprintf(out, "%s%s", last == RULE_COUNT ? "; errors of " : ", ",
                    rule_table[finding->rule].name);
            last = finding->rule;
        }
    }
}

static bool has_rule(const CheckedFile *file, RuleId rule)
{
    vec_each (finding, &file->lint.findings)
        if (finding->rule == rule)
            return true;
    return false;
}

static void put_module(FILE *out, const CheckedFile *file, bool color)
{
    text_write_path(out, file->lint.path, color);
    if (file->lint.error) {
        print_escaped(out, "could not be checked: %s", file->lint.error);
        fputc('\n', out);
        return;
    }
    FindingCounts counts = {};
    finding_counts_add(&counts, file);
    text_write_finding_counts(out, &counts, color);
    put_error_rules(out, file);
    fputs(has_rule(file, RULE_DEBUG_INFO_MISSING) ? "; no debug info\n" : "\n", out);
}

/* Modules with errors come first, then those that contain a frame of the first thread. */
static void put_modules(FILE *out, const CheckedCore *core, TextStyle style)
{
    const size_t count = core->modules.count;
    AUTO_FREE bool *has_frame = mem_alloc(count, sizeof *has_frame);
    if (core->report.stacks.count > 0) {
        vec_each (frame, &core->report.stacks.items->frames) {
            const size_t module = core_get_pc_info(&core->report, frame)->module;
            if (module != NO_MODULE)
                has_frame[module] = true;
        }
    }
    size_t shown = 0, failing = 0;
    for (size_t i = 0; i < count; i++) {
        if (checked_file_has_errors(core->modules.items[i]) &&
            (failing++ < MAX_SHOWN_MODULES || style.all)) {
            put_module(out, core->modules.items[i], style.color);
            shown++;
        }
    }
    failing -= shown;
    for (size_t i = 0; i < count; i++) {
        if (!checked_file_has_errors(core->modules.items[i]) &&
            (style.all || (has_frame[i] && shown < MAX_SHOWN_MODULES))) {
            put_module(out, core->modules.items[i], style.color);
            shown++;
        }
    }
    if (shown < count) {
        fputs("... ", out);
        text_write_count(out, count - shown, "more module");
        fprintf(out, ", %s with errors (--all lists them)\n",
                failing ? format_thousands(failing).text : "none");
    }
}

static void put_group_heading(FILE *out, const GroupedCore *group, size_t count, TextStyle style)
{
    const size_t path_count = style.all || count < MAX_SHOWN_PATHS ? count : MAX_SHOWN_PATHS;
    fprintf(out, "%s %s have the same stack", format_thousands(count).text,
            group->core->report.pid ? "processes" : "cores");
    for (size_t i = 0; i < path_count; i++)
        print_escaped(out, "%s %s", i ? "," : ":", group[i].core->file->lint.path);
    if (path_count < count)
        fprintf(out, " and %s more", format_thousands(count - path_count).text);
    fputc('\n', out);
}

/* The first core of each group stands for the others. */
static void put_cores(FILE *out, const Report *report, TextStyle style)
{
    GroupedCores cores = {};
    group_cores(report, style.all, &cores);
    for (size_t first = 0, end; first < cores.count; first = end) {
        const GroupedCore *group = &cores.items[first];
        end = vec_upper_bound(&cores, order, group->order);
        if (end - first > 1)
            put_group_heading(out, group, end - first, style);
        text_write_diagnosis(out, group->core, style);
        text_write_stacks(out, group->core, style);
        put_findings(out, group->core, style);
        put_modules(out, group->core, style);
        fputc('\n', out);
    }
    vec_free(&cores);
}

void text_write_cores(FILE *out, const Report *report, TextStyle style)
{
    if (style.all) {
        put_cores(out, report, style);
        return;
    }
    AUTO_FREE char *text = nullptr;
    size_t size;
    FILE *buffer = open_memstream(&text, &size);
    if (!buffer)
        mem_exit_out_of_memory();
    put_cores(buffer, report, style);
    if (fclose(buffer) != 0)
        mem_exit_out_of_memory();
    put_wrapped(out, text);
}
