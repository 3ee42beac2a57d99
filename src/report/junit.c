/* JUnit XML: a test case for each finding, each skipped rule and each file that is clean. */
#include "report/ci_formats.h"

#include "io/escape.h"

#include <inttypes.h>

/* Keeps a report of ordinary names under the 30 MB that GitLab reads. */
constexpr size_t MAX_FINDINGS = 25'000;

typedef enum {
    CASE_PASSED,
    CASE_FAILURE,
    CASE_ERROR,
    CASE_SKIPPED,
    CASE_OUTCOME_COUNT
} CaseOutcome;

typedef struct {
    CaseOutcome outcome;
    const char *path;
    const char *name; /* unique: readers drop cases whose names repeat */
    const char *type;
    const char *message; /* or nullptr */
    const char *help;    /* or nullptr */
} TestCase;

typedef struct {
    VEC(TestCase) cases;
    Arena arena;
} TestSuite;

static void add_annotation(TestSuite *suite, const Annotation *annotation, Severity fail_on)
{
    const Finding *finding = annotation->entry ? annotation->entry->finding : nullptr;
    const bool fails =
        annotation->severity == SEVERITY_ERROR || (finding && annotation->severity >= fail_on);
    const bool unchecked = !finding && annotation->notice->kind == NOTICE_NOT_CHECKED;
    const char *subject = finding && finding->function ? finding->function : annotation->path;
    AUTO_FREE char *message = annotation_format_message(annotation);
    vec_push(&suite->cases,
             {.outcome = unchecked ? CASE_ERROR : (fails ? CASE_FAILURE : CASE_PASSED),
              .path = annotation->path,
              .name = arena_printf(&suite->arena, "%s in %s [%016" PRIx64 "]", annotation->name,
                                   subject, annotation->fingerprint),
              .type = annotation->name,
              .message = arena_strdup(&suite->arena, message),
              .help = finding ? rule_table[finding->rule].help : nullptr});
}

static void add_file(TestSuite *suite, const CheckedFile *file)
{
    const char *path = file->lint.path;
    FindingCounts counts = {};
    finding_counts_add(&counts, file);
    if (!file->lint.error && counts.baselined + counts.excepted == file->entries.count)
        vec_push(&suite->cases,
                 {.path = path, .name = arena_printf(&suite->arena, "no findings in %s", path)});

    const SkippedRule *previous = nullptr;
    vec_each (skip, &file->lint.skipped) {
        const char *rule = rule_table[skip->rule].name;
        if (!previous || previous->rule != skip->rule)
            vec_push(&suite->cases, {.outcome = CASE_SKIPPED,
                                     .path = path,
                                     .name = arena_printf(&suite->arena, "%s in %s", rule, path),
                                     .message = skip->reason});
        previous = skip;
    }
}

static void put_attribute(FILE *out, const char *name, const char *value)
{
    if (!value)
        return;
    fprintf(out, " %s=\"", name);
    write_escaped(out, ESCAPE_XML, value);
    fputc('"', out);
}

static void put_case(FILE *out, const TestCase *test)
{
    static const char *const elements[CASE_OUTCOME_COUNT] = {"system-out", "failure", "error",
                                                             "skipped"};
    fputs("    <testcase", out);
    put_attribute(out, "classname", test->path);
    put_attribute(out, "name", test->name);
    if (!test->message) {
        fputs("/>\n", out);
        return;
    }
    fprintf(out, "><%s", elements[test->outcome]);
    if (test->outcome != CASE_PASSED) {
        put_attribute(out, "type", test->type);
        put_attribute(out, "message", test->message);
    }
    fputc('>', out);
    write_escaped(out, ESCAPE_XML, test->message);
    if (test->help) {
        fputs("&#10;help: ", out);
        write_escaped(out, ESCAPE_XML, test->help);
    }
    fprintf(out, "</%s></testcase>\n", elements[test->outcome]);
}

static void put_suite(FILE *out, const TestSuite *suite)
{
    size_t counts[CASE_OUTCOME_COUNT] = {};
    vec_each (test, &suite->cases)
        counts[test->outcome]++;
    AUTO_FREE char *totals =
        mem_printf("name=\"dwlint\" tests=\"%zu\" failures=\"%zu\" errors=\"%zu\"",
                   suite->cases.count, counts[CASE_FAILURE], counts[CASE_ERROR]);
    fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n", out);
    fprintf(out, "<testsuites %s>\n  <testsuite %s skipped=\"%zu\">\n", totals, totals,
            counts[CASE_SKIPPED]);
    vec_each (test, &suite->cases)
        put_case(out, test);
    fputs("  </testsuite>\n</testsuites>\n", out);
}

void write_junit(FILE *out, const Report *report, Severity fail_on)
{
    Annotations annotations = {};
    annotations_collect(report, &annotations);
    TestSuite suite = {};
    for (size_t i = 0; i < annotations.count && i < MAX_FINDINGS; i++)
        add_annotation(&suite, &annotations.items[i], fail_on);
    if (annotations.count > MAX_FINDINGS) {
        AUTO_FREE char *message =
            format_omitted_message(annotations.count - MAX_FINDINGS, "CI services");
        vec_push(&suite.cases, {.outcome = CASE_SKIPPED,
                                .path = "dwlint",
                                .name = "findings omitted",
                                .message = arena_strdup(&suite.arena, message)});
    }
    vec_each (file, &report->files)
        add_file(&suite, *file);

    put_suite(out, &suite);
    vec_free(&suite.cases);
    arena_deinit(&suite.arena);
    vec_free(&annotations);
}
