/* Detects the format of each file, and recurses into archives and packages. */
#include "ar_archive.h"
#include "elf/format.h"
#include "file_set.h"
#include "input/roots.h"
#include "scan.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <unistd.h>

#define NESTED_THIN_ARCHIVE_ERROR "a thin archive inside an archive: check the files that it names"
#define NESTING_LIMIT_ERROR "archive nesting exceeds the limit of 8 levels"

constexpr unsigned MAX_ARCHIVE_DEPTH = 8;

/* Matches files such as man8/ld.so.8 and README.libfoo.so.3, which are named like libraries. */
static bool is_documentation(const ScanItem *item)
{
    AUTO_FREE char *directory = path_get_directory(item->path);
    return fnmatch("man[1-9]", path_get_basename(directory), 0) == 0 ||
           strstr(item->path, "share/doc/") || fnmatch("README*", item->name, FNM_CASEFOLD) == 0;
}

bool scan_has_binary_name(const ScanItem *item)
{
    return (is_binary_name(item->name) || is_software_package_name(item->name)) &&
           !is_documentation(item);
}

/* A core or a profile in a directory of binaries is skipped, unless it is on the command line. */
static bool is_recording_accepted(const InputScanner *scanner, const ScanItem *item)
{
    return item->depth == 0 && (item->is_explicit || scanner->accepts_recordings);
}

static bool add_recording(InputScanner *scanner, const ScanItem *item, FormatKind kind,
                          uint64_t size)
{
    scan_add_input(scanner, kind == FORMAT_CORE ? INPUT_CORE : INPUT_PROFILE, item, size);
    if (file_set_has(scanner->skipped_files, item->id))
        scanner->inputs->skipped_count--;
    return true;
}

/* Returns whether `item`, which is neither a binary nor an archive, is expected to be one. */
static bool is_expected_binary(const ScanItem *item, FileFormat format)
{
    if (item->is_explicit && (item->depth == 0 || format.kind == FORMAT_FOREIGN_CODE ||
                              format_is_recording(format.kind)))
        return true;
    if (format.kind == FORMAT_EMPTY && item->is_executable && !strchr(item->name, '.'))
        return true;
    return (format.kind == FORMAT_EMPTY || format.kind == FORMAT_UNKNOWN) &&
           scan_has_binary_name(item);
}

/* Reads only the file header. Returns an error message, or null on success. */
static const char *detect_format(const char *path, const struct stat *status, FileFormat *format)
{
    if (!S_ISREG(status->st_mode))
        return "not a regular file";
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (descriptor < 0)
        return strerror(errno);
    uint8_t header[FORMAT_HEAD_SIZE];
    /* Files in /proc report size 0, and reading some of them has side effects. */
    const ssize_t size = status->st_size > 0 ? read(descriptor, header, sizeof header) : 0;
    const char *error_message = size < 0 ? strerror(errno) : nullptr;
    close(descriptor);
    *format = format_detect_with_name((Bytes){header, size > 0 ? (size_t)size : 0}, path);
    return error_message;
}

static bool add_bytes(InputScanner *scanner, const ScanItem *item, const FileBuffer *buffer,
                      Bytes bytes);

static bool add_thin_member(InputScanner *scanner, ScanItem item, const char *name)
{
    AUTO_FREE char *directory = path_get_directory(item.file_path);
    AUTO_FREE char *file = name[0] == '/' ? mem_strdup(name) : mem_printf("%s/%s", directory, name);
    item.file_path = file;
    struct stat status;
    FileFormat format = {};
    const char *error_message =
        stat(file, &status) == 0 ? detect_format(file, &status, &format) : strerror(errno);
    /* Only thin archives refer to other paths, so rejecting nested ones prevents cycles. */
    if (format.kind == FORMAT_THIN_ARCHIVE)
        error_message = NESTED_THIN_ARCHIVE_ERROR;
    return error_message ? scan_reject_input(scanner, item.path, error_message)
                         : scan_add_file(scanner, item, &status);
}

