#include "elf/records.h"
#include "file_search.h"
#include "input/roots.h"

#define SYSTEM_DEBUG_DIR "/usr/lib/debug"

static bool is_slim_lto(const Image *image)
{
    if (image->type != ET_REL || image_describes_code(image))
        return false;
    SymbolRecord symbol;
    for (size_t i = 0; image_read_symbol(image, TABLE_SYMTAB, i, &symbol); i++)
        if (strcmp(symbol.name, SLIM_LTO_SYMBOL) == 0)
            return true;
    return false;
}

const char *binary_get_rejection(const Image *image)
{
    if (image_has_dwarf(image, VARIANT_DWO) && !image_has_dwarf(image, VARIANT_MAIN) &&
        !image_describes_code(image))
        return "a split DWARF file (.dwo or .dwp), which has no code addresses: check the binary "
               "or "
               "object that refers to it";
    if (is_slim_lto(image))
        return "a GCC LTO object, which has no machine code yet: check the linked program, or "
               "compile with -ffat-lto-objects";
    return nullptr;
}

static void add_unique_path(struct BinaryStore *store, PathList *paths, const char *path)
{
    if (path && (paths->count == 0 || strcmp(*vec_last(paths), path) != 0))
        vec_push(paths, arena_strdup(&store->strings, path));
}

static void init_search_paths(struct BinaryStore *store, const char *path)
{
    vec_append(&store->debug_dirs, &store->search.debug_dirs);
    const size_t package_length = path ? root_get_package_prefix_length(path) : 0;
    if (package_length > 0) {
        store->package_path = arena_printf(&store->strings, "%.*s", (int)package_length, path);
        vec_push(&store->debug_dirs,
                 arena_printf(&store->strings, "%s" SYSTEM_DEBUG_DIR, store->package_path));
    }
    if (store->search.sysroot)
        vec_push(&store->debug_dirs,
                 arena_printf(&store->strings, "%s" SYSTEM_DEBUG_DIR, store->search.sysroot));
    vec_push(&store->debug_dirs, SYSTEM_DEBUG_DIR);
    if (!path)
        return;

    AUTO_FREE char *resolved = realpath(path, nullptr);
    add_unique_path(store, &store->binary_paths, path);
    add_unique_path(store, &store->binary_paths, resolved);
    add_unique_path(store, &store->binary_paths, store->search.original_path);
    vec_each (name, &store->binary_paths) {
        AUTO_FREE char *directory = path_get_directory(*name);
        AUTO_FREE char *absolute = realpath(*directory ? directory : "/", nullptr);
        /* If /lib is a symlink to /usr/lib, the debug file may be installed under either path. */
        add_unique_path(store, &store->binary_directories,
                        directory[0] == '/' || store->package_path ? directory : nullptr);
        add_unique_path(store, &store->binary_directories, absolute);
    }
}

/* Returns a malloc'ed error message, or null on success. */
static char *find_dwarf(Binary *binary, Image *image)
{
    const char *debug_file_path = binary->store->search.debug_file;
    if (debug_file_path) {
        AUTO_FREE char *error = nullptr;
        Image *debug_file = image_open(debug_file_path, &error);
        if (!debug_file)
            return mem_printf("cannot use the debug file %s: %s", debug_file_path, error);
        vec_push(&binary->store->images, debug_file);
        binary->debug_file = debug_file_validate(binary, debug_file);
    } else if (!image_has_dwarf(image, VARIANT_MAIN) && binary->has_code) {
        binary->debug_file = debug_file_find(binary);
    }

    const Image *debug_file = binary->debug_file.image;
    if (debug_file && image->sections.count <= 1 && image->type != ET_REL)
        image_recover_sections(image, debug_file);
    if (debug_file && image_has_dwarf(debug_file, VARIANT_MAIN))
        binary->dwarf = debug_file;
    else if (image_has_dwarf(image, VARIANT_MAIN))
        binary->dwarf = image;
    if (binary->dwarf)
        binary->supplement = supplement_find(binary);
    return binary->store->io_error ? mem_strdup(binary->store->io_error) : nullptr;
}

static void open_mini_debug(Binary *binary)
{
    if (image_count_symbols(binary->image, TABLE_SYMTAB) > 0)
        return;
    Image *image = image_open_mini_debug(binary->image);
    if (image) {
        vec_push(&binary->store->images, image);
        binary->store->mini_debug = image;
    }
}

static char *check_limits(const Binary *binary)
{
    const Image *const images[] = {binary->image, binary->debug_file.image,
                                   binary->supplement.image, binary->store->mini_debug};
    for (size_t i = 0; i < COUNT_OF(images); i++) {
        if (!images[i])
            continue;
        const char *rejection = image_check_size_limit(images[i]);
        if (rejection || (rejection = image_check_name_limit(images[i])))
            return i == 0 ? mem_strdup(rejection)
                          : mem_printf("%s: %s", images[i]->path, rejection);
    }
    return nullptr;
}

Binary *binary_create_from_image(Image *image, const SearchOptions *search,
                                 const InputFileIndex *file_index, char **error)
{
    if (!image)
        return nullptr;
    Binary *binary = mem_alloc(1, sizeof *binary);
    struct BinaryStore *store = binary->store = mem_alloc(1, sizeof *store);
    binary->image = image;
    binary->has_code = !image_is_debug_only(image);
    store->search = *search;
    store->file_index = file_index;
    pthread_mutex_init(&store->lock, nullptr);
    vec_push(&store->images, image);
    init_search_paths(store, image_get_file_buffer(image)->path);

    const char *rejection = binary_get_rejection(image);
    char *error_message = rejection ? mem_strdup(rejection) : find_dwarf(binary, image);
    if (!error_message) {
        open_mini_debug(binary);
        error_message = check_limits(binary);
    }
    if (error_message) {
        *error = error_message;
        binary_close(binary);
        return nullptr;
    }
    return binary;
}

Binary *binary_open(const char *path, const SearchOptions *search, char **error)
{
    return binary_create_from_image(image_open(path, error), search, nullptr, error);
}

Binary *binary_open_memory(const char *name, Bytes bytes, const SearchOptions *search, char **error)
{
    return binary_create_from_image(image_open_memory(name, bytes, error), search, nullptr, error);
}

const char *binary_get_io_error(const Binary *binary)
{
    return binary->store->io_error;
}

void binary_close(Binary *binary)
{
    if (!binary)
        return;
    struct BinaryStore *store = binary->store;
    split_files_close(store);
    vec_each (image, &store->images)
        image_close(*image);
    vec_free(&store->images);
    vec_free(&store->debug_dirs);
    vec_free(&store->binary_paths);
    vec_free(&store->binary_directories);
    vec_free(&store->found_files);
    vec_free(&store->imports);
    arena_deinit(&store->strings);
    pthread_mutex_destroy(&store->lock);
    free(store);
    free(binary);
}
