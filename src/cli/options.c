#include "cli/options.h"

#include "base/parallel.h"
#include "cli/config.h"
#include "cli/settings.h"
#include "io/escape.h"

#include <getopt.h>
#include <sys/stat.h>

#define DEFAULT_CONFIG "dwlint.ini"

/* getopt's codes for long options start above those of the short options. */
constexpr int LONG_OPTION_BASE = 256;

typedef struct {
    OptionId option;
    const char *value;
} Argument;

typedef VEC(Argument) Arguments;

static OptionId find_option_by_code(int code)
{
    for (OptionId option = 0; option < OPTION_COUNT; option++)
        if (code &&
            (code == option_table[option].short_name || code == LONG_OPTION_BASE + (int)option))
            return option;
    return OPTION_COUNT;
}

static void report_invalid_argument(int code, const char *argument)
{
    const OptionId option = find_option_by_code(optopt);
    if (option < OPTION_COUNT) {
        print_error("--%s %s", option_table[option].name,
                    code == ':' ? "needs a value" : "takes no value");
    } else if (optopt) {
        print_error("unknown option -%c; see --help", optopt);
    } else {
        const char *names[OPTION_COUNT];
        for (OptionId i = 0; i < OPTION_COUNT; i++)
            names[i] = option_table[i].name;
        AUTO_FREE char *name = mem_printf("%.*s", (int)strcspn(argument + 2, "="), argument + 2);
        AUTO_FREE char *hint = format_suggestion(name, names, OPTION_COUNT);
        print_error("unknown or ambiguous option --%s%s", name, *hint ? hint : "; see --help");
    }
}

static bool split_arguments(Options *options, Arguments *arguments, int argc, char **argv)
{
    struct option long_options[OPTION_COUNT + 1] = {{}};
    for (OptionId option = 0; option < OPTION_COUNT; option++)
        long_options[option] = (struct option){
            .name = option_table[option].name,
            .has_arg = option_table[option].argument ? required_argument : no_argument,
            .val = LONG_OPTION_BASE + (int)option,
        };
    for (int code; (code = getopt_long(argc, argv, ":o:j:hq", long_options, nullptr)) != -1;) {
        const OptionId option = find_option_by_code(code);
        if (option == OPTION_COUNT) {
            report_invalid_argument(code, argv[optind - 1]);
            return false;
        }
        vec_push(arguments, {option, option_table[option].argument ? optarg : "true"});
    }
    for (int i = optind; i < argc; i++)
        vec_push(&options->paths, argv[i]);
    return true;
}

/* Returns the last value given for `option`, or null. */
static const char *get_option_value(const Arguments *arguments, OptionId option)
{
    const char *value = nullptr;
    vec_each (argument, arguments)
        if (argument->option == option)
            value = argument->value;
    return value;
}

/* A second path for these options would leave the first file unread or unwritten. */
static bool check_single_paths(const Arguments *arguments)
{
    static const bool takes_one_path[OPTION_COUNT] = {
        [OPTION_BASELINE] = true,   [OPTION_WRITE_BASELINE] = true, [OPTION_OUTPUT] = true,
        [OPTION_DEBUG_FILE] = true, [OPTION_SYSROOT] = true,        [OPTION_LIBLLVM] = true,
        [OPTION_CONFIG] = true,     [OPTION_FIX_OUTPUT] = true};
    const char *paths[OPTION_COUNT] = {};
    vec_each (argument, arguments) {
        const char *previous = paths[argument->option];
        if (takes_one_path[argument->option] && previous &&
            strcmp(previous, argument->value) != 0) {
            print_error("--%s takes one path, but was given both %s and %s",
                        option_table[argument->option].name, previous, argument->value);
            return false;
        }
        paths[argument->option] = argument->value;
        if (argument->option == OPTION_NO_BASELINE)
            paths[OPTION_BASELINE] = nullptr;
    }
    return true;
}

