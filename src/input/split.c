/* The .dwo files and the .dwp package of split DWARF. */
#include "file_search.h"

#include "elf/spool.h"
#include "input/candidate.h"

#include <search.h>

/* Limits of the search for a moved build directory: ancestors of the binary, and .dwo path
 * suffixes. */
constexpr int MAX_PARENT_DIRECTORIES = 4;
constexpr int MAX_SUFFIX_COMPONENTS = 8;

/* Each file is opened once, however many units name it. */
typedef struct {
    FileId id;
    Image *image;
    char *parse_error, *io_error; /* one is set if `image` is null */
} SplitFile;

static void split_file_free(void *pointer)
{
    SplitFile *file = pointer;
    image_close(file->image);
    free(file->parse_error);
    free(file->io_error);
    free(file);
}

void split_files_close(struct BinaryStore *store)
{
    tdestroy(store->split_files, split_file_free);
}

static const SplitFile *get_split_file(struct BinaryStore *store, const char *path, FileId id)
{
    pthread_mutex_lock(&store->lock);
    SplitFile **cached = tfind(&id, &store->split_files, file_id_compare);
    SplitFile *file = cached ? *cached : mem_alloc(1, sizeof *file);
    if (!cached) {
        file->id = id;
        file->image = candidate_open(path, &file->parse_error, &file->io_error);
        if (!tsearch(file, &store->split_files, file_id_compare))
            mem_exit_out_of_memory();
    }
    pthread_mutex_unlock(&store->lock);
    return file;
}

typedef struct {
    struct BinaryStore *store;
    DwoMatcher *matches; /* null for a .dwp file, which may contain any unit */
    void *context;
    bool is_speculative; /* while set, mismatching files are skipped silently */
    const Image *found;
    char *mismatch;
    const char *open_error; /* for the first file that exists but cannot be read */
    char *stat_error;       /* for the first path on which stat fails */
} SplitSearch;

PRINTF(2, 3) static void try_path(SplitSearch *search, const char *format, ...)
{
    if (search->found)
        return;
    va_list args;
    va_start(args, format);
    AUTO_FREE char *candidate_path = mem_vprintf(format, args);
    va_end(args);
    FileId id;
    AUTO_FREE char *path =
        search_resolve_candidate(search->store, candidate_path, &id, &search->stat_error);
    if (!path)
        return;
    const SplitFile *file = get_split_file(search->store, path, id);
    if (file->io_error) {
        search->open_error = search->open_error ? search->open_error : file->io_error;
        return;
    }
    const bool is_split = file->image && image_has_dwarf(file->image, VARIANT_DWO);
    if (is_split && (!search->matches || search->matches(search->context, file->image)))
        search->found = file->image;
    else if (search->mismatch || search->is_speculative)
        return;
    else if (!file->image)
        search->mismatch =
            mem_printf("%s cannot be read: %s", spool_get_display_path(path), file->parse_error);
    else
        search->mismatch =
            mem_printf(is_split ? "%s has no unit with the skeleton's DWO id, so it is "
                                  "from another build"
                                : "%s contains no split DWARF",
                       spool_get_display_path(path));
}

static FileLookup finish_search(SplitSearch *search, const char *expected_path)
{
    AUTO_FREE char *mismatch = search->mismatch;
    AUTO_FREE char *stat_error = search->stat_error;
    if (search->found)
        return (FileLookup){.state = LOOKUP_FOUND, .image = search->found};
    pthread_mutex_lock(&search->store->lock);
    Arena *strings = &search->store->strings;
    /* A .dwp file is optional, so only a file that is known to exist can cause an I/O error. */
    const char *io_error = search->open_error ? search->open_error
                           : search->matches  ? stat_error
                                              : nullptr;
    if (!search->store->io_error)
        search->store->io_error = arena_strdup(strings, io_error);
    const FileLookup lookup = {
        .state = mismatch ? LOOKUP_MISMATCH : LOOKUP_MISSING,
        .error_message =
            mismatch
                ? arena_strdup(strings, mismatch)
                : arena_printf(strings, "%s was not found%s", expected_path,
                               search->store->search.self_contained ? SELF_CONTAINED_NOTE : "")};
    pthread_mutex_unlock(&search->store->lock);
    return lookup;
}

