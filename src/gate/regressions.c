#include "gate/regressions.h"

#include "base/sort.h"
#include "findings/sink.h"
#include "function_changes.h"
#include "gate/identity.h"
#include "io/number.h"

constexpr int DEFAULT_MAX_DROP_POINTS = 5;
EXCUSE_STATES_VALUE(DEFAULT_MAX_DROP_POINTS, 5, EXCUSE_NO_SOURCE_REGRESSED, EXCUSE_ADDED_VARIABLES,
                    EXCUSE_ADDED_OR_REMOVED_CODE, EXCUSE_SMALL_FILE_TOLERANCE);
/* A drop that this many edited functions can account for is tolerated. */
constexpr int EDIT_TOLERANCE_FUNCTIONS = 4;
EXCUSE_STATES_VALUE(EDIT_TOLERANCE_FUNCTIONS, 4, EXCUSE_SMALL_FILE_TOLERANCE);
/* Smaller code often has the same size after an edit. */
constexpr uint64_t MIN_COMPARABLE_SIZE = 32;
/* Larger code almost never has the same size and the same scopes after an edit. */
constexpr uint64_t MIN_UNEDITED_SIZE = 512;
/* For code that may have been edited, although its size or its flags suggest otherwise. */
constexpr int WIDE_MAX_DROP_POINTS = 20;
/* 1/200 of the unattributed functions is half a source file in a program of 100. */
constexpr uint64_t UNATTRIBUTED_TOLERANCE_DIVISOR = 200;

static const struct {
    const char *noun, *cause;
} feature_messages[FEATURE_COUNT] = {
    [FEATURE_DEBUG_INFO] = {"debug info", "without -g, with -gline-tables-only, or stripped"},
    [FEATURE_RUNTIME_UNWIND] = {"run-time unwind tables", "with -fno-asynchronous-unwind-tables"},
    [FEATURE_FRAME_POINTER] = {"frame pointers", "without -fno-omit-frame-pointer"},
    [FEATURE_VARIABLES] = {"variables", "with -g1, -gline-tables-only or -fno-var-tracking"},
};

typedef struct {
    uint64_t key; /* the hash of its name */
    const SourceSnapshot *source;
} SourceIndexEntry;

typedef VEC(SourceIndexEntry) SourceIndex;

typedef struct {
    const MetricSnapshot *before, *current;
    SourceIndex old_sources, current_sources;
    FunctionChanges changes;
    FlagsChange flags; /* FLAGS_EQUAL if that holds for every source, FLAGS_CHANGED if for any */
    const MaxDrop *limits;
    FindingSink sink;
    bool reported[COVERAGE_COUNT];
    /* The first source whose compiler differs, in both builds; or nullptr. */
    const SourceSnapshot *recompiled[2];
    bool lost_debug_info; /* in some source */
    bool lost_inlining;   /* by the recorded flags of some source */
} RegressionCheck;

static SourceIndex index_sources(const MetricSnapshot *snapshot)
{
    SourceIndex index = {};
    vec_each (source, &snapshot->sources)
        vec_push(&index, {identity_hash_string(0, source->name), source});
    vec_sort_by(&index, key);
    return index;
}

/* nullptr unless exactly one source has this name. */
static const SourceSnapshot *find_unique_source(const SourceIndex *index, const char *name)
{
    const uint64_t key = identity_hash_string(0, name);
    const size_t first = vec_lower_bound(index, key, key);
    return vec_upper_bound(index, key, key) == first + 1 ? index->items[first].source : nullptr;
}

static double to_percent(Coverage coverage)
{
    return coverage.total ? 100.0 * (double)coverage.covered / (double)coverage.total : 0;
}

static double get_drop_points(const RegressionCheck *check, CoverageId metric)
{
    return to_percent(check->before->coverage[metric]) -
           to_percent(check->current->coverage[metric]);
}

static bool exceeds_limit(double drop_points, double limit_points)
{
    return drop_points > limit_points + 1e-9;
}

