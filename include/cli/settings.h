/* The table of options, which the command line, the configuration file and --help share. */
#pragma once

#include "cli/options.h"

typedef enum {
    OPTION_PID,
    OPTION_SELECT,
    OPTION_IGNORE,
    OPTION_ENABLE,
    OPTION_ERROR,
    OPTION_WARNING,
    OPTION_NOTE,
    OPTION_LIST_RULES,
    OPTION_EXPLAIN,
    OPTION_FAIL_ON,
    OPTION_MIN_COVERAGE,
    OPTION_BASELINE,
    OPTION_NO_BASELINE,
    OPTION_WRITE_BASELINE,
    OPTION_COMPARE,
    OPTION_MAX_DROP,
    OPTION_FIX,
    OPTION_FIX_OUTPUT,
    OPTION_FIX_DIFF,
    OPTION_FORMAT,
    OPTION_OUTPUT,
    OPTION_REPORT,
    OPTION_QUIET,
    OPTION_ALL,
    OPTION_SHOW_CODE,
    OPTION_BY_UNIT,
    OPTION_COLOR,
    OPTION_AT,
    OPTION_DEBUG_FILE,
    OPTION_DEBUG_DIR,
    OPTION_DEPENDENCIES,
    OPTION_SYSROOT,
    OPTION_SELF_CONTAINED,
    OPTION_DEBUGINFOD,
    OPTION_SOURCE_MAP,
    OPTION_JIT_MAP,
    OPTION_LIBLLVM,
    OPTION_CONFIG,
    OPTION_NO_CONFIG,
    OPTION_JOBS,
    OPTION_HELP,
    OPTION_VERSION,
    OPTION_COUNT,
} OptionId;

/* From the most trusted to the least. */
typedef enum {
    FROM_COMMAND_LINE,
    FROM_EXPLICIT_CONFIG,
    FROM_DISCOVERED_CONFIG, /* found in the working directory, so untrusted */
} OptionSource;

typedef struct {
    const char *name;
    const char *argument;              /* its name in --help; nullptr for a flag */
    OptionSource least_trusted_source; /* that may set the option */
    const char *help;
    char short_name;     /* or 0 */
    const char *heading; /* in --help, if the option starts a group */
} OptionSpec;

extern const OptionSpec option_table[OPTION_COUNT];

/* The settings from one OptionSource. Rule selections take effect together, in layer_finish. */
typedef struct {
    Options *options;
    const char *base_directory; /* for relative paths; null for the working directory */
    bool has_selection;
    bool selected[RULE_COUNT], enabled[RULE_COUNT], ignored[RULE_COUNT];
    bool implicitly_enabled[RULE_COUNT]; /* off by default, and given a severity by name */
    size_t debug_dir_count,
        source_mapping_count; /* added so far; they go before those of earlier layers */
} SettingsLayer;

/* These return a malloc'ed error message for an invalid value, or null on success. */

/* The value of a flag is "true" or "false", or another spelling of these. */
[[nodiscard]] char *layer_set_option(SettingsLayer *layer, OptionId option, const char *value);
/* Sets the items of `rules` that the comma-separated `globs` match. */
[[nodiscard]] char *match_rules(const char *globs, bool rules[RULE_COUNT]);

void layer_finish(const SettingsLayer *layer);

/* Returns "; did you mean NAME?" if one of `names` is similar to `word`, else "". The caller frees
 * it. */
[[nodiscard]] char *format_suggestion(const char *word, const char *const *names, size_t count);
