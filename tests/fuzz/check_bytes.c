#include "check_bytes.h"

#include "cli/check.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

static struct {
    char *directory, *input_path, *dwp_path;
    int descriptor;
    Options options;
} scratch;

static void remove_scratch_files(void)
{
    unlink(scratch.dwp_path);
    unlink(scratch.input_path);
    rmdir(scratch.directory);
}

static void create_scratch_files(void)
{
    const char *parent = getenv("TMPDIR");
    scratch.directory = mem_printf("%s/dwlint-fuzz-XXXXXX", parent ? parent : P_tmpdir);
    if (!mkdtemp(scratch.directory))
        abort();
    scratch.input_path = mem_printf("%s/input", scratch.directory);
    scratch.dwp_path = mem_printf("%s.dwp", scratch.input_path);
    scratch.descriptor = open(scratch.input_path, O_WRONLY | O_CREAT | O_EXCL, 0600);
    /* libdw runs in a child process, which yields no coverage and dominates the run time. */
    char *arguments[] = {
        "dwlint", "--no-config",      "--format=json", "--enable=*", "--ignore=libdw-disagrees",
        "-j1",    scratch.input_path, nullptr};
    if (scratch.descriptor < 0 || symlink("input", scratch.dwp_path) != 0 ||
        !options_parse(&scratch.options, COUNT_OF(arguments) - 1, arguments))
        abort();
    scratch.options.lint.streams_small_sections = true;
    atexit(remove_scratch_files);
}

void check_bytes(Bytes bytes, Report *report)
{
    if (!scratch.directory)
        create_scratch_files();
    if (pwrite(scratch.descriptor, bytes.data, bytes.size, 0) != (ssize_t)bytes.size ||
        ftruncate(scratch.descriptor, (off_t)bytes.size) != 0)
        abort();
    Checker checker = {.options = &scratch.options};
    check_paths(&checker, report);
}