/* Returns whether --max-drop allows the drop of `metric`, and if so records an excuse. */
static bool try_excuse_drop(RegressionCheck *check, CoverageId metric)
{
    const uint32_t millipoints = check->limits[metric].millipoints;
    if (millipoints == 0 || exceeds_limit(get_drop_points(check, metric), millipoints / 1000.0))
        return false;
    sink_add_excuse(
        &check->sink,
        &(Excuse){.rule = RULE_COVERAGE_DROPPED, .id = EXCUSE_WITHIN_MAX_DROP, .count = 1});
    return true;
}

/* The counterpart of an old source in the current build. */
typedef struct {
    const SourceSnapshot *source; /* nullptr if it was removed, or its code is now unattributed */
    Coverage anchor_coverage[COVERAGE_COUNT]; /* the sum over the anchor symbols that still exist */
} SourceMatch;

static SourceMatch match_source(const RegressionCheck *check, const SourceSnapshot *old)
{
    SourceMatch found = {};
    const SourceSnapshot *other_source = nullptr;
    for (size_t i = 0; i < old->anchor_count; i++) {
        const FunctionSnapshot *anchor =
            snapshot_find_function(check->current, old->anchor_symbols[i]);
        if (!anchor || anchor->has_duplicate_name)
            continue;
        coverage_add_all(found.anchor_coverage, anchor->coverage);
        if (anchor->source && strcmp(anchor->source->name, old->name) == 0)
            found.source = anchor->source;
        else if (!other_source)
            other_source = anchor->source;
    }
    if (!found.source && find_unique_source(&check->old_sources, old->name))
        found.source = find_unique_source(&check->current_sources, old->name);
    if (!found.source)
        found.source = other_source;
    return found;
}

/* Returns the amount that changed from covered to uncovered. Added or removed code counts as 0. */
static uint64_t compute_lost_coverage(Coverage before, Coverage current)
{
    const uint64_t old_uncovered = before.total - before.covered;
    const uint64_t new_uncovered = current.total - current.covered;
    if (current.covered >= before.covered || new_uncovered <= old_uncovered)
        return 0;
    const uint64_t missing = before.covered - current.covered;
    return missing < new_uncovered - old_uncovered ? missing : new_uncovered - old_uncovered;
}

/* For code of unchanged size. A variable added by an edit does not reduce the others' coverage. */
static bool has_lost_variables_at_same_size(Coverage before, Coverage after, uint64_t size)
{
    const bool is_unedited = after.total == before.total && size >= MIN_UNEDITED_SIZE;
    const uint64_t lost = after.total ? compute_lost_coverage(before, after) : before.covered;
    return to_percent((Coverage){lost, before.total}) >=
           (is_unedited ? DEFAULT_MAX_DROP_POINTS : WIDE_MAX_DROP_POINTS);
}

static SourceChanges *get_source_changes(const RegressionCheck *check,
                                         const SourceSnapshot *current)
{
    return &check->changes.sources[current - check->current->sources.items];
}

static bool has_lost_variables_in_unedited_functions(const SourceChanges *changes)
{
    const FunctionGroup *unedited = &changes->unchanged;
    return unedited->size >= MIN_COMPARABLE_SIZE &&
           has_lost_variables_at_same_size(
               get_feature_coverage(unedited->before, FEATURE_VARIABLES),
               get_feature_coverage(unedited->after, FEATURE_VARIABLES), unedited->size);
}

/* The last of each kind of flag wins. */
typedef struct {
    bool is_optimized, has_no_var_tracking, has_no_inline;
} CompilerFlags;

static CompilerFlags parse_flags(const char *flags)
{
    AUTO_FREE char *words = mem_strdup(flags);
    CompilerFlags parsed = {};
    for (char *rest = words, *word; (word = strsep(&rest, " "));) {
        if (strncmp(word, "-O", 2) == 0)
            parsed.is_optimized = strcmp(word, "-O0") != 0;
        else if (strcmp(word, "-fno-var-tracking") == 0 || strcmp(word, "-fvar-tracking") == 0)
            parsed.has_no_var_tracking = strcmp(word, "-fno-var-tracking") == 0;
        else if (strcmp(word, "-fno-inline") == 0 || strcmp(word, "-finline") == 0)
            parsed.has_no_inline = strcmp(word, "-fno-inline") == 0;
    }
    return parsed;
}

/* Without tracking, gcc claims one location for a variable's whole scope, so coverage may even
 * rise. */
