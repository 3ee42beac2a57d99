#include "baseline_builder.h"

#include "base/sort.h"
#include "definition_index.h"
#include "gate/identity.h"
#include "io/number.h"
#include "renames.h"

/* How many entries are compared on each side of a file's insertion index. */
constexpr size_t SEARCH_RADIUS = 64;

typedef struct {
    uint64_t key;
    uint64_t remaining;
    uint64_t file_key; /* the hash of its name */
    RuleId rule;       /* RULE_COUNT if this version does not know the rule */
} Quota;

typedef VEC(Quota) Quotas;

typedef struct {
    uint64_t key; /* the hash of its name */
    MetricSnapshot *snapshot;
} BaselineEntry;

typedef struct {
    uint64_t key; /* the hash of its name */
} FileNameHash;

struct Baseline {
    int version;
    VEC(BaselineEntry) files; /* sorted by key, reversed directory, and code size */
    Quotas findings;          /* by identity */
    Quotas calls;             /* by identity and callee; only used to determine which call is new */
    /* By file and rule, if it has per-unit entries; `remaining` is 0 once a summary matches. */
    Quotas by_unit;
    FileRenames renames;
    FileRenames prefix_renames;      /* weaker evidence than a match by functions */
    DefinitionIndex unmatched_files; /* the `files` whose name no input has */
    VEC(FileNameHash) known_names;   /* of every file, with or without a snapshot; sorted */
    bool has_all_names;              /* false if only the files with findings are recorded */
};

static uint64_t hash_file_name(const char *normalized_name)
{
    return identity_hash_string(0, normalized_name);
}

static uint64_t hash_file_and_rule(uint64_t file_key, RuleId rule)
{
    return identity_hash_string(file_key, rule_table[rule].name);
}

static RuleId find_rule_by_name(const char *name)
{
    RuleId rule = 0;
    while (rule < RULE_COUNT && strcmp(rule_table[rule].name, name) != 0)
        rule++;
    return rule;
}

Baseline *baseline_new(void)
{
    return mem_alloc(1, sizeof(Baseline));
}

static void add_known_name(Baseline *baseline, uint64_t key)
{
    if (baseline->known_names.count == 0 || vec_last(&baseline->known_names)->key != key)
        vec_push(&baseline->known_names, {key});
}

static void add_finding_quota(Baseline *baseline, Quota quota, const char *name)
{
    vec_push(&baseline->findings, quota);
    add_known_name(baseline, quota.file_key);
    if (*name && quota.rule < RULE_COUNT && rule_has_trait(quota.rule, TRAIT_PER_UNIT))
        vec_push(&baseline->by_unit,
                 {.key = hash_file_and_rule(quota.file_key, quota.rule), .remaining = 1});
}

uint64_t baseline_add_finding(Baseline *baseline, const char *file, const char *rule,
                              const char *name, uint64_t count)
{
    const uint64_t identity = identity_compute(rule, file, name);
    add_finding_quota(
        baseline, (Quota){identity, count, hash_file_name(file), find_rule_by_name(rule)}, name);
    return identity;
}

void baseline_add_callee(Baseline *baseline, uint64_t identity, const char *callee)
{
    AUTO_FREE char *name = mem_strdup(callee);
    truncate_callee_name(name);
    vec_push(&baseline->calls, {.key = identity_hash_string(identity, name), .remaining = 1});
}

void baseline_add_snapshot(Baseline *baseline, MetricSnapshot *snapshot)
{
    vec_push(&baseline->files, {hash_file_name(snapshot->name), snapshot});
    add_known_name(baseline, hash_file_name(snapshot->name));
    baseline->has_all_names = true;
}

/* Sorts `quotas` and merges equal keys: into their sum if `sum` is set, else their maximum. */
static void merge_quotas(Quotas *quotas, bool sum)
{
    vec_sort_by(quotas, key);
    size_t retained_count = 0;
    vec_each (quota, quotas) {
        Quota *last = retained_count ? &quotas->items[retained_count - 1] : nullptr;
        if (!last || last->key != quota->key)
            quotas->items[retained_count++] = *quota;
        else if (sum)
            last->remaining += quota->remaining;
        else if (quota->remaining > last->remaining)
            last->remaining = quota->remaining;
    }
    quotas->count = retained_count;
}

static size_t get_common_suffix_length(const char *a, const char *b)
{
    const size_t lengths[] = {strlen(a), strlen(b)};
    size_t common = 0;
    while (common < lengths[0] && common < lengths[1] &&
           a[lengths[0] - 1 - common] == b[lengths[1] - 1 - common])
        common++;
    return common;
}

