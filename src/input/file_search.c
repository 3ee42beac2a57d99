#include "file_search.h"

#include "elf/spool.h"
#include "file_set.h"
#include "input/candidate.h"
#include "input/remote.h"
#include "input/roots.h"

char *path_get_directory(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? mem_printf("%.*s", (int)(slash - path), path) : mem_strdup(".");
}

const char *path_get_basename(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static bool is_own_file(const Binary *binary, FileId id)
{
    return file_id_compare(&id, &image_get_file_buffer(binary->image)->id) == 0;
}

static bool is_under_directory(const char *path, const char *directory)
{
    AUTO_FREE char *real_path = realpath(path, nullptr);
    AUTO_FREE char *real_directory = realpath(directory, nullptr);
    if (!real_path || !real_directory)
        return false;
    const size_t length = strlen(real_directory);
    return strncmp(real_path, real_directory, length) == 0 &&
           (length == 1 || real_path[length] == '/');
}

static bool is_in_search_scope(const struct BinaryStore *store, const char *path, FileId id)
{
    if (store->file_index && file_set_has(store->file_index->visited_files, id))
        return true;
    vec_each (directory, &store->search.debug_dirs)
        if (is_under_directory(path, *directory))
            return true;
    return false;
}

char *search_resolve_candidate(const struct BinaryStore *store, const char *candidate_path,
                               FileId *id, char **io_error)
{
    char *path = root_resolve_path(candidate_path, store->search.sysroot);
    /* Under --self-contained, ignore inaccessible directories, such as the build's: they are out of
     * scope. */
    AUTO_FREE char *ignored = nullptr;
    const bool is_self_contained = store->search.self_contained;
    if (candidate_exists(path, id, is_self_contained ? &ignored : io_error) &&
        (!is_self_contained || is_in_search_scope(store, path, *id)))
        return path;
    free(path);
    return nullptr;
}

void search_try_path(FileSearch *search, const char *format, ...)
{
    if (search->found)
        return;
    va_list args;
    va_start(args, format);
    AUTO_FREE char *candidate_path = mem_vprintf(format, args);
    va_end(args);
    FileId id;
    struct BinaryStore *store = search->binary->store;
    AUTO_FREE char *path = search_resolve_candidate(store, candidate_path, &id, &search->io_error);
    if (!path || is_own_file(search->binary, id))
        return;

    AUTO_FREE char *parse_error = nullptr;
    Image *candidate = candidate_open(path, &parse_error, &search->io_error);
    if (!candidate && !parse_error)
        return;
    AUTO_FREE char *mismatch = candidate ? search->validate(search->query, candidate)
                                         : mem_printf("cannot be read: %s", parse_error);
    if (!mismatch || !search->is_speculative)
        vec_push(&store->found_files, id);
    if (!mismatch) {
        vec_push(&store->images, candidate);
        search->found = candidate;
        return;
    }
    if (!search->mismatch && !search->is_speculative)
        search->mismatch = mem_printf("%s %s", spool_get_display_path(path), mismatch);
    image_close(candidate);
}

void search_try_build_id(FileSearch *search, Bytes id)
{
    if (id.size == 0)
        return;
    AUTO_FREE char *id_text = build_id_format(id);
    vec_each (directory, &search->binary->store->debug_dirs)
        search_try_path(search, "%s/.build-id/%.2s/%s.debug", *directory, id_text, id_text + 2);
}

void search_try_inputs(FileSearch *search, const char *key)
{
    const InputFileIndex *file_index = search->binary->store->file_index;
    const char *path;
    for (size_t i = 0; !search->found && (path = file_index_find(file_index, key, i)); i++)
        search_try_path(search, "%s", path);
}

void search_try_remote(FileSearch *search, Bytes id)
{
    const SearchOptions *options = &search->binary->store->search;
    if (search->found || !options->debuginfod || options->self_contained)
        return;
    AUTO_FREE char *path =
        remote_fetch(REMOTE_DEBUG_FILE, id, &search->remote_not_found_reason, &search->io_error);
    if (path)
        search_try_path(search, "%s", path);
}

FileLookup search_finish(FileSearch *search, const char *format, ...)
{
    Arena *strings = &search->binary->store->strings;
    AUTO_FREE char *mismatch = search->mismatch;
    AUTO_FREE char *io_error = search->io_error;
    if (search->found)
        return (FileLookup){.state = LOOKUP_FOUND, .image = search->found};
    if (io_error)
        search->binary->store->io_error = arena_strdup(strings, io_error);
    if (mismatch)
        return (FileLookup){.state = LOOKUP_MISMATCH,
                            .error_message = arena_strdup(strings, mismatch)};
    va_list args;
    va_start(args, format);
    const char *error_message = arena_vprintf(strings, format, args);
    va_end(args);
    if (search->binary->store->search.self_contained)
        error_message = arena_printf(strings, "%s" SELF_CONTAINED_NOTE, error_message);
    if (search->remote_not_found_reason)
        error_message = arena_printf(strings, "%s (debuginfod: %s)", error_message,
                                     search->remote_not_found_reason);
    return (FileLookup){.state = LOOKUP_MISSING, .error_message = error_message};
}