static bool is_variable_tracking_disabled(const char *flags)
{
    const CompilerFlags parsed = parse_flags(flags);
    return parsed.is_optimized && parsed.has_no_var_tracking;
}

static bool is_inlining_enabled(const char *flags)
{
    const CompilerFlags parsed = parse_flags(flags);
    return parsed.is_optimized && !parsed.has_no_inline;
}

static bool has_lost_variables(const RegressionCheck *check, const SourceSnapshot *old,
                               const SourceMatch *match)
{
    const SourceSnapshot *current = match->source;
    if (!current || !current->has_feature[FEATURE_DEBUG_INFO])
        return false;
    if (old->flags && current->flags && is_variable_tracking_disabled(current->flags) &&
        !is_variable_tracking_disabled(old->flags))
        return true;
    const Coverage before = old->feature_coverage[FEATURE_VARIABLES],
                   after = current->feature_coverage[FEATURE_VARIABLES];
    const SourceChanges *changes = get_source_changes(check, current);
    if (current->size == old->size && current->size >= MIN_COMPARABLE_SIZE &&
        !changes->has_changed_function)
        return has_lost_variables_at_same_size(before, after, current->size);
    if (has_lost_variables_in_unedited_functions(changes))
        return true;
    /* Otherwise the loss must be larger than an edit can cause. */
    const bool has_none = after.total == 0 && current->size >= MIN_COMPARABLE_SIZE;
    /* With -gline-tables-only, clang describes only the functions that have inlined calls. */
    const Coverage described = match->anchor_coverage[COVERAGE_DEBUG_INFO];
    if (has_none && described.covered < described.total)
        return true;
    return current->feature_coverage[FEATURE_DEBUG_INFO].total >=
               (has_none ? 2 : EDIT_TOLERANCE_FUNCTIONS) &&
           after.covered < before.covered && to_percent(before) >= 50 &&
           to_percent(after) * 3 <= to_percent(before);
}

static bool has_lost_feature(const RegressionCheck *check, const SourceSnapshot *old,
                             const SourceMatch *match, BuildFeature feature)
{
    if (feature == FEATURE_VARIABLES)
        return has_lost_variables(check, old, match);
    const SourceSnapshot *source = match->source;
    const Coverage anchor_coverage = get_feature_coverage(match->anchor_coverage, feature);
    const Coverage remaining = source && source->feature_coverage[feature].total
                                   ? source->feature_coverage[feature]
                                   : anchor_coverage;
    /* The anchor symbols still have the feature, so the functions without it are new. */
    if (feature != FEATURE_FRAME_POINTER && anchor_coverage.total > 0 &&
        anchor_coverage.covered == anchor_coverage.total)
        return false;
    return remaining.total > 0 && remaining.covered * 2 <= remaining.total;
}

static bool has_other_compiler(const SourceSnapshot *old, const SourceSnapshot *current)
{
    return old && current && old->compiler && current->compiler &&
           strcmp(old->compiler, current->compiler) != 0;
}

/* Blames `flags` only if the two sources, which may be null, have the same compiler. The caller
 * frees the result. */
static char *format_cause(const SourceSnapshot *old, const SourceSnapshot *current,
                          const char *question, const char *flags)
{
    return has_other_compiler(old, current)
               ? mem_printf("the compiler changed from %s to %s", old->compiler, current->compiler)
               : mem_printf("%s %s?", question, flags);
}

static void check_source(RegressionCheck *check, const SourceSnapshot *old)
{
    const SourceMatch match = match_source(check, old);
    for (BuildFeature feature = 0; feature < FEATURE_COUNT; feature++) {
        const CoverageId metric = feature_metrics[feature];
        if (!old->has_feature[feature] || !has_lost_feature(check, old, &match, feature))
            continue;
        check->lost_debug_info |= feature == FEATURE_DEBUG_INFO;
        if (try_excuse_drop(check, metric))
            continue;
        AUTO_FREE char *cause =
            format_cause(old, match.source, "was it built", feature_messages[feature].cause);
        sink_emit(&check->sink, &(Finding){.rule = RULE_COVERAGE_DROPPED, .unit = old->name},
                  "%s has lost its %s; %s", old->name, feature_messages[feature].noun, cause);
        check->reported[metric] = true;
        check->reported[COVERAGE_PARAMETERS] |= feature == FEATURE_VARIABLES;
    }
}

