#include "library_search.h"

#include "file_search.h"
#include "input/roots.h"

#include <ctype.h>

typedef struct {
    LibrarySearch *search;
    const char *name;
    LoadedFile found;
} LibraryQuery;

/* The loader skips a library of another architecture, and fails on an invalid one. */
static void try_host_path(LibraryQuery *query, const char *path)
{
    LibrarySearch *search = query->search;
    if (query->found.file || ++search->probe_count > MAX_LIBRARY_PROBES)
        return;
    AUTO_FREE char *resolved = root_resolve_path(path, search->sysroot);
    const LoadableFile *file = loadable_file_read(search->cache, resolved);
    const LoadableFile *program = search->loaded.items[0].file;
    if (file && (file->error ||
                 (file->machine == program->machine && file->big_endian == program->big_endian &&
                  file->address_size == program->address_size))) {
        query->found.file = file;
        query->found.path = mem_strdup(path);
    }
}

static void try_path_in_root(LibraryQuery *query, const LoaderConfig *root, const char *directory)
{
    AUTO_FREE char *path = mem_printf("%s%s/%s", root->prefix, directory, query->name);
    try_host_path(query, path);
}

static void try_system_path(LibraryQuery *query, const char *path)
{
    for (size_t i = 0; i < COUNT_OF(query->search->roots) && query->search->roots[i]; i++) {
        AUTO_FREE char *full_path = mem_printf("%s%s", query->search->roots[i]->prefix, path);
        try_host_path(query, full_path);
    }
}

/* Returns the length of $NAME or ${NAME} at `text`, or 0. */
static size_t match_token(const char *text, const char *name)
{
    const size_t length = strlen(name);
    if (text[0] == '$' && text[1] == '{' && strncmp(text + 2, name, length) == 0)
        return text[length + 2] == '}' ? length + 3 : 0;
    return text[0] == '$' && strncmp(text + 1, name, length) == 0 &&
                   !isalnum((unsigned char)text[length + 1]) && text[length + 1] != '_'
               ? length + 1
               : 0;
}

/* `path` has no $ORIGIN at its start. $LIB is built into the loader, so each default is tried. */
static void try_expansions(LibraryQuery *query, const char *origin, const char *path)
{
    const char *token = strchr(path, '$');
    while (token && !match_token(token, "LIB"))
        token = strchr(token + 1, '$');
    const StringList *defaults = &query->search->roots[0]->defaults;
    for (size_t i = 0; i < (token ? defaults->count : 1) && !query->found.file; i++) {
        AUTO_FREE char *expanded =
            token ? mem_printf("%s%.*s%s%s", origin, (int)(token - path), path,
                               strstr(defaults->items[i], "lib"), token + match_token(token, "LIB"))
                  : mem_printf("%s%s", origin, path);
        if (!*origin && *expanded == '/')
            try_system_path(query, expanded);
        else
            try_host_path(query, expanded);
    }
}

/* `owner` is the file whose dynamic section has `path`. */
static void try_path(LibraryQuery *query, const LoadedFile *owner, const char *path)
{
    const size_t length = match_token(path, "ORIGIN");
    AUTO_FREE char *origin = length ? path_get_directory(owner->path) : mem_strdup("");
    try_expansions(query, origin, path + length);
}

/* `list` may be null. An empty item is the current directory. */
static void try_path_list(LibraryQuery *query, const LoadedFile *owner, const char *list)
{
    AUTO_FREE char *copy = list && *list && !query->found.file ? mem_strdup(list) : nullptr;
    for (char *rest = copy, *directory; !query->found.file && (directory = strsep(&rest, ":")) &&
                                        query->search->probe_count <= MAX_LIBRARY_PROBES;) {
        AUTO_FREE char *path = mem_printf("%s/%s", *directory ? directory : ".", query->name);
        try_path(query, owner, path);
    }
}

/* A DT_RPATH also applies to the libraries that its file loads, unless that has a DT_RUNPATH.
 * musl treats a DT_RUNPATH as a DT_RPATH. */
static void try_inherited_paths(LibraryQuery *query, size_t index)
{
    const LoadedFile *loaded = query->search->loaded.items;
    for (;; index = loaded[index].loader_index) {
        if (!loaded[index].file->runpath)
            try_path_list(query, &loaded[index], loaded[index].file->rpath);
        else if (query->search->is_musl)
            try_path_list(query, &loaded[index], loaded[index].file->runpath);
        if (index == 0)
            return;
    }
}

static void try_directories(LibraryQuery *query, const LoaderConfig *root, const StringList *list)
{
    for (size_t i = 0; i < list->count && !query->found.file; i++)
        try_path_in_root(query, root, list->items[i]);
}

/* An input without an interpreter may be loaded by either loader. */
static void try_system_directories(LibraryQuery *query, const LoaderConfig *root)
{
    const LibrarySearch *search = query->search;
    if (!search->is_musl) {
        try_directories(query, root, &root->configured);
        try_directories(query, root, &root->defaults);
    }
    if (search->is_musl || !search->loaded.items->file->interpreter)
        try_directories(query, root, &root->musl_directories);
}

bool is_musl_library_name(const char *name)
{
    static const char *const prefixes[] = {"libc.",  "libpthread.", "librt.",  "libm.",
                                           "libdl.", "libutil.",    "libxnet."};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

LoadedFile library_search_find(LibrarySearch *search, size_t index, const char *name)
{
    LibraryQuery query = {search, name, {.loader_index = index}};
    const LoadedFile *loader = &search->loaded.items[index];
    if (strchr(name, '/')) {
        try_path(&query, loader, name);
        return query.found;
    }
    if (!search->is_musl && !loader->file->runpath)
        try_inherited_paths(&query, index);
    try_path_list(&query, search->loaded.items, search->library_path);
    if (search->is_musl)
        try_inherited_paths(&query, index);
    else
        try_path_list(&query, loader, loader->file->runpath);
    for (size_t i = 0; i < COUNT_OF(search->roots) && search->roots[i]; i++)
        if (!loader->file->ignores_default_paths)
            try_system_directories(&query, search->roots[i]);
    return query.found;
}
