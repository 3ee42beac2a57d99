/* The options from the command line and the configuration file. */
#pragma once

#include "gate/gate.h"
#include "input/binary.h"
#include "report/formats.h"
#include "report/rule_list.h"

typedef enum {
    ACTION_LINT,
    ACTION_HELP,
    ACTION_VERSION,
    ACTION_LIST_RULES,
    ACTION_EXPLAIN,
} Action;

typedef enum {
    COLOR_AUTO,
    COLOR_ALWAYS,
    COLOR_NEVER,
    COLOR_COUNT,
} ColorChoice;

/* One --report argument. */
typedef struct {
    ReportFormat format;
    const char *path;
} ReportFile;

/* An option that was not given is nullptr. */
typedef struct {
    Action action;
    ExplainSelection explain;
    VEC(const char *) paths;
    VEC(uint32_t) pids;
    const char **at; /* the queries of --at, terminated by nullptr */

    LintOptions lint;
    SearchOptions search;

    ReportFormat format;
    const char *output_path;
    VEC(ReportFile) reports;
    bool has_structured_report; /* a machine-readable report needs every finding and its fingerprint
                                 */
    bool has_html_report;       /* it needs the address map and the evidence of each binary */
    ColorChoice color;
    bool quiet;
    bool all;
    bool show_code;
    bool by_unit;

    bool fix; /* --fix or --fix-output */
    const char *fix_output_path;
    bool fix_diff;

    GatePolicy gate;
    const char *config_path;

    Arena strings;
} Options;

/* Reads the configuration file, then the command line. Prints errors to stderr. */
[[nodiscard]] bool options_parse(Options *options, int argc, char **argv);
void options_deinit(Options *options);
