#include "cli/settings.h"

#include "base/parallel.h"
#include <fnmatch.h>
#include <strings.h>

#define DIGITS "0123456789"
#define LIST_SEPARATORS ", \t"

constexpr int MAX_JOBS = 1024;
constexpr size_t MAX_NAME_LENGTH = 32;
constexpr size_t SUGGESTION_DISTANCE_LIMIT = 3; /* exclusive */

static size_t compute_edit_distance(const char *word, const char *name)
{
    size_t row[MAX_NAME_LENGTH + 1];
    const size_t length = strnlen(name, MAX_NAME_LENGTH);
    for (size_t i = 0; i <= length; i++)
        row[i] = i;
    for (; *word; word++) {
        size_t diagonal = row[0]++;
        for (size_t i = 1; i <= length; i++) {
            const size_t substitution_cost = diagonal + (*word != name[i - 1]);
            const size_t indel_cost = 1 + (row[i] < row[i - 1] ? row[i] : row[i - 1]);
            diagonal = row[i];
            row[i] = substitution_cost < indel_cost ? substitution_cost : indel_cost;
        }
    }
    return row[length];
}

char *format_suggestion(const char *word, const char *const *names, size_t count)
{
    const char *closest = nullptr;
    size_t min_distance = SUGGESTION_DISTANCE_LIMIT;
    for (size_t i = 0; i < count; i++) {
        const size_t distance = compute_edit_distance(word, names[i]);
        if (distance < min_distance) {
            min_distance = distance;
            closest = names[i];
        }
    }
    return closest ? mem_printf("; did you mean %s?", closest) : mem_strdup("");
}

static char *format_unknown_rule_error(const char *glob)
{
    const char *names[RULE_COUNT];
    for (RuleId rule = 0; rule < RULE_COUNT; rule++)
        names[rule] = rule_table[rule].name;
    AUTO_FREE char *hint = format_suggestion(glob, names, RULE_COUNT);
    return mem_printf("no rule matches '%s'%s", glob, *hint ? hint : "; see --list-rules");
}

/* `implicitly_enabled` receives the off-by-default rules from globs that match only such rules. */
static char *match_globs(const char *globs, bool rules[RULE_COUNT],
                         bool implicitly_enabled[RULE_COUNT])
{
    if (!globs[strspn(globs, LIST_SEPARATORS)])
        return mem_strdup("the rule list is empty");
    AUTO_FREE char *list = mem_strdup(globs);
    char *remaining = list;
    for (const char *glob; (glob = strsep(&remaining, LIST_SEPARATORS));) {
        bool matched[RULE_COUNT];
        bool has_match = false;
        bool matches_default_rule = false;
        for (RuleId rule = 0; rule < RULE_COUNT; rule++) {
            matched[rule] = fnmatch(glob, rule_table[rule].name, 0) == 0;
            has_match |= matched[rule];
            matches_default_rule |= matched[rule] && !rule_table[rule].off_by_default;
        }
        if (*glob && !has_match)
            return format_unknown_rule_error(glob);
        for (RuleId rule = 0; rule < RULE_COUNT; rule++) {
            rules[rule] |= matched[rule];
            implicitly_enabled[rule] |= matched[rule] && !matches_default_rule;
        }
    }
    return nullptr;
}

char *match_rules(const char *globs, bool rules[RULE_COUNT])
{
    bool unused[RULE_COUNT] = {};
    return match_globs(globs, rules, unused);
}

static char *format_unknown_id_error(const char *word)
{
    const char *names[RULE_COUNT + (size_t)EXCUSE_COUNT];
    size_t name_count = 0;
    for (RuleId rule = 0; rule < RULE_COUNT; rule++)
        names[name_count++] = rule_table[rule].name;
    for (ExcuseId excuse = EXCUSE_FIRST; excuse < EXCUSE_COUNT; excuse++)
        names[name_count++] = excuse_table[excuse].name;
    AUTO_FREE char *hint = format_suggestion(word, names, name_count);
    return mem_printf("no rule matches '%s', and no excuse has that id%s", word,
                      *hint ? hint : "; see --list-rules");
}