static bool add_members(InputScanner *scanner, const ScanItem *outer, const FileBuffer *buffer,
                        Archive archive)
{
    bool has_inputs = false;
    for (ArchiveMember member; ar_read_next_member(&archive, &member);) {
        AUTO_FREE char *name = mem_printf("%.*s", (int)member.name.size, member.name.data);
        AUTO_FREE char *path = mem_printf("%s(%s)", outer->path, name);
        const ScanItem item = {.path = path,
                               .name = path_get_basename(name),
                               .file_path = outer->file_path,
                               .member_offsets =
                                   member_offsets_append(outer->member_offsets, outer->path),
                               .id = outer->id,
                               .is_explicit = outer->is_explicit,
                               .is_test_data = outer->is_test_data,
                               .depth = outer->depth + 1};
        if (archive.is_thin)
            has_inputs |= add_thin_member(scanner, item, name);
        else if (add_bytes(scanner, &item, buffer, member.bytes))
            has_inputs = true;
        else
            scan_skip_file(scanner);
        file_buffer_evict_pages(buffer, member.bytes);
    }
    return (archive.error && scan_reject_damaged(scanner, outer, archive.error)) || has_inputs;
}

static bool add_archive(InputScanner *scanner, ScanItem item, const FileBuffer *buffer, Bytes bytes,
                        bool is_thin)
{
    const bool is_whole_file = bytes.size == buffer->bytes.size;
    if (item.depth >= MAX_ARCHIVE_DEPTH)
        return scan_reject_input(scanner, item.path, NESTING_LIMIT_ERROR);
    if (is_thin && (!is_whole_file || spool_find_file(item.file_path)))
        return scan_reject_damaged(scanner, &item, NESTED_THIN_ARCHIVE_ERROR);
    if (is_whole_file && !spool_find(item.file_path)) {
        item.path = item.file_path;
        item.member_offsets = (MemberOffsets){};
    }
    const size_t initial_skipped_count = scanner->inputs->skipped_count;
    if (add_members(scanner, &item, buffer, ar_begin_iteration(bytes, is_thin)))
        return true;
    /* Count the archive as one skipped file instead of its members. */
    scanner->inputs->skipped_count = initial_skipped_count;
    return item.is_explicit && item.depth == 0 &&
           scan_reject_input(scanner, item.path, "nothing to check: the archive has no ELF member");
}

static bool add_file_contents(InputScanner *scanner, const ScanItem *item)
{
    AUTO_FREE char *error = nullptr;
    FileBuffer *buffer = file_buffer_open(item->file_path, &error);
    if (!buffer)
        return scan_reject_input(scanner, item->path, error);
    const bool has_inputs = add_bytes(scanner, item, buffer, buffer->bytes);
    file_buffer_close(buffer);
    return has_inputs;
}

bool scan_add_spooled(InputScanner *scanner, ScanItem item, const SpoolEntry *file)
{
    item.path = file->display_path;
    item.member_offsets = file->member_offsets;
    item.file_path = file->path;
    item.id = file->id;
    item.is_executable = file->is_executable;
    file_set_add(&scanner->inputs->file_index->visited_files, item.id);
    file_set_add(&scanner->inputs->file_set, item.id);
    return add_file_contents(scanner, &item);
}