/* Functions without a known source can only be counted. */
static void check_unattributed(RegressionCheck *check, BuildFeature feature)
{
    const CoverageId metric = feature_metrics[feature];
    const Coverage before = check->before->unattributed[metric];
    const uint64_t lost = compute_lost_coverage(before, check->current->unattributed[metric]);
    if (check->reported[metric] || lost == 0 ||
        lost < before.total / UNATTRIBUTED_TOLERANCE_DIVISOR ||
        before.covered <= before.total / 2 || try_excuse_drop(check, metric))
        return;
    sink_emit(&check->sink, &(Finding){.rule = RULE_COVERAGE_DROPPED},
              "%s of the functions whose source is unknown lost their %s; was a file built %s?",
              format_thousands(lost).text, feature_messages[feature].noun,
              feature_messages[feature].cause);
    check->reported[metric] = true;
}

/* Debug info flags do not change the code size, and an edit almost always does. */
static bool has_same_size(const RegressionCheck *check)
{
    static const CoverageId sizes[] = {COVERAGE_DEBUG_INFO, COVERAGE_LINES, COVERAGE_EXPLAINED};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        if (check->before->coverage[sizes[i]].total != check->current->coverage[sizes[i]].total)
            return false;
    return true;
}

static bool has_same_code(const RegressionCheck *check)
{
    const FunctionGroup *groups = check->changes.groups;
    return has_same_size(check) && groups[CHANGE_FLAGS].size + groups[CHANGE_EDITED].size == 0;
}

/* A total of 0 normally means unmeasured, except when all variables have disappeared. */
static bool is_measured(const RegressionCheck *check, CoverageId metric)
{
    const MetricSnapshot *snapshot = check->current;
    if (metric == COVERAGE_VARIABLES || metric == COVERAGE_PARAMETERS)
        if (get_feature_coverage(snapshot->coverage, FEATURE_VARIABLES).total == 0)
            return snapshot->coverage[COVERAGE_DEBUG_INFO].covered > 0 && !check->lost_debug_info;
    return snapshot->coverage[metric].total > 0;
}

/* Whether `metric` fell from `before` to `after` by more than an edit plausibly causes. */
static bool has_collapsed(const RegressionCheck *check, CoverageId metric, Coverage before,
                          Coverage after)
{
    /* One more call can undo a callee's inlining, so `inlined` varies more than other metrics. */
    const bool is_volatile = metric == COVERAGE_INLINED && check->flags != FLAGS_CHANGED;
    /* That affects the old caller and the new one, and equal flags rule out -fno-inline. */
    if (is_volatile && check->flags == FLAGS_EQUAL && check->changes.zeroed_counts[metric] <= 2)
        return false;
    return after.covered < before.covered &&
           to_percent(after) * (is_volatile ? 10 : 2) < to_percent(before);
}

/* If the builds share too few recorded functions, a large drop cannot be attributed to an edit. */
static bool is_unattributable_drop(const RegressionCheck *check, CoverageId metric)
{
    const Coverage before = check->before->coverage[metric];
    const FunctionGroup shared = function_groups_sum(check->changes.groups);
    return shared.before[metric].total * 2 <= before.total && to_percent(before) >= 50 &&
           to_percent(check->current->coverage[metric]) * 2 < to_percent(before);
}

