#include "input/candidate.h"

#include "elf/spool.h"

#include <errno.h>

static void record_io_error(char **io_error, const char *path, const char *error_message)
{
    if (!*io_error)
        *io_error = mem_printf("cannot read %s: %s", path, error_message);
}

bool candidate_exists(const char *path, FileId *id, char **io_error)
{
    const SpoolEntry *spooled = spool_find_file(path);
    if (spooled) {
        *id = spooled->id;
        return true;
    }
    struct stat status;
    if (stat(path, &status) == 0) {
        *id = file_id_from_stat(&status);
        return S_ISREG(status.st_mode);
    }
    if (errno != ENOENT && errno != ENOTDIR && errno != ENAMETOOLONG && errno != ELOOP)
        record_io_error(io_error, path, strerror(errno));
    return false;
}

Image *candidate_open(const char *path, char **parse_error, char **io_error)
{
    AUTO_FREE char *error_message = nullptr;
    FileBuffer *buffer = file_buffer_open(path, &error_message);
    if (buffer)
        return image_open_part(spool_get_display_path(path), buffer, buffer->bytes, parse_error);
    record_io_error(io_error, path, error_message);
    return nullptr;
}
