#include "cli/config.h"

#include "cli/ini_reader.h"
#include "io/escape.h"
#include "io/text_file.h"

#include <ctype.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <sys/stat.h>

constexpr size_t MAX_CONFIG_SIZE_MIB = 16;

static const char *const exception_keys[] = {"rule", "symbol", "unit", "file", "reason"};

typedef struct {
    SettingsLayer layer;
    OptionSource source;
    bool in_exception; /* the current section is the last item of options->gate.exceptions */
    bool seen[OPTION_COUNT];
} ConfigParser;

static char *format_unknown_key_error(const char *key, const char *const *names, size_t count,
                                      const char *hint)
{
    AUTO_FREE char *closest = format_suggestion(key, names, count);
    return mem_printf("unknown key '%s'%s", key, *closest ? closest : hint);
}

static bool is_repeatable(OptionId option)
{
    return option <= OPTION_NOTE || option == OPTION_MIN_COVERAGE || option == OPTION_MAX_DROP ||
           option == OPTION_DEBUG_DIR || option == OPTION_SOURCE_MAP || option == OPTION_REPORT ||
           option == OPTION_COMPARE;
}

static char *set_option(ConfigParser *config, const IniItem *item)
{
    const char *names[OPTION_COUNT];
    OptionId option = OPTION_COUNT;
    for (OptionId i = 0; i < OPTION_COUNT; i++) {
        names[i] = option_table[i].name;
        if (strcmp(item->key, names[i]) == 0)
            option = i;
    }
    if (option == OPTION_COUNT)
        return format_unknown_key_error(item->key, names, OPTION_COUNT, "");
    if (option_table[option].least_trusted_source == FROM_COMMAND_LINE)
        return mem_printf("'%s' works only on the command line", item->key);
    if (config->seen[option] && !is_repeatable(option))
        return mem_printf("duplicate key '%s'", item->key);
    config->seen[option] = true;

    AUTO_FREE char *error_message = layer_set_option(&config->layer, option, item->value);
    if (error_message)
        return mem_printf("%s: %s", item->key, error_message);
    const bool disables_debuginfod =
        option == OPTION_DEBUGINFOD && !config->layer.options->search.debuginfod;
    if (option_table[option].least_trusted_source < config->source && !disables_debuginfod)
        return mem_printf(
            "a configuration file found in the working directory may not set '%s'; pass the "
            "option, or specify the file with --config",
            item->key);
    return nullptr;
}

static char *set_exception_key(Options *options, const IniItem *item)
{
    GateException *exception = vec_last(&options->gate.exceptions.list);
    if (strcmp(item->key, "rule") == 0)
        return match_rules(item->value, exception->rules);
    if (strcmp(item->key, "reason") == 0) {
        exception->reason = exception->reason ? arena_printf(&options->strings, "%.1000s %s",
                                                             exception->reason, item->value)
                                              : item->value;
        return nullptr;
    }
    Globs *globs = strcmp(item->key, "symbol") == 0 ? &exception->symbols
                   : strcmp(item->key, "unit") == 0 ? &exception->units
                   : strcmp(item->key, "file") == 0 ? &exception->files
                                                    : nullptr;
    if (!globs)
        return format_unknown_key_error(item->key, exception_keys, COUNT_OF(exception_keys),
                                        "; expected rule, symbol, unit, file or reason");
    vec_push(globs, item->value);
    return nullptr;
}

static char *begin_section(ConfigParser *config, const IniItem *item)
{
    const size_t kind_length = strcspn(item->value, " \t:.");
    config->in_exception =
        kind_length == strlen("exception") && !strncmp(item->value, "exception", kind_length);
    if (config->in_exception)
        vec_push(&config->layer.options->gate.exceptions.list, {.line = item->line});
    else if (strcmp(item->value, "dwlint") != 0)
        return mem_printf("unknown section [%s]; expected [dwlint] or [exception]", item->value);
    return nullptr;
}

static char *apply_item(ConfigParser *config, const IniItem *item, bool is_continued)
{
    if (!item->key)
        return begin_section(config, item);
    if (!*item->value)
        return is_continued ? nullptr : mem_printf("'%s' has no value", item->key);
    return config->in_exception ? set_exception_key(config->layer.options, item)
                                : set_option(config, item);
}