static Action choose_action(const Arguments *arguments)
{
    if (get_option_value(arguments, OPTION_HELP))
        return ACTION_HELP;
    if (get_option_value(arguments, OPTION_VERSION))
        return ACTION_VERSION;
    if (get_option_value(arguments, OPTION_EXPLAIN))
        return ACTION_EXPLAIN;
    return get_option_value(arguments, OPTION_LIST_RULES) ? ACTION_LIST_RULES : ACTION_LINT;
}

static bool apply_config(Options *options, const Arguments *arguments)
{
    options->config_path = get_option_value(arguments, OPTION_CONFIG);
    if (options->config_path)
        return config_read(options, FROM_EXPLICIT_CONFIG);
    struct stat status;
    if (get_option_value(arguments, OPTION_NO_CONFIG) || lstat(DEFAULT_CONFIG, &status) != 0)
        return true;
    options->config_path = DEFAULT_CONFIG;
    return config_read(options, FROM_DISCOVERED_CONFIG);
}

static bool apply_arguments(Options *options, const Arguments *arguments)
{
    /* The configuration's baseline need not exist or be valid in order to be written. */
    if (get_option_value(arguments, OPTION_WRITE_BASELINE) ||
        get_option_value(arguments, OPTION_BASELINE) ||
        get_option_value(arguments, OPTION_COMPARE)) {
        options->gate.baseline = options->gate.write_baseline = nullptr;
        options->gate.compare.count = 0;
    }

    SettingsLayer layer = {.options = options};
    vec_each (argument, arguments) {
        AUTO_FREE char *error_message = layer_set_option(&layer, argument->option, argument->value);
        if (error_message) {
            print_error("--%s: %s", option_table[argument->option].name, error_message);
            return false;
        }
    }
    layer_finish(&layer);
    return true;
}

/* Canonicalizes the directory of `path`, whose file need not exist. The caller frees the result. */
static char *resolve_nonexistent_path(const char *path)
{
    const char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    AUTO_FREE char *directory = mem_printf("%.*s.", (int)(name - path), path);
    AUTO_FREE char *real_directory = realpath(directory, nullptr);
    return mem_printf("%s/%s", real_directory ? real_directory : directory, name);
}