/* Each item of the comma-separated `items` is an excuse id or a glob of rules. */
static char *select_explanations(const char *items, ExplainSelection *selection)
{
    if (!items[strspn(items, LIST_SEPARATORS)])
        return mem_strdup("the rule list is empty");
    AUTO_FREE char *list = mem_strdup(items);
    char *remaining = list;
    for (const char *item; (item = strsep(&remaining, LIST_SEPARATORS));) {
        const ExcuseId excuse = excuse_find_by_name(item);
        if (excuse) {
            selection->excuses[excuse] = true;
        } else if (*item) {
            AUTO_FREE char *error_message = match_rules(item, selection->rules);
            if (error_message)
                return format_unknown_id_error(item);
        }
    }
    return nullptr;
}

static void mark_named_rules(SettingsLayer *layer, const char *globs)
{
    AUTO_FREE char *list = mem_strdup(globs);
    char *remaining = list;
    for (const char *glob; (glob = strsep(&remaining, LIST_SEPARATORS));)
        for (RuleId rule = 0; rule < RULE_COUNT; rule++)
            layer->options->lint.rules[rule].is_explicit |=
                strcmp(glob, rule_table[rule].name) == 0;
}

static char *set_severity(SettingsLayer *layer, const char *globs, Severity severity)
{
    bool rules[RULE_COUNT] = {};
    char *error_message = match_globs(globs, rules, layer->implicitly_enabled);
    for (RuleId rule = 0; rule < RULE_COUNT; rule++)
        if (rules[rule])
            layer->options->lint.rules[rule].severity = severity;
    return error_message;
}

void layer_finish(const SettingsLayer *layer)
{
    for (RuleId rule = 0; rule < RULE_COUNT; rule++) {
        bool *enabled = &layer->options->lint.rules[rule].enabled;
        if (layer->has_selection)
            *enabled = layer->selected[rule] && (*enabled || !rule_table[rule].off_by_default);
        else
            *enabled |= layer->implicitly_enabled[rule];
        *enabled = (*enabled || layer->enabled[rule]) && !layer->ignored[rule];
        bool *is_excluded = &layer->options->lint.rules[rule].is_excluded;
        *is_excluded =
            layer->ignored[rule] || (layer->has_selection ? !layer->selected[rule] : *is_excluded);
    }
}

static char *parse_choice(const char *value, const char *const *names, unsigned count,
                          unsigned *choice)
{
    for (unsigned i = 0; i < count; i++) {
        if (strcmp(value, names[i]) == 0) {
            *choice = i;
            return nullptr;
        }
    }
    char *message = mem_printf("'%s' is not one of %s", value, names[0]);
    for (unsigned i = 1; i < count; i++) {
        AUTO_FREE char *start = message;
        message = mem_printf("%s, %s", start, names[i]);
    }
    return message;
}

static char *set_flag(bool *flag, const char *value)
{
    static const char *const spellings[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        if (strcasecmp(value, spellings[i]) == 0) {
            *flag = i % 2;
            return nullptr;
        }
    }
    return mem_printf("'%s' is neither true nor false", value);
}

static char *set_jobs(Options *options, const char *value)
{
    const unsigned long jobs = value[strspn(value, DIGITS)] ? 0 : strtoul(value, nullptr, 10);
    if (jobs < 1 || jobs > MAX_JOBS)
        return mem_printf("'%s' is not a number from 1 to %d", value, MAX_JOBS);
    /* Each thread costs a stack and a heap arena, and those beyond the processors gain nothing. */
    constexpr unsigned MIN_JOB_LIMIT = 4;
    const unsigned processors = parallel_get_default_jobs();
    const unsigned limit = processors > MIN_JOB_LIMIT ? processors : MIN_JOB_LIMIT;
    options->lint.jobs = jobs < limit ? (unsigned)jobs : limit;
    return nullptr;
}

static char *add_pid(Options *options, const char *value)
{
    const unsigned long long pid = value[strspn(value, DIGITS)] ? 0 : strtoull(value, nullptr, 10);
    if (pid < 1 || pid > INT32_MAX)
        return mem_printf("'%s' is not a process id", value);
    vec_each (other, &options->pids)
        if (*other == pid)
            return nullptr;
    vec_push(&options->pids, (uint32_t)pid);
    return nullptr;
}

