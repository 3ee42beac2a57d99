#include "cli/settings.h"

#define ANYWHERE FROM_FOUND_CONFIG

/* clang-format off */
const OptionSpec option_table[OPTION_COUNT] = {
    [OPTION_SELECT] = {"select", "GLOBS", ANYWHERE,
        "run only these rules, such as 'fde-*,cu-overlap'", .heading = "Rules"},
    [OPTION_IGNORE] = {"ignore", "GLOBS", ANYWHERE, .help = "leave out these rules"},
    [OPTION_ENABLE] = {"enable", "GLOBS", ANYWHERE, .help = "add rules that are off by default"},
    [OPTION_ERROR] = {"error", "GLOBS", ANYWHERE, .help = "make these rules errors"},
    [OPTION_WARNING] = {"warning", "GLOBS", ANYWHERE, .help = "make these rules warnings"},
    [OPTION_NOTE] = {"note", "GLOBS", ANYWHERE, .help = "make these rules notes"},
    [OPTION_LIST_RULES] = {"list-rules", NULL, FROM_COMMAND_LINE, .help = "print the rule table"},
    [OPTION_EXPLAIN] = {"explain", "RULE", FROM_COMMAND_LINE,
        .help = "say what a rule means, what breaks, and the fix"},

    [OPTION_FAIL_ON] = {"fail-on", "SEVERITY", ANYWHERE,
        "error (default), warning, note or never", .heading = "The gate"},
    [OPTION_MIN_COVERAGE] = {"min-coverage", "NAME=PERCENT", ANYWHERE,
        .help = "fail if debug_info, unwind, lines, calls,\ncfi_verified, explained, runtime_unwind,\nframe_pointer, variables, parameters or\ninlined is lower (repeatable)"},
    [OPTION_BASELINE] = {"baseline", "FILE", ANYWHERE,
        .help = "fail only on findings that FILE lacks"},
    [OPTION_NO_BASELINE] = {"no-baseline", NULL, FROM_COMMAND_LINE,
        .help = "leave out the configuration's baseline"},
    [OPTION_WRITE_BASELINE] = {"write-baseline", "FILE", FROM_NAMED_CONFIG,
        .help = "record today's findings in FILE"},

    [OPTION_FORMAT] = {"format", "FORMAT", ANYWHERE,
        "text (default), json, sarif, github, gitlab or\njunit", .heading = "The report"},
    [OPTION_OUTPUT] = {"output", "FILE", FROM_NAMED_CONFIG,
        "write the report to FILE, whole or not at all", .letter = 'o'},
    [OPTION_ALL] = {"all", NULL, ANYWHERE, .help = "in text, list every finding"},
    [OPTION_BY_UNIT] = {"by-unit", NULL, ANYWHERE,
        .help = "show each unit's figures, and code on line 0"},
    [OPTION_COLOR] = {"color", "WHEN", ANYWHERE, .help = "auto (default), always or never"},
    [OPTION_AT] = {"at", "ADDRESS|SYMBOL", FROM_COMMAND_LINE,
        .help = "say what every table holds for this place"},

    [OPTION_DEBUG_FILE] = {"debug-file", "FILE", ANYWHERE,
        "take the debug information from FILE", .heading = "Where to look"},
    [OPTION_DEBUG_DIR] = {"debug-dir", "DIR", ANYWHERE,
        .help = "also look for debug files in DIR (repeatable)"},
    [OPTION_SYSROOT] = {"sysroot", "DIR", ANYWHERE, .help = "find a core's libraries under DIR, and keep\nlinks under DIR inside it"},
    [OPTION_SELF_CONTAINED] = {"self-contained", NULL, ANYWHERE,
        .help = "take debug, dwz and split files only from the\ninputs and --debug-dir"},
    [OPTION_DEBUGINFOD] = {"debuginfod", NULL, FROM_NAMED_CONFIG,
        .help = "ask the servers in DEBUGINFOD_URLS"},
    [OPTION_SOURCE_MAP] = {"source-map", "FROM=TO", ANYWHERE,
        .help = "sources built in FROM are now in TO (repeatable)"},
    [OPTION_LIBLLVM] = {"libllvm", "FILE", FROM_NAMED_CONFIG,
        .help = "read LLVM IR with this library, not the newest"},

    [OPTION_CONFIG] = {"config", "FILE", FROM_COMMAND_LINE,
        "read FILE instead of ./dwlint.ini", .heading = "General"},
    [OPTION_NO_CONFIG] = {"no-config", NULL, FROM_COMMAND_LINE,
        .help = "read no configuration file"},
    [OPTION_JOBS] = {"jobs", "N", ANYWHERE,
        "use N threads (default: one per processor)", .letter = 'j'},
    [OPTION_HELP] = {"help", NULL, FROM_COMMAND_LINE, "print this help", .letter = 'h'},
    [OPTION_VERSION] = {"version", NULL, FROM_COMMAND_LINE, .help = "print the version"},
};
/* clang-format on */
