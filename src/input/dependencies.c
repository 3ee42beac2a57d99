/* --dependencies: adds the libraries that each input loads, in the loader's breadth-first order. */
#include "elf/spool.h"
#include "input/roots.h"
#include "library_search.h"
#include "scan.h"

#include <search.h>

/* The input of a file, or of a library that was not found. */
typedef struct {
    const void *file; /* a LoadableFile, or nullptr */
    const char *name; /* of the missing library */
    size_t input_index;
} InputEntry;

typedef struct {
    InputScanner *scanner;
    LoadableFileCache cache;
    StringList member_paths;
    /* These are tsearch trees. */
    void *roots;        /* of LoaderConfig, by prefix */
    void *named_inputs; /* of LoadedFile, by DT_SONAME; the paths are borrowed */
    void *inputs;       /* of InputEntry */
} DependencyScan;

static int compare_entries(const void *left, const void *right)
{
    const InputEntry *a = left, *b = right;
    if (a->file != b->file)
        return (uintptr_t)a->file < (uintptr_t)b->file ? -1 : 1;
    return a->file ? 0 : strcmp(a->name, b->name);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(a, b);
}

static int compare_roots(const void *left, const void *right)
{
    const LoaderConfig *a = left, *b = right;
    return strcmp(a->prefix, b->prefix);
}

static int compare_sonames(const void *left, const void *right)
{
    const LoadedFile *a = left, *b = right;
    return strcmp(a->file->soname, b->file->soname);
}

/* Adds `item` unless an equal one exists, and returns the one in the tree. */
static const void *insert_item(void **tree, const void *item, comparison_fn_t compare)
{
    const void *const *node = (const void *const *)tsearch(item, tree, compare);
    if (!node)
        mem_exit_out_of_memory();
    return *node;
}

static void ignore_item(void *)
{
}

static void free_root(void *root)
{
    loader_config_free(root);
}

/* Adds `key` unless an equal entry exists, and returns the input index of the entry in the tree. */
static size_t find_or_add_entry(DependencyScan *scan, InputEntry key)
{
    InputEntry *const *known = (InputEntry *const *)tfind(&key, &scan->inputs, compare_entries);
    if (known)
        return (*known)->input_index;
    insert_item(&scan->inputs, arena_copy(&scan->cache.arena, &key, sizeof key), compare_entries);
    return key.input_index;
}

static const LoaderConfig *get_root(DependencyScan *scan, const char *prefix)
{
    const LoaderConfig key = {.prefix = (char *)prefix};
    LoaderConfig *const *known = (LoaderConfig *const *)tfind(&key, &scan->roots, compare_roots);
    if (known)
        return *known;
    return insert_item(
        &scan->roots,
        loader_config_read(prefix, scan->scanner->search->sysroot, &scan->member_paths),
        compare_roots);
}

/* Returns the index of the library's input. */
static size_t add_library(DependencyScan *scan, const LoadedFile *library)
{
    InputList *inputs = scan->scanner->inputs;
    const size_t index =
        find_or_add_entry(scan, (InputEntry){library->file, nullptr, inputs->count});
    if (index < inputs->count)
        return index;
    AUTO_FREE char *path = root_resolve_path(library->path, scan->scanner->search->sysroot);
    AUTO_FREE char *error = nullptr;
    FileBuffer *buffer = file_buffer_open(path, &error);
    /* $ORIGIN makes paths with "..". */
    AUTO_FREE char *real_path = strstr(library->path, "/../") ? realpath(path, nullptr) : nullptr;
    const ScanItem item = {.path = spool_find_file(path) ? spool_get_display_path(path)
                                   : real_path           ? real_path
                                                         : library->path,
                           .file_path = path,
                           .member_offsets = spool_get_member_offsets(path),
                           .id = library->file->id};
    if (library->file->error || !buffer) {
        scan_reject_input(scan->scanner, item.path, error ? error : library->file->error);
    } else {
        Input *input = scan_add_input(scan->scanner, INPUT_BINARY, &item, buffer->bytes.size);
        input->origin->may_have_debug_files = input->origin->ignores_debug_file_option = true;
    }
    file_buffer_close(buffer);
    vec_last(inputs)->is_dependency = true;
    return index;
}