static uint64_t get_code_size(const MetricSnapshot *snapshot)
{
    return snapshot->coverage[COVERAGE_EXPLAINED].total;
}

/* Directories are compared from the end, so that those with a common suffix are adjacent. */
static int compare_baseline_entries(const void *left, const void *right)
{
    const BaselineEntry *a = left, *b = right;
    if (a->key != b->key)
        return a->key < b->key ? -1 : 1;
    assert(a->snapshot && b->snapshot);
    const char *first = a->snapshot->directory, *second = b->snapshot->directory;
    const size_t common = get_common_suffix_length(first, second);
    const size_t prefix_lengths[] = {strlen(first) - common, strlen(second) - common};
    if (prefix_lengths[0] > 0 || prefix_lengths[1] > 0)
        return (prefix_lengths[0] ? (uint8_t)first[prefix_lengths[0] - 1] : 0) -
               (prefix_lengths[1] ? (uint8_t)second[prefix_lengths[1] - 1] : 0);
    return (get_code_size(a->snapshot) > get_code_size(b->snapshot)) -
           (get_code_size(a->snapshot) < get_code_size(b->snapshot));
}

void baseline_finalize(Baseline *baseline, int version)
{
    baseline->version = version;
    vec_sort_by(&baseline->known_names, key);
    /* A line duplicated by a version control merge must not double the quota. */
    merge_quotas(&baseline->findings, false);
    merge_quotas(&baseline->calls, true);
    merge_quotas(&baseline->by_unit, false);
    if (baseline->files.count > 0)
        qsort(baseline->files.items, baseline->files.count, sizeof(BaselineEntry),
              compare_baseline_entries);
}

static void add_findings(Baseline *baseline, CheckedFile *file)
{
    /* recomputed, since an older build's file takes the newer one's name. */
    assign_entry_identities(file);
    const char *file_name = file->name;
    vec_each (entry, &file->entries) {
        if (!baseline_is_recordable(entry))
            continue;
        add_finding_quota(
            baseline, (Quota){entry->identity, 1, hash_file_name(file_name), entry->finding->rule},
            entry->subject);
        if (entry->callee)
            baseline_add_callee(baseline, entry->identity, entry->callee);
    }
}

Baseline *baseline_from_report(Report *report)
{
    Baseline *baseline = baseline_new();
    baseline->has_all_names = true;
    vec_each (file, &report->files) {
        add_known_name(baseline, hash_file_name((*file)->name));
        add_findings(baseline, *file);
        if ((*file)->snapshot)
            baseline_add_snapshot(baseline, (*file)->snapshot);
        (*file)->snapshot = nullptr;
    }
    merge_quotas(&baseline->findings, true);
    baseline_finalize(baseline, BASELINE_VERSION);
    return baseline;
}

void baseline_free(Baseline *baseline)
{
    if (!baseline)
        return;
    vec_each (file, &baseline->files)
        snapshot_free(file->snapshot);
    vec_free(&baseline->files);
    vec_free(&baseline->findings);
    vec_free(&baseline->calls);
    vec_free(&baseline->by_unit);
    vec_free(&baseline->renames);
    vec_free(&baseline->prefix_renames);
    vec_free(&baseline->known_names);
    definition_index_deinit(&baseline->unmatched_files);
    free(baseline);
}

static void index_unmatched_files(Baseline *baseline, const FileNames *names)
{
    VEC(FileNameHash) matched = {};
    vec_each (name, names) {
        const char *old_name = renames_find_old_name(&baseline->renames, *name);
        vec_push(&matched, {hash_file_name(old_name ? old_name : *name)});
    }
    vec_sort_by(&matched, key);
    vec_each (file, &baseline->files)
        if (vec_lower_bound(&matched, key, file->key) == vec_upper_bound(&matched, key, file->key))
            definition_index_add(&baseline->unmatched_files, file->snapshot);
    definition_index_finalize(&baseline->unmatched_files);
    vec_free(&matched);
}

void baseline_match_names(Baseline *baseline, const FileNames *names)
{
    FileNames baseline_names = {};
    vec_each (file, &baseline->files)
        vec_push(&baseline_names, file->snapshot->name);
    renames_detect(&baseline->renames, STEM_AROUND_VERSION, &baseline_names, names);
    renames_detect(&baseline->prefix_renames, STEM_BEFORE_VERSION, &baseline_names, names);
    vec_free(&baseline_names);
    index_unmatched_files(baseline, names);
}

static const char *get_baseline_name(const Baseline *baseline, const CheckedFile *file)
{
    const char *old_name = renames_find_old_name(&baseline->renames, file->baseline_name);
    return old_name ? old_name : file->baseline_name;
}