/* Members are treated like the files of a directory. */
static bool add_package_members(InputScanner *scanner, const ScanItem *outer,
                                const Package *package)
{
    const size_t initial_skipped_count = scanner->inputs->skipped_count;
    const size_t initial_split_count = scanner->split_file_count;
    bool has_inputs = false;
    scanner->inputs->skipped_count += package->skipped_count;
    vec_each (member, &package->members) {
        const char *path = (*member)->path;
        const ScanItem item = {.name = path_get_basename(path),
                               .is_test_data =
                                   outer->is_test_data ||
                                   is_test_data_path(path + root_get_package_prefix_length(path)),
                               .depth = outer->depth + 1};
        has_inputs |= scan_add_spooled(scanner, item, *member) || scan_skip_file(scanner);
        if (package_quota_is_exhausted(scanner->quota) && member != vec_last(&package->members))
            return scan_reject_input(
                scanner, outer->path,
                "the remaining members are not checked: a package limit was exceeded");
    }
    if (has_inputs || scanner->split_file_count > initial_split_count)
        return true;
    /* Count the package as one skipped file instead of its members. */
    scanner->inputs->skipped_count = initial_skipped_count;
    return outer->is_explicit &&
           scan_reject_input(scanner, outer->path, "nothing to check: the package has no ELF file");
}

/* A compressed file that contains no package is reported under its own path. */
static bool add_decompressed_file(InputScanner *scanner, ScanItem item, const UnpackResult *result)
{
    AUTO_FREE char *name = strip_compression_suffix(item.name);
    item.name = name;
    item.is_executable = false;
    if (result->decompressed && format_is_recording(result->format.kind))
        return add_recording(scanner, &item, result->format.kind, result->decompressed->size);
    scanner->skipped_recording_count += format_is_recording(result->format.kind);
    if (result->decompressed) {
        item.depth += format_needs_unpacking(result->format.kind);
        return scan_add_spooled(scanner, item, result->decompressed);
    }
    if (!is_expected_binary(&item, result->format))
        return false;
    return scan_reject_damaged(scanner, &item, result->format.rejection);
}

static bool reject_package(InputScanner *scanner, const ScanItem *item, const char *error_message)
{
    return is_malformed_package_error(error_message)
               ? scan_reject_damaged(scanner, item, error_message)
               : scan_reject_input(scanner, item->path, error_message);
}

bool scan_add_image_layout(InputScanner *scanner, const ScanItem *directory)
{
    ContainerImages images = {};
    AUTO_FREE char *error = manifests_read(directory->path, &images);
    uint64_t total_size = 0;
    vec_each (image, &images) {
        vec_each (layer, &image->layers) {
            struct stat status;
            if (file_set_add(&scanner->image_layers, layer->id) && stat(layer->path, &status) == 0)
                total_size += (uint64_t)status.st_size;
        }
    }
    PackageQuota quota = package_quota_create(total_size);
    Package package = {.path = directory->path, .display_path = directory->path, .quota = &quota};
    if (!error)
        error = package_unpack_images(&package, directory->path, &images);
    scanner->quota = &quota;
    const bool has_inputs = error ? reject_package(scanner, directory, error)
                                  : add_package_members(scanner, directory, &package);
    scanner->quota = nullptr;
    vec_each (image, &images)
        vec_each (layer, &image->layers)
            if (has_inputs && !file_set_has(scanner->explicit_files, layer->id))
                file_set_add(&scanner->inputs->file_set, layer->id);
    vec_free(&package.members);
    manifests_free(&images);
    return has_inputs;
}

static bool add_package(InputScanner *scanner, const ScanItem *item, const FileBuffer *buffer)
{
    if (item->depth >= MAX_ARCHIVE_DEPTH)
        return scan_reject_input(scanner, item->path, NESTING_LIMIT_ERROR);
    PackageQuota own_quota = package_quota_create(buffer->bytes.size);
    PackageQuota *const outer_quota = scanner->quota;
    scanner->quota = outer_quota ? outer_quota : &own_quota;
    scanner->is_single_file = false;
    Package package = {.path = item->file_path,
                       .display_path = item->path,
                       .member_offsets = item->member_offsets,
                       .quota = scanner->quota,
                       .file_index = scanner->inputs->file_index,
                       .accepts_recording = is_recording_accepted(scanner, item)};
    const UnpackResult result = package_unpack(&package, buffer);
    bool has_inputs;
    if (result.error)
        has_inputs = reject_package(scanner, item, result.error);
    else if (result.decompressed || !format_needs_unpacking(result.format.kind))
        has_inputs = add_decompressed_file(scanner, *item, &result);
    else
        has_inputs = add_package_members(scanner, item, &package);
    free(result.error);
    vec_free(&package.members);
    scanner->quota = outer_quota;
    return has_inputs;
}

