/* Scans the command-line paths, recursing into directories. */
#include "scan.h"

#include "file_set.h"
#include "input/roots.h"
#include "input/shipped_sources.h"

#include <errno.h>
#include <fts.h>
#include <unistd.h>

/* Directories at or above `root`, the path on the command line, do not make `path` test data. */
static ScanItem make_item(const char *root, const char *path, const char *file_path)
{
    return (ScanItem){.path = path,
                      .name = path_get_basename(path),
                      .file_path = file_path,
                      .is_test_data = is_test_data_path(path + strlen(root))};
}

/* Returns a malloc'ed path. In an unpacked package, an absolute target starts at `root`. */
static char *resolve_symlink(const InputScanner *scanner, const char *root, const char *path)
{
    AUTO_FREE char *in_sysroot = root_resolve_path(path, scanner->search->sysroot);
    if (strcmp(in_sysroot, path) != 0)
        return mem_strdup(in_sysroot);
    AUTO_FREE char *in_root = root_resolve_in_directory(path, root);
    const bool is_missing = access(in_root, F_OK) != 0 && (errno == ENOENT || errno == ENOTDIR);
    return mem_strdup(is_missing ? path : in_root);
}

/* Symlinks to directories are not followed: their targets are outside the tree or visited anyway.
 */
static bool add_symlink(InputScanner *scanner, const char *root, const char *path)
{
    AUTO_FREE char *file = resolve_symlink(scanner, root, path);
    const ScanItem item = make_item(root, path, file);
    struct stat status;
    if (stat(file, &status) == 0)
        return S_ISREG(status.st_mode) ? scan_add_file(scanner, item, &status)
                                       : scan_skip_file(scanner);
    const int error_number = *file ? errno : ELOOP;
    /* The target may be in another package, or in the /proc of a system that is not booted. */
    const bool is_dangling = error_number == ENOENT || error_number == ENOTDIR;
    if (item.is_test_data ? is_dangling || error_number == ELOOP
                          : is_dangling && !scan_has_binary_name(&item))
        return scan_skip_file(scanner);
    AUTO_FREE char *error_message =
        mem_printf("cannot resolve the symlink target: %s", strerror(error_number));
    return scan_reject_input(scanner, path, error_message);
}

/* An OCI image layout, or the unpacked output of an older `docker save`. */
static bool add_image_layout(InputScanner *scanner, const char *root, const char *path)
{
    AUTO_FREE char *oci_marker = mem_printf("%s/oci-layout", path);
    AUTO_FREE char *docker_marker = mem_printf("%s/repositories", path);
    struct stat status;
    if ((stat(oci_marker, &status) != 0 && stat(docker_marker, &status) != 0) ||
        !S_ISREG(status.st_mode))
        return false;
    /* The marker stands for the directory, so that the images are read once. */
    if (!file_set_add(&scanner->image_layouts, file_id_from_stat(&status)))
        return false;
    AUTO_FREE char *directory = mem_strdup(path);
    for (size_t length = strlen(directory); length > 1 && directory[length - 1] == '/';)
        directory[--length] = '\0';
    const ScanItem item = {.path = directory,
                           .is_test_data = is_test_data_path(oci_marker + strlen(root))};
    return scan_add_image_layout(scanner, &item);
}

static int compare_entry_names(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

/* Symlinks are added last, so that a library is reported under its real name. */
static bool add_directory(InputScanner *scanner, const char *path)
{
    char *const roots[] = {(char *)path, nullptr};
    FTS *tree = fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, compare_entry_names);
    if (!tree)
        return scan_reject_input(scanner, path, strerror(errno));
    bool has_inputs = false;
    VEC(char *) links = {};
    for (const FTSENT *entry; (errno = 0, entry = fts_read(tree));) {
        if (entry->fts_info == FTS_F || entry->fts_info == FTS_SL)
            shipped_sources_add(scanner->inputs->file_index, entry->fts_path);
        if (entry->fts_info == FTS_F)
            has_inputs |= scan_add_file(scanner, make_item(path, entry->fts_path, entry->fts_path),
                                        entry->fts_statp);
        else if (entry->fts_info == FTS_D)
            has_inputs |= add_image_layout(scanner, path, entry->fts_path);
        else if (entry->fts_info == FTS_SL)
            vec_push(&links, mem_strdup(entry->fts_path));
        else if (entry->fts_info == FTS_DEFAULT)
            scan_skip_file(scanner);
        else if (entry->fts_errno != 0 && entry->fts_errno != ENOENT)
            has_inputs = scan_reject_input(scanner, entry->fts_path, strerror(entry->fts_errno));
    }
    if (errno != 0)
        has_inputs = scan_reject_input(scanner, path, strerror(errno));
    fts_close(tree);
    vec_each (link, &links) {
        has_inputs |= add_symlink(scanner, path, *link);
        free(*link);
    }
    vec_free(&links);
    return has_inputs;
}