/* A debug package has the .dwp file at `binary_path`, or at that path under a debug directory. */
static void try_dwp_in_other_packages(SplitSearch *search, const char *binary_path)
{
    const struct BinaryStore *store = search->store;
    AUTO_FREE char *suffix = mem_printf("%s.dwp", binary_path + strlen(store->package_path));
    const char *path;
    for (size_t i = 0; (path = file_index_find(store->file_index, path_get_basename(suffix), i));
         i++)
        if (strlen(path) > strlen(suffix) &&
            strcmp(path + strlen(path) - strlen(suffix), suffix) == 0)
            try_path(search, "%s", path);
}

FileLookup binary_open_dwp(const Binary *binary)
{
    SplitSearch search = {.store = binary->store};
    vec_each (name, &binary->store->binary_paths)
        try_path(&search, "%s.dwp", *name);
    const char *path = binary->dwarf ? image_get_file_buffer(binary->dwarf)->path : nullptr;
    if (path) {
        const char *suffix = strrchr(path, '.');
        if (binary->dwarf != binary->image)
            try_path(&search, "%s.dwp", path);
        if (suffix && strcmp(suffix, ".debug") == 0)
            try_path(&search, "%.*s.dwp", (int)(suffix - path), path);
    }
    vec_each (directory, &binary->store->debug_dirs)
        vec_each (name, &binary->store->binary_paths)
            try_path(&search, "%s/%s.dwp", *directory, path_get_basename(*name));
    if (binary->store->package_path)
        try_dwp_in_other_packages(&search, image_get_file_buffer(binary->image)->path);
    AUTO_FREE char *expected_path = mem_printf("%s.dwp", binary->image->path);
    return finish_search(&search, expected_path);
}

/* Tries increasingly long suffixes of `path` under the first `length` bytes of `directory`. */
static void try_path_suffixes(SplitSearch *search, const char *directory, size_t length,
                              const char *path)
{
    const char *suffix = path + strlen(path);
    for (int i = 0;
         i < MAX_SUFFIX_COMPONENTS && (suffix = memrchr(path, '/', (size_t)(suffix - path))); i++)
        try_path(search, "%.*s%s", (int)length, directory, suffix);
}

/* The binary may be in bin/ of the moved build directory, and the .dwo file in obj/. */
static void try_ancestor_directories(SplitSearch *search, const char *directory, const char *path)
{
    const char *end = directory + strlen(directory);
    for (int i = 0; end && i <= MAX_PARENT_DIRECTORIES; i++) {
        try_path_suffixes(search, directory, (size_t)(end - directory), path);
        end = memrchr(directory, '/', (size_t)(end - directory));
    }
}

FileLookup binary_open_dwo(const Binary *binary, const char *dwo_name, const char *comp_dir,
                           DwoMatcher *matches, void *context)
{
    const struct BinaryStore *store = binary->store;
    SplitSearch search = {.store = binary->store, .matches = matches, .context = context};
    const bool is_absolute = dwo_name[0] == '/';
    AUTO_FREE char *path = is_absolute || !comp_dir || !*comp_dir
                               ? mem_strdup(dwo_name)
                               : mem_printf("%s/%s", comp_dir, dwo_name);
    if (path[0] != '/') {
        vec_each (directory, &store->binary_directories)
            try_path(&search, "%s/%s", *directory, path);
    } else {
        if (store->package_path)
            try_path(&search, "%s%s", store->package_path, path);
        if (store->search.sysroot)
            try_path(&search, "%s%s", store->search.sysroot, path);
    }
    try_path(&search, "%s", path);

    const char *name = is_absolute ? path_get_basename(dwo_name) : dwo_name;
    vec_each (directory, &store->binary_directories)
        try_path(&search, "%s/%s", *directory, name);
    vec_each (directory, &store->search.debug_dirs)
        try_path(&search, "%s/%s", *directory, name);

    search.is_speculative = true;
    AUTO_FREE char *rooted_path = mem_printf("%s%s", path[0] == '/' ? "" : "/", path);
    vec_each (directory, &store->binary_directories)
        try_ancestor_directories(&search, *directory, rooted_path);
    vec_each (directory, &store->debug_dirs)
        try_path_suffixes(&search, *directory, strlen(*directory), rooted_path);
    if (binary->dwarf && binary->dwarf != binary->image) {
        AUTO_FREE char *directory = path_get_directory(image_get_file_buffer(binary->dwarf)->path);
        try_path_suffixes(&search, directory, strlen(directory), rooted_path);
    }
    return finish_search(&search, path);
}