bool baseline_has_snapshots(const Baseline *baseline)
{
    return baseline->files.count > 0;
}

static uint64_t get_size_difference(const MetricSnapshot *a, const MetricSnapshot *b)
{
    const uint64_t first = get_code_size(a), second = get_code_size(b);
    return first > second ? first - second : second - first;
}

static bool is_better_match(const MetricSnapshot *file, const MetricSnapshot *candidate,
                            const MetricSnapshot *best)
{
    const size_t common = get_common_suffix_length(file->directory, candidate->directory);
    const size_t best_common = get_common_suffix_length(file->directory, best->directory);
    return common != best_common
               ? common > best_common
               : get_size_difference(file, candidate) < get_size_difference(file, best);
}

/* Returns the lower bound of `file` in `baseline->files`. */
static size_t find_insertion_index(const Baseline *baseline, const BaselineEntry *file)
{
    size_t low = 0, high = baseline->files.count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (compare_baseline_entries(&baseline->files.items[middle], file) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static const MetricSnapshot *find_snapshot_by_name(const Baseline *baseline,
                                                   const FileRenames *renames,
                                                   const MetricSnapshot *file)
{
    const char *old_name = renames_find_old_name(renames, file->name);
    MetricSnapshot copy = *file;
    const BaselineEntry search_key = {hash_file_name(old_name ? old_name : file->name), &copy};
    const size_t index = find_insertion_index(baseline, &search_key);
    const MetricSnapshot *best = nullptr;
    for (size_t i = index > SEARCH_RADIUS ? index - SEARCH_RADIUS : 0;
         i < baseline->files.count && i < index + SEARCH_RADIUS; i++) {
        const BaselineEntry *entry = &baseline->files.items[i];
        if (entry->key == search_key.key && (!best || is_better_match(file, entry->snapshot, best)))
            best = entry->snapshot;
    }
    return best;
}

const MetricSnapshot *baseline_match_file(const Baseline *baseline, const MetricSnapshot *snapshot,
                                          CheckedFile *file)
{
    const MetricSnapshot *match = find_snapshot_by_name(baseline, &baseline->renames, snapshot);
    if (match)
        return match;
    match = definition_index_find_match(&baseline->unmatched_files, snapshot);
    if (!match)
        match = find_snapshot_by_name(baseline, &baseline->prefix_renames, snapshot);
    if (match)
        file->baseline_name = arena_strdup(&file->lint.arena, match->name);
    return match;
}

/* Returns true if inputs were checked, and the baseline has none of them. */
static bool is_unrelated_to_inputs(const Baseline *baseline, const Report *report)
{
    bool has_checked_file = false;
    vec_each (file, &report->files) {
        const uint64_t key = hash_file_name(get_baseline_name(baseline, *file));
        if (vec_lower_bound(&baseline->known_names, key, key) <
            vec_upper_bound(&baseline->known_names, key, key))
            return false;
        has_checked_file |= !(*file)->lint.error;
    }
    return baseline->has_all_names && has_checked_file;
}

void baseline_report_missing_files(const Baseline *baseline, Report *report)
{
    if (is_unrelated_to_inputs(baseline, report))
        report_add_notice(
            report, NOTICE_NOT_CHECKED, report->baseline, 0,
            "nothing was compared: none of its files has the name or the functions of an input; %s",
            report->is_comparison ? "give --compare an older build of these inputs"
                                  : "write it again with --write-baseline, or use --no-baseline");
    /* The number of input files with each name, at the index of that name's first entry. */
    AUTO_FREE size_t *match_counts = mem_alloc(baseline->files.count + 1, sizeof *match_counts);
    vec_each (file, &report->files) {
        const char *name = get_baseline_name(baseline, *file);
        const uint64_t key = hash_file_name(name);
        const size_t i = vec_lower_bound(&baseline->files, key, key);
        match_counts[i] += i < baseline->files.count && baseline->files.items[i].key == key;
    }
    const char *first = nullptr;
    size_t count = 0;
    vec_each (file, &baseline->files) {
        size_t *remaining = &match_counts[vec_lower_bound(&baseline->files, key, file->key)];
        if (*remaining > 0) {
            --*remaining;
            continue;
        }
        if (count++ == 0 || strcmp(file->snapshot->name, first) < 0)
            first = file->snapshot->name;
    }
    if (count == 1)
        report_add_notice(report, NOTICE_MISSING_FILE, report->baseline, 0,
                          "%s is not among the inputs of this run", first);
    else if (count > 1)
        report_add_notice(report, NOTICE_MISSING_FILE, report->baseline, 0,
                          "%s files are not among the inputs of this run, such as %s",
                          format_thousands(count).text, first);
}

static Quota *find_quota(const Quotas *quotas, uint64_t key)
{
    const size_t end_index = vec_upper_bound(quotas, key, key);
    return end_index && quotas->items[end_index - 1].key == key ? &quotas->items[end_index - 1]
                                                                : nullptr;
}

static bool consume_quota(const Quotas *quotas, uint64_t key)
{
    Quota *quota = find_quota(quotas, key);
    if (!quota || quota->remaining == 0)
        return false;
    quota->remaining--;
    return true;
}

static void apply_legacy_rule_names(Baseline *baseline, CheckedFile *file)
{
    const char *file_name = file->name;
    vec_each (entry, &file->entries) {
        const char *old_name = rule_table[entry->finding->rule].formerly;
        if (entry->disposition != DISPOSITION_REPORTED || !old_name)
            continue;
        if (consume_quota(&baseline->findings,
                          identity_compute(old_name, file_name, entry->subject)))
            entry->disposition = DISPOSITION_BASELINED;
    }
}

/* A summary finding matches the baseline's per-unit entries of the same rule. */
static void apply_entries_by_unit(Baseline *baseline, CheckedFile *file)
{
    vec_each (entry, &file->entries) {
        if (!entry->finding->is_summary)
            continue;
        const char *file_name = get_baseline_name(baseline, file);
        Quota *units = find_quota(&baseline->by_unit, hash_file_and_rule(hash_file_name(file_name),
                                                                         entry->finding->rule));
        if (!units)
            continue;
        units->remaining = 0;
        if (entry->disposition == DISPOSITION_REPORTED)
            entry->disposition = DISPOSITION_BASELINED;
    }
}

static bool is_matched_by_summary(const Baseline *baseline, const Quota *quota)
{
    const Quota *units =
        find_quota(&baseline->by_unit, hash_file_and_rule(quota->file_key, quota->rule));
    return units && units->remaining == 0;
}

static uint64_t get_baseline_identity(const ReportEntry *entry, const char *old_name)
{
    if (!old_name)
        return entry->identity;
    return identity_compute(rule_table[entry->finding->rule].name, old_name, entry->subject);
}

void baseline_apply(Baseline *baseline, CheckedFile *file)
{
    const char *name = get_baseline_name(baseline, file);
    const char *old_name = name == file->name ? nullptr : name;
    vec_each (entry, &file->entries) {
        if (entry->disposition != DISPOSITION_REPORTED || !entry->callee)
            continue;
        const uint64_t identity = get_baseline_identity(entry, old_name);
        if (consume_quota(&baseline->calls, identity_hash_string(identity, entry->callee)) &&
            consume_quota(&baseline->findings, identity))
            entry->disposition = DISPOSITION_BASELINED;
    }
    vec_each (entry, &file->entries)
        if (entry->disposition == DISPOSITION_REPORTED &&
            consume_quota(&baseline->findings, get_baseline_identity(entry, old_name)))
            entry->disposition = DISPOSITION_BASELINED;
    if (baseline->version == 1)
        apply_legacy_rule_names(baseline, file);
    apply_entries_by_unit(baseline, file);
    file->baseline_applied = true;
}

RuleId baseline_find_disabled_rule(const Baseline *baseline, const RuleSetting rules[RULE_COUNT])
{
    vec_each (quota, &baseline->findings)
        if (quota->rule < RULE_COUNT && !rules[quota->rule].enabled)
            return quota->rule;
    return baseline_has_snapshots(baseline) && !rules[RULE_COVERAGE_DROPPED].enabled
               ? RULE_COVERAGE_DROPPED
               : RULE_COUNT;
}

size_t baseline_count_resolved(const Baseline *baseline, const Report *report)
{
    typedef struct {
        uint64_t key;
        const FileReport *lint;
    } KeyedReport;
    VEC(KeyedReport) checked = {};
    vec_each (file, &report->files) {
        const char *name = get_baseline_name(baseline, *file);
        if (!(*file)->lint.error)
            vec_push(&checked, {hash_file_name(name), &(*file)->lint});
    }
    vec_sort_by(&checked, key);

    size_t resolved_count = 0;
    vec_each (quota, &baseline->findings) {
        const size_t end_index = vec_upper_bound(&checked, key, quota->file_key);
        const KeyedReport *file = end_index ? &checked.items[end_index - 1] : nullptr;
        if (file && file->key == quota->file_key && quota->rule < RULE_COUNT &&
            report->rules[quota->rule].enabled &&
            !file_report_is_rule_skipped(file->lint, quota->rule) &&
            !is_matched_by_summary(baseline, quota))
            resolved_count += quota->remaining;
    }
    vec_free(&checked);
    return resolved_count;
}
