/*
 * libdebuginfod returns ENOENT for a 404, but also for a 500 or a dropped connection, and then
 * caches the miss for ten minutes. Only its log distinguishes these cases:
 *
 *     checking cache dir /home/me/.cache/debuginfod_client
 *     server response HTTP response code said error
 *     url 0 The requested URL returned error: 500
 */
#include "input/remote.h"

#include "base/vec.h"
#include "elf/file.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define LIBRARY_FUNCTION(library, name) ((typeof(&(name)))dlsym(library, #name))

constexpr int DEFAULT_RETRY_LIMIT = 2; /* that of libdebuginfod */

/* With no URL at all, the library would not read its cache. */
#define EMPTY_SERVER_URL "file:///dev/null"

/* The library initializes libcurl and its cache directory without a lock. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char *timeout_error; /* names the first server that timed out; guarded by `lock` */
static long retry_limit;

typedef struct {
    const char *url;
    bool has_timed_out;
} Server;

typedef VEC(Server) Servers;

/* The strings are malloc'ed, or nullptr. */
typedef struct {
    char *path;
    char *error; /* the first response that is neither the file nor "not found" */
    char *cache_directory;
    bool is_not_found; /* a server responded that it has no such file */
    bool is_retryable; /* the failure may be transient, and was no timeout */
} DebuginfodResult;

static const char *skip_prefix(const char *line, const char *prefix)
{
    return strncmp(line, prefix, strlen(prefix)) == 0 ? line + strlen(prefix) : nullptr;
}

/* `response` and `detail` are libcurl's messages. */
static void record_response(DebuginfodResult *result, const char *response, const char *detail)
{
    if (strstr(detail, "error: 404") || strstr(response, "file://"))
        result->is_not_found = true;
    else if (!result->error)
        result->error = mem_strdup(*detail ? detail : response);
}

/* Replacing an existing variable does not reallocate `environ`, so other threads may read it. */
static void remove_timed_out_servers(const Servers *servers)
{
    AUTO_FREE char *urls = mem_strdup("");
    bool has_timeout = false;
    vec_each (server, servers) {
        has_timeout |= server->has_timed_out;
        if (!server->has_timed_out) {
            AUTO_FREE char *previous = urls;
            urls = mem_printf("%s %s", previous, server->url);
        } else if (!timeout_error) {
            /* The URL may contain a password before an @. */
            const char *at_sign = strrchr(server->url, '@');
            timeout_error = mem_printf("%s timed out, and is not queried again",
                                       at_sign ? at_sign + 1 : server->url);
        }
    }
    if (has_timeout && setenv(DEBUGINFOD_URLS_ENV_VAR, *urls ? urls : EMPTY_SERVER_URL, true) != 0)
        mem_exit_out_of_memory();
}

/* The line "init server 0 URL/buildid" gives the URL for the index in "url 0 MESSAGE". */
static void parse_server_line(Servers *servers, char *line)
{
    char *suffix = strrchr(line, '/');
    if (!skip_prefix(line, "init server ") || !suffix)
        return;
    *suffix = '\0';
    vec_push(servers, {.url = strrchr(line, ' ') + 1});
}

static void parse_log(DebuginfodResult *result, char *log)
{
    Servers servers = {};
    const char *response = nullptr;
    for (char *line; (line = strsep(&log, "\n"));) {
        parse_server_line(&servers, line);
        if (response) {
            const char *detail = skip_prefix(line, "url ");
            const size_t index = detail ? strtoul(detail, nullptr, 10) : SIZE_MAX;
            if (index < servers.count && skip_prefix(response, "Timeout"))
                servers.items[index].has_timed_out = true;
            record_response(result, response, detail ? detail + strspn(detail, "0123456789 ") : "");
        }
        response = skip_prefix(line, "server response ");
        const char *cache_directory = skip_prefix(line, "checking cache dir ");
        if (cache_directory && !result->cache_directory)
            result->cache_directory = mem_strdup(cache_directory);
    }
    remove_timed_out_servers(&servers);
    vec_free(&servers);
}

static char *read_log_text(int descriptor)
{
    const off_t end = lseek(descriptor, 0, SEEK_END);
    const size_t size = end > 0 ? (size_t)end : 0;
    char *text = mem_alloc(size + 1, 1);
    (void)!pread(descriptor, text, size, 0);
    return text;
}

