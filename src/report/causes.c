#include "report/causes.h"

static uint64_t measure_code(Ranges *code, const CheckedFile *file)
{
    ranges_normalize(code);
    const uint64_t size = ranges_count_covered(code, (Range){0, UINT64_MAX});
    return size < file->lint.code_size ? size : file->lint.code_size;
}

static Impact measure_impact(const CheckedFile *file, const FindingList *findings)
{
    Impact impact = {.finding_count = findings->count};
    Ranges affected = {}, broken = {};
    vec_each (item, findings) {
        const Finding *finding = *item;
        impact.severity = finding->severity > impact.severity ? finding->severity : impact.severity;
        impact.sample_count += finding->sample_count;
        vec_push(&affected, finding->affected_code);
        if (rule_has_trait(finding->rule, TRAIT_BREAKS_UNWINDING))
            vec_push(&broken, finding->affected_code);
    }
    impact.affected_size = measure_code(&affected, file);
    impact.broken_unwind_size = measure_code(&broken, file);
    vec_free(&affected);
    vec_free(&broken);
    return impact;
}

static void add_impact(Impact *sum, Impact addend)
{
    sum->sample_count += addend.sample_count;
    sum->broken_unwind_size += addend.broken_unwind_size;
    sum->affected_size += addend.affected_size;
    sum->finding_count += addend.finding_count;
    sum->severity = addend.severity > sum->severity ? addend.severity : sum->severity;
}

/* Negative if `a` comes first. */
static int compare_descending(uint64_t a, uint64_t b)
{
    return (a < b) - (a > b);
}

/* Missing DWARF affects all the code of a file, so it must not outrank broken unwinding. */
static int compare_impacts(const Impact *a, const Impact *b)
{
    const uint64_t keys[][2] = {{a->sample_count, b->sample_count},
                                {a->broken_unwind_size, b->broken_unwind_size},
                                {a->severity, b->severity},
                                {a->affected_size, b->affected_size}};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (keys[i][0] != keys[i][1])
            return compare_descending(keys[i][0], keys[i][1]);
    return 0;
}

static int compare_impact_members(const void *a, const void *b, void *offset)
{
    const size_t *bytes = offset;
    return compare_impacts((const Impact *)((const char *)a + *bytes),
                           (const Impact *)((const char *)b + *bytes));
}

/* glibc's qsort is a merge sort, so equal items keep their order. */
#define vec_sort_by_impact(vec)                                                                    \
    ((vec)->count                                                                                  \
         ? qsort_r((vec)->items, (vec)->count, sizeof *(vec)->items, compare_impact_members,       \
                   &(size_t){offsetof(typeof(*(vec)->items), impact)})                             \
         : (void)0)

static bool is_accepted(FileFilter filter, const CheckedFile *file)
{
    return !filter.accepts || filter.accepts(filter.context, file);
}

static Cause *find_or_add_cause(Causes *causes, const Finding *finding)
{
    vec_each (cause, causes)
        if (finding_has_same_cause(cause->first, finding))
            return cause;
    vec_push(causes, {.first = finding});
    return vec_last(causes);
}

static void add_file_to_causes(Causes *causes, const CheckedFile *file)
{
    Cause *cause = nullptr;
    vec_each (entry, &file->entries) {
        if (entry->disposition != DISPOSITION_REPORTED)
            continue;
        if (!cause || !finding_has_same_cause(cause->first, entry->finding))
            cause = find_or_add_cause(causes, entry->finding);
        if (!cause->files.count || vec_last(&cause->files)->file != file)
            vec_push(&cause->files, {.file = file});
        vec_push(&vec_last(&cause->files)->findings, entry->finding);
    }
}

static int compare_causes(const void *left, const void *right)
{
    const Cause *a = left, *b = right;
    if (a->first->severity != b->first->severity)
        return compare_descending(a->first->severity, b->first->severity);
    const int order = compare_impacts(&a->impact, &b->impact);
    return order ? order : -compare_descending(a->first->rule, b->first->rule);
}

Causes causes_rank(const Report *report, FileFilter filter)
{
    Causes causes = {};
    vec_each (file, &report->files)
        if (is_accepted(filter, *file))
            add_file_to_causes(&causes, *file);
    vec_each (cause, &causes) {
        vec_each (member, &cause->files) {
            member->impact = measure_impact(member->file, &member->findings);
            add_impact(&cause->impact, member->impact);
        }
        vec_sort_by_impact(&cause->files);
        cause->first = cause->files.items[0].findings.items[0];
    }
    if (causes.count)
        qsort(causes.items, causes.count, sizeof *causes.items, compare_causes);
    return causes;
}

void causes_free(Causes *causes)
{
    vec_each (cause, causes) {
        vec_each (member, &cause->files)
            vec_free(&member->findings);
        vec_free(&cause->files);
    }
    vec_free(causes);
}

/* The members of a package are consecutive among the inputs. */
static RankedPackage *find_or_add_package(RankedPackages *packages, const CheckedFile *file)
{
    const char *path = file->lint.path;
    const size_t length = file->is_in_package && file->member_offsets.count
                              ? file->member_offsets.items[0]
                              : strlen(path);
    if (!packages->count || vec_last(packages)->path_length != length ||
        memcmp(vec_last(packages)->path, path, length) != 0)
        vec_push(packages, {path, length, .files = {}});
    return vec_last(packages);
}

RankedPackages packages_rank(const Report *report, FileFilter filter)
{
    RankedPackages packages = {};
    FindingList findings = {};
    vec_each (file, &report->files) {
        if (!is_accepted(filter, *file))
            continue;
        findings.count = 0;
        vec_each (entry, &(*file)->entries)
            if (entry->disposition == DISPOSITION_REPORTED &&
                entry->finding->severity > SEVERITY_NOTE)
                vec_push(&findings, entry->finding);
        RankedPackage *package = find_or_add_package(&packages, *file);
        vec_push(&package->files, {*file, measure_impact(*file, &findings)});
        add_impact(&package->impact, vec_last(&package->files)->impact);
    }
    vec_free(&findings);
    vec_each (package, &packages)
        vec_sort_by_impact(&package->files);
    vec_sort_by_impact(&packages);
    return packages;
}

void packages_free(RankedPackages *packages)
{
    vec_each (package, packages)
        vec_free(&package->files);
    vec_free(packages);
}
