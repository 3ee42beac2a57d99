#include "package.h"

#include "ar_archive.h"
#include "archive_reader.h"
#include "container.h"
#include "file_search.h"
#include "file_set.h"
#include "input/shipped_sources.h"
#include "rpm.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

constexpr uint64_t MAX_PIPE_INPUT_SIZE = UINT64_C(64) << 30;
constexpr uint64_t RECORDING_QUOTA = UINT64_C(64)
                                     << 30; /* stacks and unused memory compress well */

/* deb(5): an ar archive of debian-binary, control.tar and data.tar, the last two compressed. */
static char *read_deb(MemberList *members, const FileBuffer *buffer)
{
    Archive archive = ar_begin_iteration(buffer->bytes, false);
    bool has_data = false;
    char *error = nullptr;
    for (ArchiveMember member; !error && ar_read_next_member(&archive, &member);) {
        const bool is_data = member.name.size >= strlen("data.tar") &&
                             memcmp(member.name.data, "data.tar", strlen("data.tar")) == 0;
        has_data |= is_data;
        error =
            is_data
                ? archive_reader_read_tar(members, buffer, member.bytes)
                : stream_finish(stream_open(buffer, member.bytes, &members->quota->stream_bytes),
                                nullptr);
    }
    if (error || (has_data && !archive.error))
        return error;
    return mem_printf("corrupt or truncated: %s",
                      archive.error ? archive.error : "the package has no data.tar");
}

/* A .conda file is a zip archive whose files are in pkg-NAME.tar.zst. */
static char *read_zip(MemberList *members, const FileBuffer *buffer)
{
    char *error = archive_reader_read_zip(members, buffer);
    for (size_t i = 0, count = members->count; !error && i < count; i++) {
        Member *member = &members->items[i];
        if (!member->is_candidate || fnmatch("/pkg-*.tar.zst", member->name, FNM_PATHNAME) != 0)
            continue;
        member->is_candidate = false;
        FileBuffer *payload = file_buffer_open(spool_add_anonymous_file(&member->contents), &error);
        if (payload)
            error = archive_reader_read_tar(members, payload, payload->bytes);
        file_buffer_close(payload);
        break;
    }
    return error;
}

static UnpackResult read_stream(const Package *package, MemberList *members,
                                const FileBuffer *buffer)
{
    DecompressionStream *stream = stream_open(buffer, buffer->bytes, &package->quota->stream_bytes);
    AUTO_FREE char *name = strip_compression_suffix(path_get_basename(package->path));
    UnpackResult result = {.format = format_detect_with_name(stream_peek_chunk(stream), name)};
    const FormatKind kind = result.format.kind;
    if (kind == FORMAT_TAR || kind == FORMAT_CPIO) {
        result.error = archive_reader_read_stream(members, stream, kind);
    } else if (format_may_contain_code(kind) ||
               (format_is_recording(kind) && package->accepts_recording)) {
        package->quota->stream_bytes += format_is_recording(kind) ? RECORDING_QUOTA : 0;
        SpoolEntry *file = spool_get_or_add_entry(package->path, package->display_path);
        file->member_offsets = package->member_offsets;
        result.error = stream_spool(stream, file);
        result.decompressed = file;
    } else if (!stream_get_error(stream) && !is_package_name(path_get_basename(package->path))) {
        /* For example a manual page: the first chunk is enough to skip it. */
        stream_close(stream);
        return result;
    }
    result.error = stream_finish(stream, result.error);
    return result;
}

static int compare_display_paths(const void *first, const void *second)
{
    const SpoolEntry *a = *(const SpoolEntry *const *)first;
    const SpoolEntry *b = *(const SpoolEntry *const *)second;
    const int order = strcmp(a->display_path, b->display_path);
    return order ? order : strcmp(a->path, b->path);
}

