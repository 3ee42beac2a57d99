#include "libarchive.h"

#include "base/memory.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

static Libarchive functions;
static bool is_loaded;

static void *resolve_symbol(void *library, const char *name)
{
    void *function = dlsym(library, name);
    is_loaded &= function != nullptr;
    return function;
}

static void load_library(void)
{
    void *library = dlopen("libarchive.so.13", RTLD_LAZY | RTLD_LOCAL);
    if (!library)
        return;
    is_loaded = true;
#define X(name) functions.name = resolve_symbol(library, "archive_" #name);
    LIBARCHIVE_FUNCTIONS(X)
#undef X
}

const Libarchive *libarchive_get_api(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_library);
    return is_loaded ? &functions : nullptr;
}

char *libarchive_format_error(struct archive *reader)
{
    const char *error_message = functions.error_string(reader);
    /* libarchive has no error code for an unknown compression method or for encryption. */
    const bool is_unsupported = error_message && (strcasestr(error_message, "unsupported") ||
                                                  strcasestr(error_message, "encrypt") ||
                                                  strcasestr(error_message, "passphrase"));
    return mem_printf("%s: %s", is_unsupported ? "unsupported" : "corrupt or truncated",
                      error_message ? error_message : "extraction failed");
}
