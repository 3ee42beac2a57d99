#include "cli/help.h"

#include "cli/settings.h"
#include "report/rule_list.h"

constexpr int HELP_COLUMN = 32;

static void write_option_help(FILE *out, const OptionSpec *spec)
{
    if (spec->heading)
        fprintf(out, "\n%s:\n", spec->heading);
    int column = spec->short_name ? fprintf(out, "  -%c, ", spec->short_name) : fprintf(out, "  ");
    column += fprintf(out, "--%s %s", spec->name, spec->argument ? spec->argument : "");
    for (const char *line = spec->help; *line; column = 0) {
        const int length = (int)strcspn(line, "\n");
        fprintf(out, "%*s%.*s\n", HELP_COLUMN - column, "", length, line);
        line += length + (line[length] == '\n');
    }
}

static void write_help(FILE *out)
{
    fputs("Usage: dwlint [OPTION]... PATH...\n"
          "Check the DWARF and unwind information of ELF files against each other and\n"
          "against the machine code. A PATH is a file, an archive, a package, a directory,\n"
          "a core, a perf.data profile, or - for standard input.\n"
          "In LLVM IR and bitcode, find the calls that have no !dbg.\n",
          out);
    for (OptionId option = 0; option < OPTION_COUNT; option++)
        write_option_help(out, &option_table[option]);
    fputs("\nExit status: 0 if all inputs were checked and the gate passes; 1 if it fails;\n"
          "2 for a usage error, an unchecked input or a write error. See dwlint(1).\n",
          out);
}

void write_info_action(FILE *out, const Options *options, bool color)
{
    const bool is_explain_action = options->action == ACTION_EXPLAIN;
    if (options->action == ACTION_HELP)
        write_help(out);
    else if (options->action == ACTION_VERSION)
        fputs("dwlint " DWLINT_VERSION "\n", out);
    else if (options->format == FORMAT_JSON)
        write_rules_json(out, options->lint.rules, is_explain_action ? &options->explain : nullptr);
    else if (is_explain_action)
        write_explanations(out, &options->explain, color);
    else
        write_rule_list(out, options->lint.rules);
}