static size_t add_missing_library(DependencyScan *scan, const LibrarySearch *search,
                                  size_t loader_index, const char *name)
{
    InputList *inputs = scan->scanner->inputs;
    const size_t index = find_or_add_entry(scan, (InputEntry){nullptr, name, inputs->count});
    if (index < inputs->count)
        return index;
    AUTO_FREE char *error = mem_printf(
        "%s needs this library, and it is not in DT_RPATH, %sDT_RUNPATH, or the directories of "
        "the loader; %s",
        spool_get_display_path(search->loaded.items[loader_index].path),
        search->sysroot ? "" : "LD_LIBRARY_PATH, ",
        search->sysroot ? "install it under --sysroot"
                        : "install it, or give its system with --sysroot");
    scan_reject_input(scan->scanner, name, error);
    vec_last(inputs)->is_dependency = true;
    return index;
}

static void record_program(InputList *inputs, size_t library_index, size_t program_index)
{
    Input *library = &inputs->items[library_index];
    const char *program = inputs->items[program_index].path;
    if (library_index != program_index &&
        (!library->loaded_by.count || strcmp(*vec_last(&library->loaded_by), program) != 0))
        vec_push(&library->loaded_by, mem_strdup(program));
}

/* The loader reuses a library with the same DT_SONAME or file name. Takes `loaded.path`. */
static void add_loaded_file(LibrarySearch *search, LoadedFile loaded)
{
    insert_item(&search->loaded_files, loaded.file, file_id_compare);
    if (loaded.file->soname)
        insert_item(&search->loaded_names, loaded.file->soname, compare_names);
    if (search->loaded.count)
        insert_item(&search->loaded_names, path_get_basename(loaded.path), compare_names);
    vec_push(&search->loaded, loaded);
}

/* The program that loads a plugin is unknown, and may already have loaded what the plugin needs. */
static LoadedFile find_among_inputs(const DependencyScan *scan, const char *name,
                                    size_t loader_index)
{
    const LoadedFile key = {.file = &(LoadableFile){.soname = name}};
    LoadedFile *const *input =
        (LoadedFile *const *)tfind(&key, &scan->named_inputs, compare_sonames);
    return input ? (LoadedFile){(*input)->file, mem_strdup((*input)->path), loader_index}
                 : (LoadedFile){};
}

static void load_library(DependencyScan *scan, LibrarySearch *search, size_t program_index,
                         size_t loader_index, const char *name)
{
    if (search->probe_count++ > MAX_LIBRARY_PROBES ||
        tfind(name, &search->loaded_names, compare_names) ||
        (search->is_musl && is_musl_library_name(name)))
        return;
    LoadedFile library = library_search_find(search, loader_index, name);
    if (!library.file && !search->loaded.items->file->interpreter)
        library = find_among_inputs(scan, name, loader_index);
    if (search->probe_count <= MAX_LIBRARY_PROBES)
        record_program(scan->scanner->inputs,
                       library.file ? add_library(scan, &library)
                                    : add_missing_library(scan, search, loader_index, name),
                       program_index);
    if (library.file && !library.file->error &&
        !tfind(library.file, &search->loaded_files, file_id_compare))
        add_loaded_file(search, library);
    else
        free(library.path);
}

/* A package with the program's loader is a complete system. Any other is installed on one. */
static void select_roots(DependencyScan *scan, LibrarySearch *search)
{
    const LoadedFile *program = search->loaded.items;
    const LoaderConfig *system = get_root(scan, search->sysroot ? search->sysroot : "");
    AUTO_FREE char *package =
        mem_printf("%.*s", (int)root_get_package_prefix_length(program->path), program->path);
    search->roots[0] = *package ? get_root(scan, package) : system;
    if (!*package)
        return;
    const LoadedFile loader = program->file->interpreter
                                  ? library_search_find(search, 0, program->file->interpreter)
                                  : (LoadedFile){};
    search->roots[1] = loader.file ? nullptr : system;
    free(loader.path);
}