char *package_unpack_images(Package *package, const char *root_path, const ContainerImages *images)
{
    char *error = container_merge_layers(package, root_path, images);
    if (package->members.count > 0)
        qsort((void *)package->members.items, package->members.count, sizeof(const SpoolEntry *),
              compare_display_paths);
    return error;
}

static char *extract_members(Package *package, const MemberList *members)
{
    /* No member name has a "." component, so the member "p.tar/x" differs from "x" in "p.tar". */
    AUTO_FREE char *root_path = mem_printf("%s/.", package->path);
    FileTree tree = {};
    void *listed_files = nullptr;
    file_tree_add_archive(&tree, members, package->display_path, package->member_offsets);
    file_tree_finish(&tree, root_path, package, &listed_files);
    file_set_free(listed_files);
    package->skipped_count += members->skipped_count;
    vec_each (member, members)
        if (package->file_index && member->kind != MEMBER_DIRECTORY)
            shipped_sources_add(package->file_index, member->name);

    ContainerImages images = {};
    char *error = manifests_read(root_path, &images);
    if (!error)
        error = package_unpack_images(package, root_path, &images);
    manifests_free(&images);
    return error;
}

UnpackResult package_unpack(Package *package, const FileBuffer *buffer)
{
    UnpackResult result = {.format = format_detect_with_name(buffer->bytes, package->path)};
    MemberList members = {.quota = package->quota};
    if (result.format.kind == FORMAT_DEB)
        result.error = read_deb(&members, buffer);
    else if (result.format.kind == FORMAT_RPM)
        result.error = rpm_read_members(&members, buffer);
    else if (result.format.kind == FORMAT_ZIP)
        result.error = read_zip(&members, buffer);
    else
        result = read_stream(package, &members, buffer);
    if (members.count > 0 && !result.error)
        result.error = extract_members(package, &members);
    members_free(&members);
    return result;
}

static char *spool_stream(FILE *stream, const char *path)
{
    constexpr size_t CHUNK_SIZE = 128 << 10;
    SpoolEntry *file = spool_get_or_add_entry(path, path);
    spool_begin_file(file);
    AUTO_FREE uint8_t *chunk = mem_resize(nullptr, CHUNK_SIZE, 1);
    char *error = nullptr;
    for (Bytes bytes = {chunk, 0}; !error && !feof(stream) && !ferror(stream) &&
                                   (bytes.size = fread(chunk, 1, CHUNK_SIZE, stream)) > 0;) {
        const FileFormat format = format_detect(bytes);
        if (file->size == 0 && !format_may_contain_code(format.kind) &&
            !format_is_recording(format.kind))
            return mem_strdup(format.rejection);
        if (file->size >= MAX_PIPE_INPUT_SIZE)
            return mem_printf("%s exceeds the limit of 64 GiB",
                              stream == stdin ? "standard input" : "the pipe");
        error = spool_append(file, bytes);
    }
    return !error && ferror(stream) ? mem_strdup(strerror(errno)) : error;
}

char *standard_input_spool(void)
{
    return isatty(STDIN_FILENO) ? mem_strdup("standard input is a terminal: pipe a file into it")
                                : spool_stream(stdin, STANDARD_INPUT);
}

char *pipe_spool(const char *path)
{
    /* A blocking open would wait forever for a writer. With one, reads block; without, they end. */
    constexpr int WRITER_TIMEOUT_MS = 2000;
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (descriptor < 0)
        return mem_strdup(strerror(errno));
    FILE *stream =
        poll(&(struct pollfd){.fd = descriptor, .events = POLLIN}, 1, WRITER_TIMEOUT_MS) >= 0 &&
                fcntl(descriptor, F_SETFL, 0) == 0
            ? fdopen(descriptor, "r")
            : nullptr;
    if (!stream) {
        char *error = mem_strdup(strerror(errno));
        close(descriptor);
        return error;
    }
    char *error = spool_stream(stream, path);
    fclose(stream);
    return error || spool_find_file(path)->size > 0
               ? error
               : mem_strdup("not a regular file, and no process writes to this pipe");
}
