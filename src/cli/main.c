#include "cli/check.h"
#include "cli/help.h"
#include "cli/old_build.h"
#include "cli/reports.h"
#include "gate/gate.h"
#include "gate/identity.h"
#include "input/remote.h"
#include "io/escape.h"
#include "io/output.h"
#include "process/jit_map.h"
#include "report/source_patch.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

/* Returns false on an I/O error. */
static bool record_baseline(const Options *options, const Report *report, ExitStatus status)
{
    /* --fail-on never changes the status, but must not make a regression part of the baseline. */
    const bool has_new_errors =
        report->baseline && report_count_findings(report).reported[SEVERITY_ERROR] > 0;
    if (status == STATUS_PASSED && !has_new_errors)
        return baseline_write(options->gate.write_baseline, report);
    print_error("%s was not written, since %s", options->gate.write_baseline,
                status == STATUS_ERROR    ? "not everything could be checked"
                : status == STATUS_FAILED ? "the gate failed"
                                          : "there are new errors");
    return true;
}

/* An update would drop the findings of a disabled rule, or accept metrics without comparing them.
 */
static bool check_baseline_update(const Options *options, const Baseline *baseline)
{
    const RuleId rule = baseline_find_disabled_rule(baseline, options->lint.rules);
    if (rule < RULE_COUNT)
        print_error(
            "--write-baseline cannot update the baseline while %s is disabled, since it has "
            "entries for that rule; enable it, or give --write-baseline alone to replace them",
            rule_table[rule].name);
    return rule == RULE_COUNT;
}

static bool check_jit_maps(const Options *options)
{
    vec_each (path, &options->search.jit_maps) {
        AUTO_FREE char *error = jit_map_validate_file(*path);
        if (error) {
            print_error("--jit-map: %s: %s", *path, error);
            return false;
        }
    }
    return true;
}

/* An empty output would look like a successful run. */
static void require_stacks_for_folded(const Options *options, Report *report)
{
    if (options->format == FORMAT_FOLDED && report->profiles.count == 0 &&
        report->cores.count == 0 && gate_get_exit_status(&options->gate, report) != STATUS_ERROR)
        report_add_notice(report, NOTICE_NOT_CHECKED, report->first_path, 0,
                          "--format folded requires a profile, a core dump or --pid");
}

static ExitStatus run_lint(const Options *options)
{
    if (!reports_check_paths(options) || !check_jit_maps(options))
        return STATUS_ERROR;
    if (options->search.debuginfod)
        remote_init();
    Checker checker = {.options = options};
    if (options->gate.baseline && !(checker.baseline = baseline_read(options->gate.baseline)))
        return STATUS_ERROR;
    if (options->gate.compare.count > 0 &&
        !(checker.baseline = baseline_create_from_old_build(options)))
        return STATUS_ERROR;

    if (options->gate.write_baseline && checker.baseline &&
        !check_baseline_update(options, checker.baseline)) {
        baseline_free(checker.baseline);
        return STATUS_ERROR;
    }

    Report report;
    check_paths(&checker, &report);
    old_build_name_lost_variables(options, &report);
    gate_add_notices(&options->gate, &report);
    require_stacks_for_folded(options, &report);
    if (options->has_structured_report)
        report_assign_fingerprints(&report);
    if (options->fix_diff)
        source_patch_validate(&report);

    ExitStatus status = gate_get_exit_status(&options->gate, &report);
    bool written = reports_write(options, &report, status);
    if (options->gate.write_baseline)
        written &= record_baseline(options, &report, status);

    report_deinit(&report);
    baseline_free(checker.baseline);
    return written ? status : STATUS_ERROR;
}

static ExitStatus run_info_action(const Options *options)
{
    OutputFile output;
    if (!reports_check_path("--output", options->output_path) ||
        !output_open(&output, options->output_path))
        return STATUS_ERROR;
    write_info_action(output.stream, options, is_color_enabled(options, output.stream));
    return output_close(&output) ? STATUS_PASSED : STATUS_ERROR;
}

/*
 * The next file opened would take the number of a closed standard stream. Each placeholder has the
 * opposite access mode, so I/O on the stream still fails with EBADF.
 */
static bool reserve_standard_descriptors(void)
{
    for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; descriptor++) {
        if (fcntl(descriptor, F_GETFD) < 0 &&
            open("/dev/full", descriptor == STDIN_FILENO ? O_WRONLY : O_RDONLY) < 0) {
            print_error("descriptor %d is closed, and /dev/full cannot replace it: %s", descriptor,
                        strerror(errno));
            return false;
        }
    }
    return true;
}

int main(int argc, char **argv)
{
    if (!reserve_standard_descriptors())
        return STATUS_ERROR;
    /* Report a failed write as an error instead of terminating on a signal. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);

    Options options;
    ExitStatus status = STATUS_ERROR;
    if (options_parse(&options, argc, argv))
        status = options.action == ACTION_LINT ? run_lint(&options) : run_info_action(&options);
    options_deinit(&options);
    return (int)status;
}
