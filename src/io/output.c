#include "io/output.h"

#include "io/escape.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio_ext.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

constexpr int MAX_SYMLINKS = 40;

static bool report_write_error(const char *name)
{
    /* A closed pipe, as with `head`, needs no message. The exit status still reports it. */
    if (errno != EPIPE)
        print_error("cannot write %s: %s", name, strerror(errno));
    return false;
}

static char *get_parent_directory(const char *path)
{
    AUTO_FREE char *copy = mem_strdup(path);
    return mem_strdup(dirname(copy));
}

char *output_resolve_target(const char *path)
{
    char *target = mem_strdup(path);
    for (int symlink_count = 0; symlink_count < MAX_SYMLINKS; symlink_count++) {
        AUTO_FREE char *directory = get_parent_directory(target);
        AUTO_FREE char *real_directory = realpath(directory, nullptr);
        struct stat status;
        if (real_directory && strncmp(real_directory, "/proc/", strlen("/proc/")) == 0)
            break;
        if (lstat(target, &status) != 0 || S_ISREG(status.st_mode))
            return target;
        char link_target[PATH_MAX] = "";
        if (readlink(target, link_target, sizeof link_target - 1) < 0)
            break;
        free(target);
        target = link_target[0] == '/' ? mem_strdup(link_target)
                                       : mem_printf("%s/%s", directory, link_target);
    }
    free(target);
    return nullptr;
}

bool output_check_path(const char *path)
{
    AUTO_FREE char *target = output_resolve_target(path);
    if (!target)
        return true;
    AUTO_FREE char *directory = get_parent_directory(target);
    if (access(directory, W_OK | X_OK) != 0 || (access(target, W_OK) != 0 && errno != ENOENT))
        return report_write_error(path);
    return true;
}

static mode_t get_file_mode(const char *target)
{
    struct stat status;
    if (stat(target, &status) == 0)
        return status.st_mode & ACCESSPERMS;
    const mode_t mask = umask(0);
    umask(mask);
    return DEFFILEMODE & ~mask;
}

static FILE *open_temporary(OutputFile *output)
{
    sigset_t all_signals;
    sigfillset(&all_signals);
    pthread_sigmask(SIG_BLOCK, &all_signals, &output->signal_mask);
    if (temporary_file_open(&output->temporary, output->target_path)) {
        /* Ignore failure: some file systems do not support permission bits. */
        (void)fchmod(output->temporary.descriptor, get_file_mode(output->target_path));
        /* The commit needs the descriptor after the stream is closed. */
        const int descriptor = dup(output->temporary.descriptor);
        if (descriptor >= 0) {
            FILE *stream = fdopen(descriptor, "w");
            if (!stream)
                mem_exit_out_of_memory();
            return stream;
        }
        temporary_file_close(&output->temporary);
    }
    pthread_sigmask(SIG_SETMASK, &output->signal_mask, nullptr);
    return nullptr;
}

static bool is_standard_output(const char *path)
{
    struct stat path_status;
    struct stat stdout_status;
    return stat(path, &path_status) == 0 && fstat(STDOUT_FILENO, &stdout_status) == 0 &&
           path_status.st_dev == stdout_status.st_dev && path_status.st_ino == stdout_status.st_ino;
}

bool output_open(OutputFile *output, const char *path)
{
    *output = (OutputFile){.name = path ? path : "standard output", .stream = stdout};
    if (path)
        output->target_path = output_resolve_target(path);
    if (output->target_path)
        output->stream = open_temporary(output);
    else if (path && !is_standard_output(path))
        output->stream = fopen(path, "a");

    if (!output->stream) {
        report_write_error(output->name);
        free(output->target_path);
        return false;
    }
    __fsetlocking(output->stream, FSETLOCKING_BYCALLER);
    return true;
}

bool output_close(OutputFile *output)
{
    AUTO_FREE char *target_path = output->target_path;
    bool written = fflush(output->stream) == 0 && !ferror(output->stream) &&
                   (!target_path || fsync(fileno(output->stream)) == 0);
    if (!written)
        report_write_error(output->name);
    if (output->stream != stdout && fclose(output->stream) != 0 && written)
        written = report_write_error(output->name);
    if (!target_path)
        return written;
    if (written && !temporary_file_commit(&output->temporary, target_path))
        written = report_write_error(output->name);
    temporary_file_close(&output->temporary);
    pthread_sigmask(SIG_SETMASK, &output->signal_mask, nullptr);
    return written;
}