/* Returns why a drop above DEFAULT_MAX_DROP_POINTS is not a regression, or EXCUSE_NONE. */
static ExcuseId find_drop_excuse(const RegressionCheck *check, CoverageId metric)
{
    const Coverage before = check->before->coverage[metric];
    const Coverage current = check->current->coverage[metric];
    if (metric == COVERAGE_DEBUG_INFO || metric == COVERAGE_RUNTIME_UNWIND)
        if (current.covered == 0)
            return EXCUSE_NONE;
    for (BuildFeature feature = 0; feature < FEATURE_VARIABLES; feature++)
        if (metric == feature_metrics[feature])
            return EXCUSE_NO_SOURCE_REGRESSED;
    const bool is_variable_metric = metric == COVERAGE_VARIABLES || metric == COVERAGE_PARAMETERS;
    if (is_variable_metric && has_same_size(check) && current.covered >= before.covered)
        return EXCUSE_ADDED_VARIABLES;
    const FunctionGroup shared = function_groups_sum(check->changes.groups);
    if (has_same_code(check) || (metric == COVERAGE_INLINED && check->lost_inlining) ||
        has_collapsed(check, metric, shared.before[metric], shared.after[metric]))
        return EXCUSE_NONE;

    const uint64_t old_function_count = check->before->coverage[COVERAGE_DEBUG_INFO].total;
    const uint64_t new_function_count = check->current->coverage[COVERAGE_DEBUG_INFO].total;
    const bool added_code =
        new_function_count > old_function_count && current.covered >= before.covered;
    const bool removed_code = new_function_count < old_function_count && current.total > 0 &&
                              current.total - current.covered <= before.total - before.covered;
    if (added_code || removed_code)
        return EXCUSE_ADDED_OR_REMOVED_CODE;
    if (has_collapsed(check, metric, before, current) || is_unattributable_drop(check, metric))
        return EXCUSE_NONE;

    /* One more call of a function can undo its inlining everywhere. */
    const double tolerance =
        metric == COVERAGE_INLINED ? 2 * EDIT_TOLERANCE_FUNCTIONS : EDIT_TOLERANCE_FUNCTIONS;
    const uint64_t min_function_count =
        old_function_count < new_function_count ? old_function_count : new_function_count;
    if (get_drop_points(check, metric) * (double)min_function_count <= 100 * tolerance)
        return EXCUSE_SMALL_FILE_TOLERANCE;
    return EXCUSE_NONE;
}

static const char *get_likely_cause(CoverageId metric)
{
    if (metric == COVERAGE_PARAMETERS)
        return feature_messages[FEATURE_VARIABLES].cause;
    if (metric == COVERAGE_INLINED)
        return "with -fno-inline or a lower -O";
    for (BuildFeature feature = 0; feature < FEATURE_COUNT; feature++)
        if (metric == feature_metrics[feature])
            return feature_messages[feature].cause;
    return "with other flags or another compiler";
}

/* Code of another size has other ratios even without a loss, so it has a wider tolerance. */
static bool has_group_regressed(const FunctionGroup *group, ChangeKind kind, CoverageId metric)
{
    const Coverage before = group->before[metric], after = group->after[metric];
    const double drop_points = to_percent(before) - to_percent(after);
    if (!exceeds_limit(drop_points, DEFAULT_MAX_DROP_POINTS))
        return false;
    return kind == CHANGE_NONE
               ? after.covered < before.covered
               : drop_points >= WIDE_MAX_DROP_POINTS || drop_points > to_percent(after);
}

/* Reports a drop in functions that no edit touched, which other functions cannot offset. */
static void check_unedited_functions(RegressionCheck *check, ChangeKind kind, CoverageId metric)
{
    const FunctionGroup *group = &check->changes.groups[kind];
    const bool has_file_dropped =
        exceeds_limit(get_drop_points(check, metric), DEFAULT_MAX_DROP_POINTS);
    /* -gline-tables-only, which is reported for the variables, also removes functions' DIEs. */
    const bool is_reported = check->reported[metric] ||
                             (metric == COVERAGE_DEBUG_INFO && check->reported[COVERAGE_VARIABLES]);
    if (is_reported || check->limits[metric].is_set || has_same_code(check) ||
        group->size < (has_file_dropped ? MIN_COMPARABLE_SIZE : MIN_UNEDITED_SIZE) ||
        !has_group_regressed(group, kind, metric))
        return;
    AUTO_FREE char *cause = format_cause(check->recompiled[0], check->recompiled[1],
                                         "were they built", get_likely_cause(metric));
    sink_emit(&check->sink, &(Finding){.rule = RULE_COVERAGE_DROPPED},
              "%s fell from %.1f%% to %.1f%% in the functions whose %s; %s",
              metric_table[metric].name, coverage_to_permille(group->before[metric]) / 10.0,
              coverage_to_permille(group->after[metric]) / 10.0,
              kind == CHANGE_NONE ? "code size is unchanged" : "compiler flags changed", cause);
    check->reported[metric] = true;
}