/* The loader takes a program's $ORIGIN from /proc/self/exe, which has no symlinks. That of a
 * library is the directory in which it was found. */
static char *get_origin_path(const LoadableFile *file, const char *path)
{
    char *real_path =
        !file->interpreter || spool_find_file(path) ? nullptr : realpath(path, nullptr);
    return real_path ? real_path : mem_strdup(path);
}

static void load_program(DependencyScan *scan, size_t index, const LoadableFile *file)
{
    const InputList *inputs = scan->scanner->inputs;
    const char *sysroot = scan->scanner->search->sysroot;
    const char *path = inputs->items[index].origin->file_path;
    LibrarySearch search = {
        &scan->cache, sysroot,
        .library_path = sysroot || spool_find_file(path) ? nullptr : getenv("LD_LIBRARY_PATH")};
    add_loaded_file(&search, (LoadedFile){file, get_origin_path(file, path), 0});
    search.is_musl = file->interpreter && strstr(file->interpreter, "/ld-musl-");
    select_roots(scan, &search);
    if (file->interpreter)
        load_library(scan, &search, index, 0, file->interpreter);
    for (size_t i = 0; i < search.loaded.count; i++) {
        const StringList *needed = &search.loaded.items[i].file->needed;
        vec_each (name, needed)
            load_library(scan, &search, index, i, *name);
    }
    if (file->error || search.probe_count > MAX_LIBRARY_PROBES) {
        AUTO_FREE char *program = mem_strdup(inputs->items[index].path);
        AUTO_FREE char *error =
            mem_printf("its dependencies are not checked: %s",
                       file->error ? file->error : "the search exceeds the limit of 250,000 paths");
        scan_reject_input(scan->scanner, program, error);
    }
    vec_each (loaded, &search.loaded)
        free(loaded->path);
    vec_free(&search.loaded);
    tdestroy(search.loaded_names, ignore_item);
    tdestroy(search.loaded_files, ignore_item);
}

/* Returns nullptr for an input that no loader reads. */
static const LoadableFile *read_input(DependencyScan *scan, const Input *input)
{
    const LoadableFile *file = input->kind == INPUT_BINARY && !input->origin->is_slice
                                   ? loadable_file_read(&scan->cache, input->origin->file_path)
                                   : nullptr;
    return file && file->address_size ? file : nullptr;
}

void scan_add_dependencies(InputScanner *scanner)
{
    DependencyScan scan = {.scanner = scanner, .member_paths = loader_config_list_members()};
    const size_t count = scanner->inputs->count;
    for (size_t i = 0; i < count; i++) {
        const LoadableFile *file = read_input(&scan, &scanner->inputs->items[i]);
        if (file)
            find_or_add_entry(&scan, (InputEntry){file, nullptr, i});
        if (file && file->soname) {
            const LoadedFile named = {file, scanner->inputs->items[i].origin->file_path, 0};
            insert_item(&scan.named_inputs, arena_copy(&scan.cache.arena, &named, sizeof named),
                        compare_sonames);
        }
    }
    /* A library may find its own dependencies only through the DT_RPATH of a program. */
    for (int is_library_pass = 0; is_library_pass <= 1; is_library_pass++) {
        for (size_t i = 0; i < count; i++) {
            const Input *input = &scanner->inputs->items[i];
            const LoadableFile *file = read_input(&scan, input);
            if (file && (file->interpreter == nullptr) == is_library_pass &&
                !(is_library_pass && input->loaded_by.count))
                load_program(&scan, i, file);
        }
    }
    tdestroy(scan.inputs, ignore_item);
    tdestroy(scan.named_inputs, ignore_item);
    tdestroy(scan.roots, free_root);
    vec_free(&scan.member_paths);
    loadable_file_cache_deinit(&scan.cache);
}