static bool is_same_file(const char *a, const char *b)
{
    struct stat first;
    struct stat second;
    if (!a || !b)
        return false;
    if (stat(a, &first) != 0 || stat(b, &second) != 0) {
        AUTO_FREE char *path_a = resolve_nonexistent_path(a);
        AUTO_FREE char *path_b = resolve_nonexistent_path(b);
        return strcmp(path_a, path_b) == 0;
    }
    return S_ISREG(first.st_mode) && first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

static bool overwrites_input(const Options *options, const char *path)
{
    vec_each (input, &options->paths)
        if (is_same_file(path, *input))
            return true;
    vec_each (old_path, &options->gate.compare)
        if (is_same_file(path, *old_path))
            return true;
    vec_each (jit_map, &options->search.jit_maps)
        if (is_same_file(path, *jit_map))
            return true;
    return is_same_file(path, options->config_path) ||
           is_same_file(path, options->search.debug_file);
}

static const char *validate_report_file(const Options *options, const ReportFile *report)
{
    if (options->at && report->format > FORMAT_JSON)
        return "--at needs each --report to be text or json";
    if (overwrites_input(options, report->path) ||
        is_same_file(report->path, options->gate.baseline) ||
        is_same_file(report->path, options->gate.write_baseline))
        return "--report names a file that is also an input or the baseline";
    bool is_duplicate = is_same_file(report->path, options->output_path);
    for (const ReportFile *earlier = options->reports.items; earlier < report; earlier++)
        is_duplicate |= is_same_file(report->path, earlier->path);
    return is_duplicate ? "two reports name the same file" : nullptr;
}

static const char *validate_fix_options(const Options *options)
{
    const char *path = options->fix_output_path;
    if (options->fix && options->fix_diff)
        return "--fix-diff cannot be combined with --fix or --fix-output";
    if (options->fix && options->pids.count > 0)
        return "--pid cannot be combined with --fix or --fix-output; repair the process's modules";
    if (path && options->paths.count > 1)
        return "--fix-output requires a single binary; use --fix for several";
    if (overwrites_input(options, path))
        return "--fix-output names a file that is also an input; use --fix to repair in place";
    bool is_report = is_same_file(path, options->output_path) ||
                     is_same_file(path, options->gate.baseline) ||
                     is_same_file(path, options->gate.write_baseline);
    vec_each (report, &options->reports)
        is_report |= is_same_file(path, report->path);
    return is_report ? "--fix-output names a file that is also a report or the baseline" : nullptr;
}

/* Returns an error message if the options for ACTION_LINT are inconsistent, or null. */
static const char *validate_options(const Options *options)
{
    bool has_enabled_rule = false;
    for (RuleId rule = 0; rule < RULE_COUNT; rule++)
        has_enabled_rule |= options->lint.rules[rule].enabled;
    if (options->paths.count == 0 && options->pids.count == 0)
        return "no file to check; usage: dwlint [OPTION]... PATH... (see --help)";
    if (!has_enabled_rule)
        return "no rule is enabled: every selected rule is ignored";
    if (options->at && options->format > FORMAT_JSON)
        return "--at needs --format text or json";
    if (options->gate.baseline && options->gate.compare.count > 0)
        return "--compare cannot be combined with --baseline";
    if (options->at && options->gate.write_baseline)
        return "--at cannot be combined with --write-baseline";
    if (overwrites_input(options, options->output_path) ||
        is_same_file(options->output_path, options->gate.baseline) ||
        is_same_file(options->output_path, options->gate.write_baseline))
        return "--output names a file that is also an input or the baseline";
    if (overwrites_input(options, options->gate.write_baseline))
        return "--write-baseline names a file that is also an input";
    vec_each (report, &options->reports) {
        const char *error_message = validate_report_file(options, report);
        if (error_message)
            return error_message;
    }
    return validate_fix_options(options);
}

static bool apply_options(Options *options, const Arguments *arguments)
{
    options->action = choose_action(arguments);
    if (options->action == ACTION_HELP || options->action == ACTION_VERSION)
        return true;
    if (!check_single_paths(arguments))
        return false;
    if (options->action != ACTION_EXPLAIN && !apply_config(options, arguments))
        return false;
    if (options->action != ACTION_LINT) {
        /* The configuration's format and output apply only to lint reports. */
        options->format = FORMAT_TEXT;
        options->output_path = nullptr;
    }
    if (!apply_arguments(options, arguments))
        return false;
    options->lint.needs_whole_sections = options->at;
    options->lint.collects_metric_details = options->by_unit || options->at;
    options->has_structured_report = format_is_machine_readable(options->format);
    options->has_html_report = options->format == FORMAT_HTML;
    vec_each (report, &options->reports) {
        options->has_structured_report |= format_is_machine_readable(report->format);
        options->has_html_report |= report->format == FORMAT_HTML;
    }
    const char *error_message =
        options->action == ACTION_LINT ? validate_options(options) : nullptr;
    if (error_message)
        print_error("%s", error_message);
    return !error_message;
}

bool options_parse(Options *options, int argc, char **argv)
{
    *options = (Options){.gate.fail_on = SEVERITY_ERROR, .lint.jobs = parallel_get_default_jobs()};
    for (RuleId rule = 0; rule < RULE_COUNT; rule++)
        options->lint.rules[rule] = (RuleSetting){.enabled = !rule_table[rule].off_by_default,
                                                  .severity = rule_table[rule].severity};

    Arguments arguments = {};
    const bool is_valid =
        split_arguments(options, &arguments, argc, argv) && apply_options(options, &arguments);
    vec_free(&arguments);
    return is_valid;
}

void options_deinit(Options *options)
{
    vec_free(&options->paths);
    vec_free(&options->pids);
    free(options->at);
    vec_free(&options->reports);
    vec_free(&options->lint.source_map);
    vec_free(&options->gate.compare);
    vec_free(&options->search.debug_dirs);
    vec_free(&options->search.jit_maps);
    exceptions_free(&options->gate.exceptions);
    arena_deinit(&options->strings);
}
