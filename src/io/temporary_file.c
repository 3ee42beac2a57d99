#include "io/temporary_file.h"

#include "base/memory.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/random.h>
#include <unistd.h>

bool temporary_file_open(TemporaryFile *file, const char *target_path)
{
    *file = (TemporaryFile){.descriptor = -1};
    uint64_t suffix = 0;
    if (getrandom(&suffix, sizeof suffix, 0) < 0)
        return false;
    AUTO_FREE char *target_copy = mem_strdup(target_path);
    const char *directory = dirname(target_copy);
    file->path = mem_printf("%s/.dwlint-%016" PRIx64, directory, suffix);
    if (access("/proc/self/fd", X_OK) == 0)
        file->descriptor = open(directory, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    if (file->descriptor < 0) {
        file->descriptor = open(file->path, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600);
        file->is_linked = file->descriptor >= 0;
    }
    if (file->descriptor >= 0)
        return true;
    free(file->path);
    file->path = nullptr;
    return false;
}

bool temporary_file_commit(TemporaryFile *file, const char *target_path)
{
    AUTO_FREE char *descriptor_path = mem_printf("/proc/self/fd/%d", file->descriptor);
    if (!file->is_linked)
        file->is_linked =
            linkat(AT_FDCWD, descriptor_path, AT_FDCWD, file->path, AT_SYMLINK_FOLLOW) == 0;
    if (!file->is_linked || rename(file->path, target_path) != 0)
        return false;
    file->is_linked = false;
    return true;
}

void temporary_file_close(TemporaryFile *file)
{
    if (file->is_linked)
        unlink(file->path);
    close(file->descriptor);
    free(file->path);
}