static DebuginfodResult query_with_log(void *library, RemoteKind kind, Bytes build_id, int log_fd)
{
    debuginfod_client *client = LIBRARY_FUNCTION(library, debuginfod_begin)();
    if (!client)
        return (DebuginfodResult){.error = mem_strdup("debuginfod_begin failed")};
    LIBRARY_FUNCTION(library, debuginfod_set_verbose_fd)(client, log_fd);
    typeof(&debuginfod_find_debuginfo) find =
        kind == REMOTE_DEBUG_FILE ? LIBRARY_FUNCTION(library, debuginfod_find_debuginfo)
                                  : LIBRARY_FUNCTION(library, debuginfod_find_executable);
    DebuginfodResult result = {};
    const int descriptor = find(client, build_id.data, (int)build_id.size, &result.path);
    LIBRARY_FUNCTION(library, debuginfod_end)(client);

    AUTO_FREE char *text = read_log_text(log_fd);
    if (getenv(DEBUGINFOD_VERBOSE_ENV_VAR))
        fputs(text, stderr);
    if (descriptor >= 0) {
        close(descriptor);
        return result;
    }
    parse_log(&result, text);
    if (descriptor != -ENOENT && !result.error)
        result.error = mem_strdup(strerror(-descriptor));
    result.is_retryable = result.error && descriptor != -ETIME;
    return result;
}

/* The library caches a miss as an empty file. */
static void remove_cached_miss(const char *cache_directory, RemoteKind kind, Bytes build_id)
{
    AUTO_FREE char *id = build_id_format(build_id);
    AUTO_FREE char *path = mem_printf("%s/%s/%s", cache_directory, id,
                                      kind == REMOTE_DEBUG_FILE ? "debuginfo" : "executable");
    struct stat status;
    if (lstat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_size == 0)
        unlink(path);
}

/* Removes a cached miss unless a server has just confirmed it. */
static DebuginfodResult query_servers(RemoteKind kind, Bytes build_id)
{
    /* Never closed: libcurl and its TLS library do not expect to be unloaded. */
    void *library = dlopen(DEBUGINFOD_SONAME, RTLD_NOW);
    if (!library)
        return (DebuginfodResult){.error = mem_strdup(dlerror())};
    const int log_fd = memfd_create("debuginfod", MFD_CLOEXEC);
    if (log_fd < 0)
        return (DebuginfodResult){.error = mem_strdup(strerror(errno))};
    DebuginfodResult result = query_with_log(library, kind, build_id, log_fd);
    close(log_fd);
    if (!result.path && !result.error && result.is_not_found && timeout_error)
        result.error = mem_strdup(timeout_error);
    if (result.cache_directory && (result.error || !result.is_not_found))
        remove_cached_miss(result.cache_directory, kind, build_id);
    free(result.cache_directory);
    result.cache_directory = nullptr;
    return result;
}

/* The library would repeat a query after a timeout too, so remote_fetch does the retries. */
void remote_init(void)
{
    const char *limit = getenv(DEBUGINFOD_RETRY_LIMIT_ENV_VAR);
    retry_limit = limit ? strtol(limit, nullptr, 10) : DEFAULT_RETRY_LIMIT;
    if (setenv(DEBUGINFOD_RETRY_LIMIT_ENV_VAR, "0", true) != 0)
        mem_exit_out_of_memory();
}

char *remote_fetch(RemoteKind kind, Bytes build_id, const char **not_found_reason, char **io_error)
{
    const char *urls = getenv(DEBUGINFOD_URLS_ENV_VAR);
    if (!urls || !*urls) {
        *not_found_reason = DEBUGINFOD_URLS_ENV_VAR " is not set";
        return nullptr;
    }
    /* The library takes a length of 0 to mean that the id is a string. */
    if (build_id.size == 0 || build_id.size > UCHAR_MAX) {
        *not_found_reason = "there is no build id to query";
        return nullptr;
    }
    pthread_mutex_lock(&lock);
    DebuginfodResult result = query_servers(kind, build_id);
    const bool was_cached_miss = !result.path && !result.error && !result.is_not_found;
    if (was_cached_miss)
        result = query_servers(kind, build_id);
    for (long retry = 0; retry < retry_limit && result.is_retryable; retry++) {
        free(result.error);
        result = query_servers(kind, build_id);
    }
    pthread_mutex_unlock(&lock);

    if (result.is_not_found && !result.error) {
        *not_found_reason = "no server has it";
    } else if (!result.path && !*io_error) {
        AUTO_FREE char *id = build_id_format(build_id);
        *io_error = mem_printf("debuginfod failed for the build id %s: %s", id,
                               result.error ? result.error : "no server responded");
    }
    free(result.error);
    return result.path;
}