/* Parses fixed-point decimal without rounding, so that 999 of 1,000 meets a threshold of 99.9. */
static bool parse_percent(const char *text, uint32_t *millipercent)
{
    const size_t integer_digits = strspn(text, DIGITS);
    const char *fraction = text + integer_digits + (text[integer_digits] == '.');
    const size_t fraction_digits = strspn(fraction, DIGITS);
    const char *remaining = fraction + fraction_digits;
    if (integer_digits + fraction_digits == 0 || integer_digits > 3 || fraction_digits > 3 ||
        (*remaining && strcmp(remaining, "%") != 0))
        return false;
    *millipercent = (uint32_t)strtoul(text, nullptr, 10);
    for (size_t i = 0; i < 3; i++)
        *millipercent =
            *millipercent * 10 + (i < fraction_digits ? (uint32_t)(fraction[i] - '0') : 0);
    return *millipercent <= 100 * 1000;
}

static void set_metric_threshold(Options *options, OptionId option, CoverageId metric,
                                 uint32_t thousandths)
{
    if (option == OPTION_MAX_DROP) {
        options->gate.max_drop[metric] = (MaxDrop){true, thousandths};
        return;
    }
    options->gate.min_coverage[metric] = (MinCoverage){true, thousandths};
    options->lint.required_metrics[metric] = true;
}

static char *set_metric_thresholds(Options *options, OptionId option, const char *value)
{
    const char *names[COVERAGE_COUNT];
    for (CoverageId metric = 0; metric < COVERAGE_COUNT; metric++)
        names[metric] = metric_table[metric].name;
    AUTO_FREE char *list = mem_strdup(value);
    char *remaining = list;
    for (char *percent; (percent = strsep(&remaining, ","));) {
        percent += strspn(percent, " \t");
        const char *name = strsep(&percent, "=");
        unsigned metric = 0;
        uint32_t millipercent;
        if (!percent)
            return mem_printf("'%s' is not %s, such as calls=%s", name,
                              option_table[option].argument,
                              option == OPTION_MAX_DROP ? "0.5" : "99.5");
        char *error_message = parse_choice(name, names, COVERAGE_COUNT, &metric);
        if (error_message)
            return error_message;
        if (!parse_percent(percent, &millipercent))
            return mem_printf("'%s' is not a percentage from 0 to 100 with up to three decimals",
                              percent);
        set_metric_threshold(options, option, metric, millipercent);
    }
    return nullptr;
}

static const char *resolve_path(const SettingsLayer *layer, const char *path)
{
    Arena *strings = &layer->options->strings;
    if (!layer->base_directory || path[0] == '/')
        return arena_strdup(strings, path);
    return arena_printf(strings, "%s/%s", layer->base_directory, path);
}

#define vec_insert(vec, index, ...)                                                                \
    do {                                                                                           \
        const size_t index_ = (index);                                                             \
        vec_push(vec, __VA_ARGS__);                                                                \
        const typeof(*(vec)->items) new_ = *vec_last(vec);                                         \
        memmove((vec)->items + index_ + 1, (vec)->items + index_,                                  \
                ((vec)->count - 1 - index_) * sizeof new_);                                        \
        (vec)->items[index_] = new_;                                                               \
    } while (0)

static void add_debug_dir(SettingsLayer *layer, const char *value)
{
    vec_insert(&layer->options->search.debug_dirs, layer->debug_dir_count++,
               resolve_path(layer, value));
}

static char *add_source_mapping(SettingsLayer *layer, const char *value)
{
    const char *equals = strchr(value, '=');
    if (!equals || equals == value || !equals[1])
        return mem_printf("'%s' is not FROM=TO, such as /build/src=.", value);
    const char *from = arena_printf(&layer->options->strings, "%.*s", (int)(equals - value), value);
    vec_insert(&layer->options->lint.source_map, layer->source_mapping_count++,
               {from, resolve_path(layer, equals + 1)});
    return nullptr;
}

static char *add_report(SettingsLayer *layer, const char *value)
{
    const char *colon = strchr(value, ':');
    if (!colon || !colon[1])
        return mem_printf("'%s' is not FORMAT:FILE, such as sarif:dwlint.sarif", value);
    AUTO_FREE char *name = mem_printf("%.*s", (int)(colon - value), value);
    ReportFormat format = FORMAT_TEXT;
    char *error_message = parse_choice(name, format_names, FORMAT_COUNT, &format);
    if (!error_message)
        vec_push(&layer->options->reports, {format, resolve_path(layer, colon + 1)});
    return error_message;
}

static void add_lookup_query(Options *options, const char *query)
{
    size_t count = 0;
    while (options->at && options->at[count])
        count++;
    options->at = mem_resize(options->at, count + 2, sizeof *options->at);
    options->at[count] = query;
    options->at[count + 1] = nullptr;
}

