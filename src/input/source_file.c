#include "input/source_file.h"

#include "base/memory.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

constexpr off_t MAX_SOURCE_BYTES = 64 << 20;
EXCUSE_STATES_VALUE(MAX_SOURCE_BYTES >> 20, 64, EXCUSE_SOURCE_SIZE_LIMIT);
constexpr size_t BUFFER_BYTES = 1 << 14;

/* As in compilers, a line ends with LF, CR LF or CR, and the last line needs no terminator. */
static ExcuseId hash_and_count_lines(int descriptor, size_t size, SourceFile *file)
{
    struct md5_ctx md5;
    md5_init(&md5);
    file->line_count = 0;
    uint8_t buffer[BUFFER_BYTES], previous = '\n';
    while (size > 0) {
        const ssize_t count = read(descriptor, buffer, size < sizeof buffer ? size : sizeof buffer);
        if (count <= 0)
            return EXCUSE_SOURCE_UNREADABLE;
        size -= (size_t)count;
        md5_update(&md5, (size_t)count, buffer);
        for (ssize_t i = 0; i < count; previous = buffer[i++])
            file->line_count += previous == '\n' || (previous == '\r' && buffer[i] != '\n');
    }
    md5_digest(&md5, MD5_DIGEST_SIZE, file->md5);
    return EXCUSE_NONE;
}

static ExcuseId open_source(const char *path, int *descriptor, size_t *size)
{
    /* Opening a device can have side effects, and files in /proc, which report size 0, may block.
     */
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return EXCUSE_SOURCE_UNREADABLE;
    if (status.st_size > MAX_SOURCE_BYTES)
        return EXCUSE_SOURCE_SIZE_LIMIT;
    *size = (size_t)status.st_size;
    *descriptor = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    return *descriptor < 0 ? EXCUSE_SOURCE_UNREADABLE : EXCUSE_NONE;
}

char *source_file_read_text(const char *path)
{
    int descriptor = -1;
    size_t size = 0;
    if (open_source(path, &descriptor, &size) != EXCUSE_NONE)
        return nullptr;
    char *text = mem_alloc(size + 1, 1);
    bool is_text = read(descriptor, text, size) == (ssize_t)size;
    close(descriptor);
    for (size_t i = 0; is_text && i < size; i++)
        is_text = text[i] && (text[i] != '\r' || text[i + 1] == '\n');
    if (is_text)
        return text;
    free(text);
    return nullptr;
}

ExcuseId source_file_read(const char *path, SourceFile *file)
{
    int descriptor = -1;
    size_t size = 0;
    ExcuseId excuse = open_source(path, &descriptor, &size);
    if (excuse != EXCUSE_NONE)
        return excuse;
    excuse = hash_and_count_lines(descriptor, size, file);
    close(descriptor);
    return excuse;
}