/* A package is read as a whole file, so one in an ar archive is copied to the spool. */
static bool add_package_slice(InputScanner *scanner, ScanItem item, const FileBuffer *buffer,
                              Bytes bytes)
{
    AUTO_FREE char *path =
        mem_printf("%s/./%td/%s", item.file_path, bytes.data - buffer->bytes.data, item.name);
    SpoolEntry *file = spool_get_or_add_entry(path, item.path);
    file->member_offsets = item.member_offsets;
    spool_begin_file(file);
    AUTO_FREE char *error = spool_append(file, bytes);
    item.is_explicit = false;
    return error ? scan_reject_input(scanner, item.path, error)
                 : scan_add_spooled(scanner, item, file);
}

/* The caller counts skipped files. */
static bool add_bytes(InputScanner *scanner, const ScanItem *item, const FileBuffer *buffer,
                      Bytes bytes)
{
    const FileFormat format = format_detect_with_name(bytes, item->name);
    if (format_is_recording(format.kind) && is_recording_accepted(scanner, item))
        return add_recording(scanner, item, format.kind, bytes.size);
    if (format.kind == FORMAT_IR)
        return scan_add_ir(scanner, item, buffer, bytes);
    if (format.kind == FORMAT_ELF)
        return scan_add_elf(scanner, item, buffer, bytes);
    if (format.kind == FORMAT_ARCHIVE || format.kind == FORMAT_THIN_ARCHIVE)
        return add_archive(scanner, *item, buffer, bytes, format.kind == FORMAT_THIN_ARCHIVE);
    if (format_needs_unpacking(format.kind))
        return bytes.size == buffer->bytes.size ? add_package(scanner, item, buffer)
                                                : add_package_slice(scanner, *item, buffer, bytes);
    return is_expected_binary(item, format) && scan_reject_damaged(scanner, item, format.rejection);
}

static bool add_new_file(InputScanner *scanner, const ScanItem *item, const struct stat *status)
{
    FileFormat format = {};
    const char *error_message = detect_format(item->file_path, status, &format);
    if (error_message)
        return scan_reject_input(scanner, item->path, error_message);
    if (format_is_recording(format.kind) && is_recording_accepted(scanner, item))
        return add_recording(scanner, item, format.kind, (uint64_t)status->st_size);
    scanner->skipped_recording_count += format_is_recording(format.kind);
    if (format_may_contain_code(format.kind))
        return add_file_contents(scanner, item);
    return is_expected_binary(item, format) && scan_reject_damaged(scanner, item, format.rejection);
}

/* A skipped file is examined again under each name, since the name affects its classification. */
bool scan_add_file(InputScanner *scanner, ScanItem item, const struct stat *status)
{
    item.id = file_id_from_stat(status);
    item.is_executable = (status->st_mode & S_IXUSR) != 0;
    if (file_set_has(scanner->explicit_files, item.id)) {
        item.is_explicit = true;
        item.is_test_data = false;
        item.depth = 0;
    }
    if (!item.is_explicit && file_set_has(scanner->image_layers, item.id))
        return file_set_has(scanner->inputs->file_set, item.id);
    if (scanner->search->self_contained)
        file_set_add(&scanner->inputs->file_index->visited_files, item.id);
    if (!file_set_add(&scanner->inputs->file_set, item.id))
        return true;
    if (add_new_file(scanner, &item, status))
        return true;
    file_set_remove(&scanner->inputs->file_set, item.id);
    return file_set_add(&scanner->skipped_files, item.id) && scan_skip_file(scanner);
}