static bool add_directory_or_its_recordings(InputScanner *scanner, const char *path)
{
    const size_t initial_recording_count = scanner->skipped_recording_count;
    if (add_directory(scanner, path))
        return true;
    scanner->accepts_recordings = true;
    const bool has_inputs =
        scanner->skipped_recording_count > initial_recording_count && add_directory(scanner, path);
    scanner->accepts_recordings = false;
    return has_inputs;
}

static void add_standard_input(InputScanner *scanner)
{
    if (scanner->has_read_standard_input)
        return;
    scanner->has_read_standard_input = true;
    AUTO_FREE char *error = standard_input_spool();
    if (error)
        scan_reject_input(scanner, STANDARD_INPUT, error);
    else
        scan_add_spooled(scanner, (ScanItem){.name = STANDARD_INPUT, .is_explicit = true},
                         spool_find_file(STANDARD_INPUT));
}

static void add_pipe(InputScanner *scanner, const char *path)
{
    if (spool_find_file(path)) /* it is named twice */
        return;
    AUTO_FREE char *error = pipe_spool(path);
    if (error)
        scan_reject_input(scanner, path, error);
    else
        scan_add_spooled(scanner, (ScanItem){.name = path_get_basename(path), .is_explicit = true},
                         spool_find_file(path));
}

static void add_explicit_path(InputScanner *scanner, const char *path)
{
    AUTO_FREE char *file = root_resolve_path(path, scanner->search->sysroot);
    const size_t initial_split_count = scanner->split_file_count;
    struct stat status;
    if (strcmp(path, STANDARD_INPUT) == 0)
        add_standard_input(scanner);
    else if (stat(file, &status) != 0)
        scan_reject_input(scanner, path, strerror(errno));
    else if (S_ISFIFO(status.st_mode))
        add_pipe(scanner, file);
    else if (!S_ISDIR(status.st_mode))
        scan_add_file(scanner, make_item(path, path, file), &status);
    else if (!add_directory_or_its_recordings(scanner, file) &&
             scanner->split_file_count == initial_split_count)
        scan_reject_input(scanner, path, "nothing to check: no ELF file was found");
}

void inputs_scan_paths(InputList *inputs, const char *const *paths, size_t path_count,
                       const SearchOptions *search)
{
    InputScanner scanner = {.inputs = inputs, .search = search};
    /* Later, /dev/fd/3 could name a descriptor that dwlint itself has opened. */
    AUTO_FREE int *error_numbers = mem_alloc(path_count + 1, sizeof *error_numbers);
    /* A file on the command line is explicit even if a directory scan reaches it first. */
    for (size_t i = 0; i < path_count; i++) {
        AUTO_FREE char *file = root_resolve_path(paths[i], search->sysroot);
        struct stat status;
        if (strcmp(file, STANDARD_INPUT) == 0)
            continue;
        if (stat(file, &status) != 0)
            error_numbers[i] = errno;
        else if (!S_ISDIR(status.st_mode))
            file_set_add(&scanner.explicit_files, file_id_from_stat(&status));
    }
    scanner.is_single_file = path_count == 1 && scanner.explicit_files;

    for (size_t i = 0; i < path_count; i++) {
        if (error_numbers[i])
            scan_reject_input(&scanner, paths[i], strerror(error_numbers[i]));
        else
            add_explicit_path(&scanner, paths[i]);
    }
    if (search->follows_dependencies)
        scan_add_dependencies(&scanner);
    if (inputs->count == 0 && path_count > 0)
        scan_reject_input(&scanner, paths[0], "nothing to check: no input has code of its own");
    file_set_free(scanner.explicit_files);
    file_set_free(scanner.skipped_files);
    file_set_free(scanner.image_layouts);
    file_set_free(scanner.image_layers);
}