static bool is_exception_key(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(exception_keys); i++)
        if (strcmp(name, exception_keys[i]) == 0)
            return true;
    return false;
}

static bool is_option_name(const char *name)
{
    for (OptionId option = 0; option < OPTION_COUNT; option++)
        if (strcmp(name, option_table[option].name) == 0)
            return true;
    return false;
}

/*
 * A key that is misread as part of a value is lost, which can widen an exception. But values
 * contain delimiters too, as in calls=99, io::read and json:out.json, so the name decides.
 */
static bool starts_item(const char *key, const char *line)
{
    if (fnmatch("\\[exception*]*", line, FNM_CASEFOLD) == 0 ||
        fnmatch("\\[dwlint]*", line, FNM_CASEFOLD) == 0)
        return true;
    AUTO_FREE char *name = mem_strdup(line);
    size_t length = 0;
    for (; isalpha((unsigned char)name[length]) || name[length] == '-' || name[length] == '_';
         length++)
        name[length] = (char)tolower((unsigned char)name[length]);
    name[length] = '\0';
    const char *delimiter = line + length + strspn(line + length, " \t");
    if (length == 0 || (*delimiter != '=' && (*delimiter != ':' || delimiter[1] == ':')))
        return false;
    if (strncmp(line + length, " = ", 3) == 0)
        return true;
    if (!is_exception_key(key))
        return is_option_name(name);
    AUTO_FREE char *suggestion = format_suggestion(name, exception_keys, COUNT_OF(exception_keys));
    return is_exception_key(name) || (*delimiter == '=' && *suggestion);
}

static bool report_config_error(const Options *options, uint32_t line, const char *message)
{
    print_error("%s:%" PRIu32 ": %s", options->config_path, line, message);
    return false;
}

static bool check_exceptions(const Options *options)
{
    vec_each (exception, &options->gate.exceptions.list) {
        if (!memchr(exception->rules, true, sizeof exception->rules))
            return report_config_error(options, exception->line,
                                       "[exception] lacks the required key 'rule'");
        if (!exception->reason)
            return report_config_error(options, exception->line,
                                       "[exception] lacks the required key 'reason'");
    }
    return true;
}

static bool apply_items(Options *options, OptionSource source, const IniItems *items)
{
    /* A pipe, as in --config <(...), has no base directory for relative paths. */
    struct stat status;
    const char *slash = strrchr(options->config_path, '/');
    AUTO_FREE char *directory =
        slash && stat(options->config_path, &status) == 0 && S_ISREG(status.st_mode)
            ? mem_printf("%.*s", (int)(slash - options->config_path), options->config_path)
            : nullptr;
    ConfigParser config = {.layer = {.options = options, .base_directory = directory},
                           .source = source};
    vec_each (item, items) {
        const bool is_continued = item != vec_last(items) && item[1].is_continuation;
        AUTO_FREE char *error_message = apply_item(&config, item, is_continued);
        if (error_message)
            return report_config_error(options, item->line, error_message);
    }
    layer_finish(&config.layer);
    exceptions_build_index(&options->gate.exceptions);
    return check_exceptions(options);
}

bool config_read(Options *options, OptionSource source)
{
    struct stat status;
    if (source == FROM_DISCOVERED_CONFIG && stat(options->config_path, &status) == 0 &&
        !S_ISREG(status.st_mode)) {
        print_error("%s: the configuration is not a regular file", options->config_path);
        return false;
    }
    AUTO_FREE char *text =
        text_file_read(options->config_path, "configuration", MAX_CONFIG_SIZE_MIB);
    if (!text)
        return false;

    options->gate.exceptions_file = options->config_path;
    IniItems items = {};
    const uint32_t invalid_line = ini_read_items(text, starts_item, &options->strings, &items);
    const bool is_valid = invalid_line ? report_config_error(options, invalid_line,
                                                             "expected KEY = VALUE or [SECTION]")
                                       : apply_items(options, source, &items);
    vec_free(&items);
    return is_valid;
}
