#include "io/text_file.h"

#include "base/vec.h"
#include "io/escape.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define UTF8_BOM "\xef\xbb\xbf"

constexpr size_t CHUNK_SIZE = 64 * 1024;

typedef VEC(char) TextBuffer;

/* Stops early once the text exceeds `max_size` or contains a NUL byte. */
static bool read_text(const char *path, size_t max_size, TextBuffer *text)
{
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = descriptor < 0 ? -1 : 1;
    for (bool has_nul = false; size > 0 && text->count <= max_size && !has_nul;) {
        vec_reserve(text, text->count + CHUNK_SIZE);
        size = read(descriptor, text->items + text->count, CHUNK_SIZE);
        if (size > 0) {
            has_nul = memchr(text->items + text->count, 0, (size_t)size);
            text->count += (size_t)size;
        }
    }
    const int saved_errno = errno;
    if (descriptor >= 0)
        close(descriptor);
    errno = saved_errno;
    return size >= 0;
}

char *text_file_read(const char *path, const char *description, size_t max_size_mib)
{
    TextBuffer text = {};
    const bool readable = read_text(path, max_size_mib << 20, &text);
    const char *error_message = strerror(errno);
    vec_push(&text, '\0');
    if (!readable) {
        print_error("%s: cannot read the %s: %s", path, description, error_message);
    } else if (strncmp(text.items, "\xff\xfe", 2) == 0 || strncmp(text.items, "\xfe\xff", 2) == 0) {
        print_error("%s: the %s is in UTF-16; save it as UTF-8", path, description);
    } else if (strlen(text.items) + 1 < text.count) {
        print_error("%s: the %s contains a NUL byte at offset %zu, so it is not UTF-8 text", path,
                    description, strlen(text.items));
    } else if (text.count - 1 > max_size_mib << 20) {
        print_error("%s: the %s is larger than the limit of %zu MiB", path, description,
                    max_size_mib);
    } else {
        if (strncmp(text.items, UTF8_BOM, strlen(UTF8_BOM)) == 0)
            memmove(text.items, text.items + strlen(UTF8_BOM), text.count - strlen(UTF8_BOM));
        return text.items;
    }
    vec_free(&text);
    return nullptr;
}