static void check_metric(RegressionCheck *check, CoverageId metric)
{
    const MaxDrop limit = check->limits[metric];
    const double points =
        limit.is_set ? limit.millipoints / 1000.0 : (double)DEFAULT_MAX_DROP_POINTS;
    if (check->reported[metric] || !is_measured(check, metric) ||
        !exceeds_limit(get_drop_points(check, metric), points))
        return;
    const ExcuseId excuse = limit.is_set ? EXCUSE_NONE : find_drop_excuse(check, metric);
    if (excuse) {
        sink_add_excuse(&check->sink,
                        &(Excuse){.rule = RULE_COVERAGE_DROPPED, .id = excuse, .count = 1});
        return;
    }
    const Coverage current = check->current->coverage[metric];
    AUTO_FREE char *cause = format_cause(check->recompiled[0], check->recompiled[1], "was it built",
                                         get_likely_cause(metric));
    sink_emit(&check->sink, &(Finding){.rule = RULE_COVERAGE_DROPPED},
              "%s fell from %.1f%% to %.1f%%, by more than %g points; %s",
              metric_table[metric].name,
              coverage_to_permille(check->before->coverage[metric]) / 10.0,
              current.total ? coverage_to_permille(current) / 10.0 : 0, points, cause);
}

static FlagsChange compare_flags(const SourceSnapshot *old, const SourceSnapshot *current)
{
    if (!old->flags || !current->flags)
        return FLAGS_UNKNOWN;
    if (strcmp(old->flags, current->flags) != 0)
        return FLAGS_CHANGED;
    return current->has_complete_flags ? FLAGS_EQUAL : FLAGS_UNKNOWN;
}

static void classify_functions(RegressionCheck *check)
{
    check->changes.sources = mem_alloc(check->current->sources.count + 1, sizeof(SourceChanges));
    vec_each (old, &check->before->sources) {
        const SourceSnapshot *current = match_source(check, old).source;
        if (!current)
            continue;
        if (!check->recompiled[0] && has_other_compiler(old, current)) {
            check->recompiled[0] = old;
            check->recompiled[1] = current;
        }
        const FlagsChange flags = compare_flags(old, current);
        if (get_source_changes(check, current)->flags != FLAGS_CHANGED)
            get_source_changes(check, current)->flags = flags;
        check->lost_inlining |= flags == FLAGS_CHANGED && *current->flags &&
                                is_inlining_enabled(old->flags) &&
                                !is_inlining_enabled(current->flags);
    }
    /* Start-up code has sources without debug info, whose flags are never known. */
    bool has_source[FLAGS_CHANGED + 1] = {};
    vec_each (source, &check->current->sources)
        has_source[get_source_changes(check, source)->flags] |= source->size > 0;
    if (has_source[FLAGS_CHANGED])
        check->flags = FLAGS_CHANGED;
    else if (has_source[FLAGS_EQUAL] && !has_source[FLAGS_UNKNOWN])
        check->flags = FLAGS_EQUAL;
    function_changes_compute(&check->changes, check->before, check->current);
}

void check_regressions(const MetricSnapshot *before, const MetricSnapshot *current,
                       const MaxDrop limits[COVERAGE_COUNT], const LintOptions *options,
                       FileReport *report)
{
    RegressionCheck check = {before, current, index_sources(before), index_sources(current),
                             .limits = limits};
    classify_functions(&check);
    sink_init(&check.sink, options, report);
    /* sink_finish overwrites the report's metrics, so restore them. */
    for (CoverageId metric = 0; metric < COVERAGE_COUNT; metric++)
        sink_add_coverage(&check.sink, metric, current->coverage[metric]);
    vec_each (source, &before->sources)
        check_source(&check, source);
    for (BuildFeature feature = 0; feature < FEATURE_VARIABLES; feature++)
        check_unattributed(&check, feature);
    for (CoverageId metric = 0; metric < COVERAGE_COUNT; metric++) {
        check_unedited_functions(&check, CHANGE_NONE, metric);
        check_unedited_functions(&check, CHANGE_FLAGS, metric);
        check_metric(&check, metric);
    }
    sink_finish(&check.sink);
    free(check.changes.sources);
    vec_free(&check.old_sources);
    vec_free(&check.current_sources);
}