static const char **get_path_option(Options *options, OptionId option)
{
    switch (option) {
    case OPTION_BASELINE:
        return &options->gate.baseline;
    case OPTION_WRITE_BASELINE:
        return &options->gate.write_baseline;
    case OPTION_OUTPUT:
        return &options->output_path;
    case OPTION_DEBUG_FILE:
        return &options->search.debug_file;
    case OPTION_LIBLLVM:
        return &options->search.libllvm;
    default:
        return &options->search.sysroot;
    }
}

char *layer_set_option(SettingsLayer *layer, OptionId option, const char *value)
{
    static const char *const colors[COLOR_COUNT] = {"auto", "always", "never"};
    static const char *const thresholds[FAIL_NEVER + 1] = {"note", "warning", "error", "never"};

    Options *options = layer->options;
    if (!*value)
        return mem_strdup("the value is empty");
    switch (option) {
    case OPTION_SELECT:
        layer->has_selection = true;
        mark_named_rules(layer, value);
        return match_globs(value, layer->selected, layer->enabled);
    case OPTION_IGNORE:
        return match_rules(value, layer->ignored);
    case OPTION_ENABLE:
        mark_named_rules(layer, value);
        return match_rules(value, layer->enabled);
    case OPTION_ERROR:
        return set_severity(layer, value, SEVERITY_ERROR);
    case OPTION_WARNING:
        return set_severity(layer, value, SEVERITY_WARNING);
    case OPTION_NOTE:
        return set_severity(layer, value, SEVERITY_NOTE);
    case OPTION_EXPLAIN:
        return select_explanations(value, &options->explain);
    case OPTION_FAIL_ON:
        return parse_choice(value, thresholds, COUNT_OF(thresholds), &options->gate.fail_on);
    case OPTION_FORMAT:
        return parse_choice(value, format_names, FORMAT_COUNT, &options->format);
    case OPTION_REPORT:
        return add_report(layer, value);
    case OPTION_QUIET:
        return set_flag(&options->quiet, value);
    case OPTION_COLOR:
        return parse_choice(value, colors, COUNT_OF(colors), &options->color);
    case OPTION_MIN_COVERAGE:
    case OPTION_MAX_DROP:
        return set_metric_thresholds(options, option, value);
    case OPTION_SHOW_CODE:
        return set_flag(&options->show_code, value);
    case OPTION_BY_UNIT:
        return set_flag(&options->by_unit, value);
    case OPTION_ALL:
        return set_flag(&options->all, value);
    case OPTION_DEPENDENCIES:
        return set_flag(&options->search.follows_dependencies, value);
    case OPTION_SELF_CONTAINED:
        return set_flag(&options->search.self_contained, value);
    case OPTION_DEBUGINFOD:
        return set_flag(&options->search.debuginfod, value);
    case OPTION_FIX:
        return set_flag(&options->fix, value);
    case OPTION_FIX_OUTPUT:
        options->fix = true;
        options->fix_output_path = resolve_path(layer, value);
        return nullptr;
    case OPTION_FIX_DIFF:
        return set_flag(&options->fix_diff, value);
    case OPTION_PID:
        return add_pid(options, value);
    case OPTION_JOBS:
        return set_jobs(options, value);
    case OPTION_SOURCE_MAP:
        return add_source_mapping(layer, value);
    case OPTION_DEBUG_DIR:
        add_debug_dir(layer, value);
        return nullptr;
    case OPTION_JIT_MAP:
        vec_push(&options->search.jit_maps, resolve_path(layer, value));
        return nullptr;
    case OPTION_COMPARE:
        vec_push(&options->gate.compare, resolve_path(layer, value));
        return nullptr;
    case OPTION_BASELINE:
    case OPTION_WRITE_BASELINE:
    case OPTION_OUTPUT:
    case OPTION_DEBUG_FILE:
    case OPTION_LIBLLVM:
    case OPTION_SYSROOT:
        *get_path_option(options, option) = resolve_path(layer, value);
        return nullptr;
    case OPTION_NO_BASELINE:
        options->gate.baseline = nullptr;
        return nullptr;
    case OPTION_AT:
        add_lookup_query(options, value);
        return nullptr;
    default: /* the others choose the action or the configuration file, before any layer */
        return nullptr;
    }
}
