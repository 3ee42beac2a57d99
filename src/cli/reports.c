#include "cli/reports.h"

#include "elf/format.h"
#include "io/escape.h"
#include "io/output.h"
#include "report/source_patch.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <unistd.h>

bool is_color_enabled(const Options *options, FILE *out)
{
    if (options->color != COLOR_AUTO)
        return options->color == COLOR_ALWAYS;
    const char *no_color = getenv("NO_COLOR");
    const char *terminal = getenv("TERM");
    return isatty(fileno(out)) && !(no_color && *no_color) &&
           !(terminal && strcmp(terminal, "dumb") == 0);
}

static bool is_text_on_stdout(const Options *options)
{
    return options->format == FORMAT_TEXT && !options->output_path && !options->fix_diff;
}

/* Also true for any other binary data: no report contains a NUL byte. */
static bool may_be_input(const char *path)
{
    FILE *file = fopen(path, "rb");
    if (!file)
        return false;
    uint8_t header[FORMAT_HEAD_SIZE];
    const size_t size = fread(header, 1, sizeof header, file);
    fclose(file);
    const char *name = basename(path);
    const FormatKind kind = format_detect_with_name((Bytes){header, size}, name).kind;
    return size > 0 && (memchr(header, '\0', size) || format_may_contain_code(kind) ||
                        is_binary_name(name) || is_software_package_name(name));
}

/* The index, manifests and configuration of an OCI layout or an unpacked `docker save` are text. */
static bool is_image_metadata(const char *path)
{
    AUTO_FREE char *absolute_path = realpath(path, nullptr);
    if (!absolute_path)
        return false;
    if (fnmatch("*/blobs/sha[25][51][62]/*", absolute_path, 0) == 0)
        return true;
    const char *name = basename(absolute_path);
    const int directory_length = (int)(name - absolute_path);
    AUTO_FREE char *oci_marker = mem_printf("%.*soci-layout", directory_length, absolute_path);
    AUTO_FREE char *docker_marker = mem_printf("%.*srepositories", directory_length, absolute_path);
    constexpr size_t SHA256_DIGIT_COUNT = 64;
    return (access(oci_marker, F_OK) == 0 || access(docker_marker, F_OK) == 0) &&
           (fnmatch("@(index.json|manifest.json|oci-layout|repositories)", name, FNM_EXTMATCH) ==
                0 ||
            strspn(name, "0123456789abcdef") == SHA256_DIGIT_COUNT);
}

bool reports_check_path(const char *option, const char *path)
{
    if (!path)
        return true;
    AUTO_FREE char *target = output_resolve_target(path);
    if (target && (may_be_input(target) || is_image_metadata(target))) {
        print_error("refusing to overwrite %s: it is a binary, a package, part of a container "
                    "image or LLVM IR; %s takes the "
                    "name of the file to write",
                    path, option);
        return false;
    }
    return output_check_path(path);
}

bool reports_check_paths(const Options *options)
{
    vec_each (file, &options->reports)
        if (!reports_check_path("--report", file->path))
            return false;
    return reports_check_path("--output", options->output_path) &&
           reports_check_path("--write-baseline", options->gate.write_baseline);
}

static ReportStyle make_plain_style(const Options *options, ExitStatus status)
{
    return (ReportStyle){.text = {.all = options->all,
                                  .shows_code = options->show_code,
                                  .with_all_notices = true,
                                  .fail_on = options->gate.fail_on},
                         .status = status};
}

/* Prints to stderr, so that a CI log shows why the job failed even if the report goes to a file. */
static void print_summary(const Options *options, const Report *report)
{
    write_text_summary(stderr, report,
                       (TextStyle){.color = is_color_enabled(options, stderr),
                                   .quiet = options->quiet,
                                   .fail_on = options->gate.fail_on});
}

static bool write_main_report(const Options *options, const Report *report, ExitStatus status)
{
    OutputFile output;
    if (!output_open(&output, options->output_path))
        return false;
    ReportStyle style = make_plain_style(options, status);
    style.text.color = is_color_enabled(options, output.stream);
    style.text.quiet = options->quiet;
    style.text.with_all_notices = !is_text_on_stdout(options);
    write_report(output.stream, options->format, report, style);
    const bool is_written_to_file = output.stream != stdout;
    if (!output_close(&output))
        return false;
    /* Folded stacks do not say why the gate failed. */
    if (is_written_to_file || (options->format == FORMAT_FOLDED && status == STATUS_FAILED))
        print_summary(options, report);
    return true;
}

/* The patch replaces the text report, so the summary goes to stderr. */
static bool write_patch_report(const Options *options, const Report *report)
{
    OutputFile output;
    if (!output_open(&output, options->output_path))
        return false;
    const bool is_complete = write_source_patch(output.stream, report);
    if (!output_close(&output))
        return false;
    source_patch_print_omissions(report, options->all);
    print_summary(options, report);
    return is_complete;
}

static bool write_report_file(const ReportFile *file, const Report *report, ReportStyle style)
{
    OutputFile output;
    if (!output_open(&output, file->path))
        return false;
    write_report(output.stream, file->format, report, style);
    return output_close(&output);
}

static void print_notices(const Options *options, const Report *report)
{
    vec_each (notice, &report->notices) {
        if (notice->line)
            print_error("%s:%" PRIu32 ": warning: %s", notice->path, notice->line, notice->message);
        else if (notice->kind != NOTICE_LOW_COVERAGE || !is_text_on_stdout(options))
            print_error("%s: %s", notice->path, notice->message);
    }
}

bool reports_write(const Options *options, const Report *report, ExitStatus status)
{
    bool written = options->fix_diff && options->format == FORMAT_TEXT
                       ? write_patch_report(options, report)
                       : write_main_report(options, report, status);
    vec_each (file, &options->reports)
        written &= write_report_file(file, report, make_plain_style(options, status));
    print_notices(options, report);
    return written;
}
